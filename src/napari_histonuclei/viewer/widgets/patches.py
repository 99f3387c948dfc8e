"""The Classify patches widget."""

from __future__ import annotations

from napari.components import ViewerModel

from ...analyses.patches.job import PatchClassification
from ...analyses.patches.patch_map import describe_classes
from ...core.maps import SlideMap
from ...core.wording import describe_area, describe_share
from ...exchange.map_export import export_patches
from ...exchange.tables import write_csv
from ...study import reports
from ...study.document import Change
from ...study.state import SlideState
from ..controls.basic import Folded, Text, button, main_button
from ..controls.dialogs import ask_save
from ..controls.forms import Form, Machine, microns
from ..controls.plots import Bar, BarChart, Picture, load_plotting
from ..panels.analysis_run import AnalysisRun
from ..panels.doubts import Doubts
from ..panels.map_panel import MapPanel
from ..panels.models import ModelChooser, model_title
from ..panels.panel import Follower
from ..panels.teaching import TeachPanel
from ..panels.where import Where
from ..shown_slide import ShownSlide
from .base import SlideWidget

_NAME = PatchClassification.name
_EXPORTS = {
    ".ome.tif": "Image of the classes",
    ".geojson": "Regions for QuPath",
    ".csv": "Areas by region",
}
_CANCELLED = "Cancelled. The areas are of the tissue classified so far."


class PatchesWidget(SlideWidget):
    watches = Change.RESULTS | Change.REGIONS | Change.SETTINGS | Change.TISSUE

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        session = self.session
        self.models = ModelChooser(session, self.jobs, PatchClassification, "Model")
        self.where = Where(session, self.jobs)
        self.classify_button = main_button("Classify", self.action(self._classify))
        self.result_text = Text()
        self.doubts = Doubts(session, self.jobs, self._classify)
        self.legend = BarChart()
        self.follower = Follower(session, _measure, self._describe)
        self.map = MapPanel(session, self.jobs, _NAME)
        self.export_button = button("Export…", self.action(self._export))
        self.machine = Machine()
        self.teaching = TeachPanel(session, self.jobs, self.machine, self._use_model)
        self.filters = Picture()
        self._pictured: object = None
        self.stride = microns(
            "Stride", 0, 0, 500, unset="Follow the area", tip="The distance between patches"
        )
        about_filters = Text("What its first layer has learned to look for:")
        self.lay_out(
            *(self.models, self.where, self.classify_button, self.jobs),
            *(
                self.result_text,
                self.doubts,
                self.follower,
                self.legend,
                self.map,
                self.export_button,
            ),
            self.where.section,
            Folded("Teach it your own classes", self.teaching),
            Folded("About this model", self.models.about, about_filters, self.filters),
            Folded("Advanced", Form(self.stride), self.teaching.advanced, self.machine),
        )
        self.forget_slide()

    def forget_slide(self) -> None:
        self.stride.value = self.session.settings(_NAME).get("stride_um") or 0
        self._describe(None)

    def refresh(self) -> None:
        state = self.shown.state if self.shown else None
        result, model = state.result(_NAME) if state else None, self.models.loaded()
        self.classify_button.setEnabled(not self.jobs.busy)
        self.export_button.setEnabled(not self.jobs.busy)
        self.export_button.setVisible(result is not None)
        if model is not self._pictured:
            self._pictured = model
            self.filters.show_image(model.filter_picture() if model else None)
        if state is None or result is None or result.map is None:
            self.follower.follow(None)
            self._describe(None)
            return
        colours = self.session.folder.colours(result.map.classes)
        self.follower.follow(
            (result, state.regions, state.tissue.digest, model, colours, self.jobs.busy)
        )

    def _describe(self, measured: tuple[SlideMap, str] | None) -> None:
        state = self.shown.state if self.shown else None
        if measured is None or state is None or (result := state.result(_NAME)) is None:
            self.result_text.say("")
            self.doubts.say(())
            self.legend.plot([])
            return
        (patches, unsearched), model = measured, self.models.loaded()
        self.result_text.say(
            f"{model_title(patches.model)}\n{describe_classes(patches, shares=False)}"
        )
        stale = reports.out_of_date(state, result.provenance, model.fingerprint if model else "")
        self.doubts.say(
            result.provenance.warnings, *(() if self.jobs.busy else (stale, unsearched))
        )
        areas = patches.areas().fillna(0)[["class", "area_mm2", "share"]].to_numpy().tolist()
        colours = self.session.folder.colours(patches.classes)
        bars = [
            Bar(name, colour, share, f"{describe_area(area)}, {describe_share(share)}")
            for (name, area, share), colour in zip(areas, colours, strict=True)
        ]
        self.legend.plot(bars, f"One patch every {patches.step * (patches.mpp or 0):.3g} µm")

    def _use_model(self, name: str, shown: ShownSlide) -> None:
        self.models.choose(name)
        self._classify(shown)

    def _classify(self, shown: ShownSlide) -> None:
        stride_um = self.stride.value or None
        settings = PatchClassification(model=self.models.load(), stride_um=stride_um)
        run = AnalysisRun(shown, settings, self.where.place(shown), self.machine)
        self.session.choose(_NAME, model=self.models.name, stride_um=stride_um)
        run.start(self, "Classifying…", _CANCELLED)

    def _export(self, shown: ShownSlide) -> None:
        state, stem = shown.document.snapshot(), f"{shown.stem}.patches"
        patches = state.shown_map(_NAME)
        if patches is None or not (path := ask_save(self, "Export patches", stem, _EXPORTS)):
            return
        origin, colours = (
            state.facts.bounds_origin,
            self.session.folder.class_colours(patches.classes),
        )
        if path.suffix.lower() == ".csv":
            self.save_file(path, lambda: write_csv(reports.map_areas(state, _NAME), path))
        else:
            self.save_file(
                path, lambda: export_patches(patches, path, origin=origin, class_colours=colours)
            )


def _measure(state: SlideState) -> tuple[SlideMap, str] | None:
    """Give the map as it is shown, and what it leaves unsearched."""
    load_plotting()
    if (patches := state.shown_map(_NAME)) is None:
        return None
    return (patches, reports.unsearched(state, reports.map_areas(state, _NAME)))
