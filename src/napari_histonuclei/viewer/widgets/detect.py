"""The Detect nuclei widget."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import numpy as np
from magicgui.widgets import CheckBox
from napari.components import ViewerModel
from superqt.utils import signals_blocked

from ...analyses.checks.image import check_image
from ...analyses.detection.job import Detection
from ...core.errors import HistonucleiError
from ...core.geometry import resolve_region
from ...core.progress import LONG_SECONDS, describe_time
from ...exchange.nuclei_export import export_nuclei
from ...models.detection.detector import LOWEST_SCORE, Detector
from ...models.detection.log import LARGEST_UM, SMALLEST_UM
from ...slides.slide import Slide
from ...stains.vectors import H_AND_E
from ...study import reports
from ...study.state import SlideState
from ...study.tissue_choice import TissueChoice
from ..controls.basic import Folded, Text, button, main_button, row, slider
from ..controls.dialogs import ask_save
from ..controls.forms import Form, Machine, microns
from ..controls.workers import Worker
from ..layers.nuclei import MOST_POINTS
from ..panels.analysis_run import AnalysisRun
from ..panels.classes import NucleusLegend
from ..panels.counts import CountsPanel
from ..panels.doubts import Doubts
from ..panels.models import DetectorChooser
from ..panels.panel import Follower
from ..panels.runs import RunsPanel, run_title
from ..panels.tissue import TissuePanel
from ..panels.where import Where
from ..shown_slide import ShownSlide
from .base import SlideWidget

_EXPORTS = {".csv": "Table", ".geojson": "GeoJSON for QuPath", ".parquet": "Parquet"}
_CANCELLED = "Cancelled. The count is for the tissue searched so far."


class DetectWidget(SlideWidget):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        session = self.session
        self.models = DetectorChooser(session, self.jobs, Detection, "Detector")
        self.where = Where(session, self.jobs)
        self.detect_button = main_button("Detect", self.action(self._detect))
        self._waiting: AnalysisRun | None = None
        self.confirm_button = button("Start anyway", self.guarded(self._start_anyway))

        self.result_text = Text()
        self.doubts = Doubts(session, self.jobs, self._detect)
        self._unsearched = ""
        self.share_follower = Follower(session, _remarks_on_area, self._show_unsearched)
        self.threshold = slider(round(100 * LOWEST_SCORE), 95, 25)
        self.threshold.valueChanged.connect(self.action(self._set_threshold))
        self._threshold_text = Text("Threshold")
        self.export_button = button("Export nuclei…", self.action(self._export))
        self.legend = NucleusLegend(session)
        self._legend_section = Folded("Legend, classes and point size", self.legend)
        self._had_classes = False
        self.counts = CountsPanel(session)
        self.tissue = TissuePanel(session)
        self.runs = RunsPanel(session)

        self.smallest = microns("Smallest nucleus", SMALLEST_UM, 2, 40)
        self.largest = microns("Largest nucleus", LARGEST_UM, 2, 40)
        self.own_stains = CheckBox(text="Use the colours from the Stains widget")
        self._size_options = Form(self.smallest, self.largest, self.own_stains)
        self.machine = Machine()
        self.lay_out(
            *(self.models, self.where, self.detect_button, self.jobs, self.confirm_button),
            *(self.result_text, self.doubts, self.share_follower),
            *(self._threshold_text, row("More", self.threshold, "Fewer"), self.export_button),
            *(self._legend_section, self.where.section, self.counts),
            Folded("Tissue", self.tissue),
            Folded("Earlier results", self.runs),
            Folded("About this detector", self.models.about),
            Folded("Advanced", self._size_options, self.machine),
        )
        # An offer to start holds only for the slide, model and area that it was made for.
        for change in (
            session.interrupted,
            self.models.choice.activated,
            self.where.choice.activated,
        ):
            change.connect(self._withdraw)
        self.forget_slide()

    def forget_slide(self) -> None:
        self._withdraw()
        self._unsearched = ""
        smallest, largest = self.session.settings(Detection.name).get("sizes") or (
            SMALLEST_UM,
            LARGEST_UM,
        )
        self.smallest.value, self.largest.value = smallest, largest
        if self.shown and (model := self.models.loaded()):
            Worker(partial(_warm_up, model, self.shown.slide, self.shown.state.tissue), "")

    def refresh(self) -> None:
        state = self.shown.state if self.shown else None
        has_nuclei, model = bool(state and state.has_nuclei), self.models.loaded()
        self.detect_button.setEnabled(not self.jobs.busy)
        self.export_button.setEnabled(has_nuclei and not self.jobs.busy)
        self._size_options.setVisible(bool(model and model.card.capabilities.has_nucleus_sizes))
        has_classes = bool(state and state.corrections.classes)
        if has_classes and not self._had_classes:
            self._legend_section.expand()
        self._had_classes = has_classes

        run = state.run if state else None
        self.threshold.setEnabled(run is not None)
        if state is None or run is None:
            self.share_follower.follow(None)
            self._threshold_text.say("Threshold")
            self.result_text.say(state.table.summary().describe() if state and has_nuclei else "")
            self.doubts.say(())
            return
        with signals_blocked(self.threshold):
            self.threshold.setValue(round(100 * run.threshold))
        self._threshold_text.say(
            f"Threshold {run.threshold:.2f} (usually {run.card.threshold:.2f})"
        )
        self._describe(state)

    def _describe(self, state: SlideState) -> None:
        run, count = state.run, state.table.summary()
        assert run is not None
        hint = " Zoom in to see each one." if count.nuclei > MOST_POINTS else ""
        if run.asked.area < reports.ALL_SEARCHED * state.facts.width * state.facts.height:
            hint = f" That is for part of the slide.{hint}"
        is_starting = self.jobs.busy and not count.tissue_mm2
        self.result_text.say("" if is_starting else f"{run_title(run)}\n{count.describe()}{hint}")
        searched = (run.method, count.tissue_mm2, state.regions, state.tissue.digest)
        if self.share_follower.follow(None if self.jobs.busy else searched):
            self._unsearched = ""
        model = self.models.loaded()
        is_same_name = (
            model
            and model.card.name == run.card.name
            and not model.card.capabilities.has_nucleus_sizes
        )
        reason = reports.out_of_date(
            state, run.provenance, model.fingerprint if is_same_name else ""
        )
        stale = (
            f"{reason} Detect again to bring it up to date."
            if reason and not self.jobs.busy
            else ""
        )
        self.doubts.say(run.provenance.warnings, stale, self._unsearched)

    def _show_unsearched(self, text: str) -> None:
        self._unsearched = text
        self.refresh()

    def _detection(self, shown: ShownSlide) -> Detection:
        model, sizes, stains = self.models.load(), None, None
        if model.card.capabilities.has_nucleus_sizes:
            sizes = (self.smallest.value, self.largest.value)
            if self.own_stains.value and (stains := shown.state.stains) is None:
                raise HistonucleiError(
                    "Separate the stains first, or untick the use of their colours."
                )
        run = shown.state.run
        # A threshold that the user has set holds for a new search with the same detector.
        threshold = run.threshold if run and run.card.name == model.card.name else None
        detection = Detection(model=model, sizes=sizes, stains=stains, threshold=threshold)
        detection.settings()  # refuses impossible sizes before they are remembered
        self.session.choose(Detection.name, model=self.models.name, sizes=sizes and list(sizes))
        return detection

    def _detect(self, shown: ShownSlide) -> None:
        self._withdraw()
        run = AnalysisRun(shown, self._detection(shown), self.where.place(shown), self.machine)
        if self.models.load().card.capabilities.slow:
            label = "Working out how long it will take…"
            self.run(
                label, lambda _: run.plan().expected_seconds(run.workers), partial(self._offer, run)
            )
        else:
            self._start(run)

    def _start(self, run: AnalysisRun) -> None:
        run.start(self, "Finding nuclei…", _CANCELLED)  # first, since adding layers takes time
        if self.shown:
            self.session.viewer.layers.selection.active = self.shown.nuclei.show()

    def _offer(self, run: AnalysisRun, seconds: float) -> None:
        if seconds < LONG_SECONDS:
            self._start(run)
            return
        self.jobs.say(
            f"This will take about {describe_time(seconds)} here. A smaller area, or the first "
            "detector in the list, is much quicker."
        )
        self._waiting = run
        self.confirm_button.show()

    def _withdraw(self) -> None:
        self._waiting = None
        self.confirm_button.hide()

    def _start_anyway(self) -> None:
        run = self._waiting
        self._withdraw()
        if run:
            self._start(run)

    def _set_threshold(self, shown: ShownSlide) -> None:
        shown.document.set_threshold(self.threshold.value() / 100)

    def _export(self, shown: ShownSlide) -> None:
        state, stem = shown.document.snapshot(), f"{shown.stem}.nuclei"
        if path := ask_save(self, "Export nuclei", stem, _EXPORTS):
            colours = self.session.folder.class_colours(state.corrections.classes)
            write = partial(
                export_nuclei, path=path, origin=state.facts.bounds_origin, class_colours=colours
            )
            self.save_file(path, lambda: write(reports.nucleus_table(state)))


def _remarks_on_area(state: SlideState) -> str:
    return f"{reports.unsearched_now(state)} {reports.overlapping_classes(state)}".strip()


def _warm_up(detector: Detector, slide: Slide, tissue: TissueChoice, _: Worker) -> None:
    """Load what the first click needs, while the user is still looking at the slide."""
    with suppress(Exception):  # the click will report it
        found = tissue.find(slide)
        detector.detect(np.full((96, 96, 3), 255, np.uint8), H_AND_E)
        check_image(slide, found, resolve_region(slide, None))
