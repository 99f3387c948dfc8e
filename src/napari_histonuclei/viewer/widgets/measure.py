"""The Measure nuclei widget."""

from __future__ import annotations

from functools import partial

from napari.components import ViewerModel

from ...analyses.measurement.columns import ON_EDGE
from ...core.errors import HistonucleiError
from ...core.wording import describe_count
from ...exchange.nuclei_export import export_nuclei
from ...exchange.tables import write_csv
from ...study.document import Change
from ...study.measuring import MeasuredReport, SlideMeasurements, measuring_conditions
from ...study.state import SlideState
from ..controls.basic import Text, button, group, main_button, row
from ..controls.dialogs import ask_save
from ..controls.plots import load_plotting
from ..controls.workers import Worker
from ..panels.gallery import Gallery
from ..panels.outlining import OutlinePanel
from ..panels.panel import Follower
from ..panels.size_table import SizeTable
from ..shown_slide import ShownSlide
from .base import SlideWidget

_EXPORTS = {
    ".csv": "Table",
    ".geojson": "Outlines for QuPath",
    ".parquet": "GeoParquet, with outlines",
}
_NO_NUCLEI = "There are no nuclei to measure. Detect, import or mark some first."
_OUT_OF_DATE = (
    "The measurements are out of date, since the nuclei, the tissue or the stains' colours have "
    "changed. Measure again."
)


class MeasureWidget(SlideWidget):
    """Figures go as soon as the work changes, and return if they are found still to hold."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self._measurements: SlideMeasurements | None = None
        self._report: MeasuredReport | None = None
        #: Goes up with every measuring, and every change to the nuclei, classes or regions.
        self._revision = 0
        self.outlining = OutlinePanel(self.session)
        self.measure_button = main_button("Measure", self.action(self._measure))
        self.measure_button.setToolTip("Measure every nucleus on the slide, as you corrected them")
        self.follower = Follower(self.session, self._make_report, self._on_report)
        self.result_text, self.doubts = Text(), Text()
        self.sizes = SizeTable()
        self.export_button = button("Export nuclei…", self.action(self._export_nuclei))
        self.statistics_button = button("Export statistics…", self.action(self._export_statistics))
        self.gallery = Gallery(self.session)
        self._exports = row(self.export_button, self.statistics_button)
        self._results = group(self.sizes, self._exports, self.gallery)
        self.lay_out(
            *(self.outlining, self.measure_button, self.jobs),
            *(self.result_text, self.doubts, self.follower, self._results),
        )
        self.forget_slide()

    def forget_slide(self) -> None:
        self._measurements = None
        self.follower.follow(None)
        self._show(None)

    def _on_change(self, change: Change) -> None:
        if change & (Change.NUCLEI | Change.CLASSES | Change.REGIONS):
            self._revision += 1
        super()._on_change(change)

    def refresh(self) -> None:
        self.measure_button.setEnabled(not self.jobs.busy)
        self._exports.setEnabled(not self.jobs.busy)
        if self.shown and self._measurements:
            key = (self._revision, measuring_conditions(self.shown.state))
            if self.follower.follow(key):
                self._show(None)

    def _measure(self, shown: ShownSlide) -> None:
        if not (shown.state.has_nuclei and shown.state.table.count()):
            raise HistonucleiError(_NO_NUCLEI)
        state, slide = shown.document.snapshot(), shown.slide

        def work(worker: Worker) -> SlideMeasurements:
            load_plotting()
            return SlideMeasurements.make(state, slide, partial(worker.stage, "Measuring"))

        def finish(measurements: SlideMeasurements) -> None:
            self._measurements, self._revision = measurements, self._revision + 1
            shown.measured.turn(True)
            self.refresh()

        self.run("Measuring…", work, finish)

    def _make_report(self, state: SlideState) -> MeasuredReport | None:
        measurements = self._measurements
        return measurements.report(state) if measurements else None

    def _on_report(self, report: MeasuredReport | None) -> None:
        self._show(report)
        if report is None:
            self.doubts.say(f"⚠ {_OUT_OF_DATE}", problem=True)

    def _show(self, report: MeasuredReport | None) -> None:
        self._report, nuclei = report, report.nuclei if report else None
        self._results.setVisible(report is not None)
        self.sizes.show_statistics(report.statistics if report else None)
        self.gallery.show_nuclei(nuclei)
        self.outlining.use_whole_slide(nuclei)
        self.result_text.say(_describe(report) if report else "")
        doubts = report.doubts if report else []
        self.doubts.say("\n".join(f"⚠ {text}" for text in doubts), problem=True)

    def _current_report(self) -> MeasuredReport:
        if self._report is None:
            raise HistonucleiError(_OUT_OF_DATE)
        return self._report

    def _export_nuclei(self, shown: ShownSlide) -> None:
        stem = f"{shown.stem}.measured"
        if path := ask_save(self, "Export measured nuclei", stem, _EXPORTS):
            # Only now, since a detection may have gone on behind the dialog.
            nuclei, state = self._current_report().nuclei, shown.state
            colours = self.session.folder.class_colours(state.corrections.classes)
            origin = state.facts.bounds_origin
            self.save_file(
                path, lambda: export_nuclei(nuclei, path, origin=origin, class_colours=colours)
            )

    def _export_statistics(self, shown: ShownSlide) -> None:
        stem = f"{shown.stem}.statistics"
        if path := ask_save(self, "Export statistics", stem, {".csv": "Table"}):
            _, statistics, doubts = self._current_report()
            table = statistics.assign(warnings=" ".join(doubts))
            self.save_file(path, lambda: write_csv(table, path))


def _describe(report: MeasuredReport) -> str:
    text = f"Measured {describe_count(len(report.nuclei), 'nucleus', 'nuclei')}."
    if on_edge := int(report.nuclei[ON_EDGE].sum()):
        text += f" The table leaves out {on_edge:,} cut by an edge."
    return text
