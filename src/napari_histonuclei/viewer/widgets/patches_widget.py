"""The Classify patches widget."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QDoubleSpinBox

from ...analyses.detection.result import describe_area
from ...analyses.patches.job import PatchJob
from ...analyses.patches.result import PatchMap
from ...core.classes import map_colours
from ...exchange.map_export import export_patches
from ...exchange.tables import write_csv
from ...models.devices import choose_device
from ...models.kinds import Task
from ..layers.overlays import PATCHES
from ..session import Session
from .controls import Figure, Folded, Machine, MapChoice, Text, ask_save, button, main_button, row
from .jobs import Every, Job
from .model_chooser import ModelChooser
from .plots import Bar, BarChart
from .scope import Scope
from .slide_widget import SlideWidget
from .teach_panel import TeachPanel

_EXPORTS = {".ome.tif": "Image of the classes", ".geojson": "Regions for QuPath", ".csv": "Areas"}


class PatchesWidget(SlideWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.models = ModelChooser(self, Task.PATCHES, "Model")
        self.scope = Scope(self)
        self.classify_button = main_button("Classify", self.action(self.classify))
        self.result_text = Text()
        self.legend = BarChart()
        self.map_choice = MapChoice()
        self.map_choice.currentIndexChanged.connect(lambda: self._draw(self.session))
        self.export_button = button("Export…", self.action(self._export))
        self._result_row = row("Show", self.map_choice, self.export_button)
        self.teaching = TeachPanel(self)
        self.filters = Figure()
        self._pictured = ""
        self.stride = QDoubleSpinBox(decimals=1, maximum=500, suffix=" µm")
        self.stride.setSpecialValueText("Follow the area")
        self.machine = Machine()
        self.lay_out(
            self.models,
            self.scope,
            self.classify_button,
            self.jobs,
            self.result_text,
            self.legend,
            self._result_row,
            Folded("Teach it your own classes", self.teaching),
            Folded(
                "About this model",
                self.models.card_text,
                Text("What its first layer has learned to look for:"),
                self.filters,
                self.models.files,
            ),
            Folded("Advanced", row("Stride", self.stride), self.teaching.advanced, self.machine),
        )
        self.picker.switched.connect(self.models.list_models)

    def watch(self, session: Session) -> None:
        session.stroke_failed.connect(lambda text: self.jobs.message.say(text, problem=True))

    def refresh(self) -> None:
        for control in (self.classify_button, self.models, self.export_button):
            control.setEnabled(not self.jobs.busy)
        self.teaching.refresh()
        if self._pictured != self.models.model:
            self._pictured = self.models.model
            with self.jobs.reporting():
                self.filters.show_image(None)
                self.filters.show_image(self.models.load().filter_picture())
        session = self.session
        patches = session.patches if session else None
        self._result_row.setVisible(patches is not None)
        if session is None or patches is None or (self.jobs.busy and not patches.tissue_mm2):
            self.result_text.say("")
            self.legend.plot([])
            return
        self.map_choice.offer(patches.classes)
        self.result_text.say(f"{patches.card.name}: {patches.describe(shares=False)}")
        areas = patches.areas().fillna(0)[["class", "area_mm2", "share"]].to_numpy().tolist()
        bars = [
            Bar(name, colour, share, f"{describe_area(area)}, {share:.0%}")
            for (name, area, share), colour in zip(areas, _colours(session, patches), strict=True)
        ]
        self.legend.plot(bars, f"One patch every {patches.stride * patches.mpp:.3g} µm")

    def _draw(self, session: Session | None) -> None:
        if session is None or (patches := session.patches) is None:
            return
        placing, label = (patches.stride, patches.origin), self.map_choice.label
        if label is None or label >= len(patches.classes):
            PATCHES.show_classes(session, patches.labels, _colours(session, patches), *placing)
        else:
            name = patches.classes[label]
            PATCHES.show_probability(session, patches.probabilities[label], name, *placing)

    def classify(self, session: Session) -> None:
        model, slide, tissue = self.models.load(), session.slide, session.tissue_source()
        region, stride = self.scope.region(session), self.stride.value() / slide.require_mpp()
        workers, device = self.machine.workers.value(), self.machine.device.currentText()
        redraw = Every(1.0)

        def work(job: Job) -> None:
            options: dict[str, Any] = {"tissue": tissue(), "device": choose_device(device)}
            patching = PatchJob(slide, model, stride=stride or None, region=region, **options)
            job.items.append(patching.empty_map())
            with closing(patching.finished_tiles(job.progress, workers=workers)) as results:
                for result in results:
                    job.items.append(result)

        def take(items: list[Any]) -> None:
            for item in items:
                if isinstance(item, PatchMap):
                    PATCHES.clear(session)
                    session.patches = item
                elif session.patches:
                    session.patches.add(item)
            if redraw.due():
                show()

        def show(_: object = None) -> None:
            self.refresh()
            self._draw(session)

        cancelled = "Cancelled. The areas are of the tissue classified so far."
        self.run(session, "Classifying…", work, show, take, cancelled, show)

    def _export(self, session: Session) -> None:
        patches, origin = session.patches, session.slide.bounds_origin
        stem = f"{Path(session.slide.name).stem}.patches"
        if patches is None or not (path := ask_save(self, "Export patches", stem, _EXPORTS)):
            return

        def write(_: object) -> None:
            if path.suffix.lower() == ".csv":
                write_csv(patches.areas(), path)
            else:
                export_patches(patches, path, origin=origin)

        self.run(session, "Saving…", write, lambda _: self.jobs.say(f"Saved {path.name}."))


def _colours(session: Session, patches: PatchMap) -> list[str]:
    """Classes that were painted on this slide keep the colours of their strokes."""
    painted = session.strokes.classes
    if set(patches.classes) <= set(painted):
        return [map_colours(painted)[painted.index(name)] for name in patches.classes]
    return map_colours(patches.classes)
