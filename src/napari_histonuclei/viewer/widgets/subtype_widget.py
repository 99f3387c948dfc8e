"""The Predict subtype widget."""

from __future__ import annotations

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QListWidget

from ... import __version__
from ...analyses.subtype.job import Regions, SubtypeJob
from ...analyses.subtype.result import MIXTURE, SubtypeResults
from ...core.classes import map_colours
from ...exchange.tables import write_csv
from ...models.devices import choose_device
from ...models.kinds import Task
from ...models.subtype.calibration import UNDETERMINED
from ..layers.overlays import SUBTYPES
from ..session import Session
from .controls import Folded, Machine, MapChoice, Text, ask_save, button, heading, main_button, row
from .jobs import Every, Job
from .model_chooser import ModelChooser
from .plots import Bar, BarChart
from .scope import DRAWN_SHAPES, Scope
from .slide_widget import SlideWidget
from .subtype_training_panel import SubtypeTrainingPanel
from .telling_tiles import TellingTiles


class SubtypeWidget(SlideWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.models = ModelChooser(self, Task.SUBTYPE, "Model", "Choose one for this organ")
        self.scope = Scope(self)
        self.predict_button = main_button("Predict", self.action(self._predict, mpp=False))
        self.regions = QListWidget()
        self.regions.setFixedHeight(110)
        self.regions.currentRowChanged.connect(self.refresh)
        self.regions.itemClicked.connect(self._visit_region)
        self.answer_text = Text()
        self.chart = BarChart()
        self.tiles = TellingTiles()
        self.map_choice = MapChoice()
        self.map_choice.currentIndexChanged.connect(self._on_map_chosen)
        self.export_button = button("Export…", self.action(self._export, mpp=False))
        self._result_row = row("Show", self.map_choice, self.export_button)
        self.machine = Machine()
        self.training = SubtypeTrainingPanel(self)
        self.lay_out(
            heading("For research use. Not for diagnosis."),
            self.models,
            self.scope,
            self.predict_button,
            self.jobs,
            self.regions,
            self.answer_text,
            self.chart,
            self.tiles,
            self._result_row,
            Folded("About this model, and its accuracy", self.models.card_text, self.models.files),
            Folded("Train on your own cases", self.training),
            Folded("Advanced", self.machine),
        )
        self.picker.switched.connect(self.models.list_models)
        self._shown: object = None

    def refresh(self) -> None:
        for control in (self.predict_button, self.models, self.export_button):
            control.setEnabled(not self.jobs.busy)
        session = self.session
        results = session.subtypes if session else None
        # The slide changes often, as points are corrected, while these results stay the same.
        state = results and (results, int(results.states.sum()), self.regions.currentRow())
        if results and (state, self.map_choice.label) == self._shown:
            return
        self._shown = (state, self.map_choice.label)
        self._result_row.setVisible(results is not None)
        self.regions.setVisible(results is not None and len(results.regions) > 1)
        if session and results:
            self._describe(session, results)
        else:
            self.answer_text.say("")
            self.chart.plot([])
            self.tiles.hide()

    def _list_regions(self, results: SubtypeResults) -> str:
        """Fill the list, and return the name of the region that is chosen in it."""
        names, chosen = list(results.regions), self.regions.currentRow()
        chosen = chosen if 0 <= chosen < len(names) else 0
        self.regions.blockSignals(True)
        while self.regions.count() > len(names):
            self.regions.takeItem(len(names))
        self.regions.addItems([""] * (len(names) - self.regions.count()))
        for line, name in enumerate(names):
            prediction, _, reason = results.verdict(name).answer
            said = "a mixture" if reason == MIXTURE and prediction == UNDETERMINED else prediction
            self.regions.item(line).setText(f"{name}: {said}")
        self.regions.setCurrentRow(chosen)
        self.regions.blockSignals(False)
        return names[chosen]

    def _describe(self, session: Session, results: SubtypeResults) -> None:
        region, model = self._list_regions(results), results.model
        _, label, probabilities = results.verdict(region)
        states = results.states[results.regions[region]]
        text = f"{model.card.name}: {results.describe(region)}"
        if states.any() and not states.all():
            text += f" From an even sample of {(states > 0).sum():,} of {len(states):,} tiles."
        self.answer_text.say(text)
        self.map_choice.offer(model.card.classes)
        if label is None or probabilities is None:
            self.chart.plot([])
            self.tiles.hide()
            return
        calibration, classes = model.settings.calibration, model.card.classes
        bars = list(zip(classes, map_colours(classes), probabilities.tolist(), strict=True))
        if calibration.groups:
            coarse = zip(
                calibration.group_names, probabilities @ calibration.membership(), strict=True
            )
            bars[:0] = [(name.upper(), "#616161", float(share)) for name, share in coarse]
        self.chart.plot([Bar(*bar, f"{bar[2]:.0%}") for bar in bars], "Probability")
        label = label if self.map_choice.label is None else self.map_choice.label
        self.tiles.show_cells(session, results, region, label)

    def _visit_region(self) -> None:
        if (session := self.session) and (results := session.subtypes):
            own = list(results.regions.values())[self.regions.currentRow()]
            if len(own):
                self.tiles.visit(session, results.cells[own], context=1)

    def _on_map_chosen(self) -> None:
        self.refresh()
        if self.session:
            self._draw(self.session)

    def _draw(self, session: Session) -> None:
        if (results := session.subtypes) is None:
            return
        classes, label, step = results.model.card.classes, self.map_choice.label, results.map_step
        if label is None or label >= len(classes):
            SUBTYPES.show_classes(session, results.paint(), map_colours(classes), step)
        else:
            SUBTYPES.show_probability(session, results.paint(label), classes[label], step)

    def _predict(self, session: Session) -> None:
        model, slide, tissue = self.models.load(), session.slide, session.tissue_source()
        if not model.settings.ignores_pixel_size(slide.width, slide.height):
            self.picker.require()
        region: Regions = self.scope.region(session)
        if self.scope.choice.currentText() == DRAWN_SHAPES:
            region = session.regions()
        workers, device = self.machine.workers.value(), self.machine.device.currentText()
        redraw = Every(2.0)

        def work(job: Job) -> None:
            options: dict[str, Any] = {"tissue": tissue(), "device": choose_device(device)}
            subtyping = SubtypeJob(slide, model, region=region, most_tiles=None, **options)
            if subtyping.tiles:
                downloading = partial(job.stage, "Downloading the backbone, once")
                model.method(subtyping.device, downloading)
            results, early = subtyping.empty_results(), True
            progress = partial(job.stage, "Predicting")
            with closing(subtyping.finished_tiles(progress, workers=workers)) as batches:
                for done, batch in enumerate(batches, 1):
                    if early:  # too few tiles would give a misleading answer
                        results.add(batch)
                    else:
                        job.items.append(batch)
                    if early and done >= subtyping.first_answer:
                        job.items.append(results)
                        early = False
            if early:
                job.items.append(results)

        def take(items: list[Any]) -> None:
            for item in items:
                if isinstance(item, SubtypeResults):
                    session.subtypes = item
                elif session.subtypes:
                    session.subtypes.add(item)
            if redraw.due():
                show()

        def show(_: object = None) -> None:
            self.refresh()
            self._draw(session)

        session.subtypes = None
        SUBTYPES.clear(session)
        self.run(session, "Loading the model…", work, show, take, "Cancelled.", show)

    def _export(self, session: Session) -> None:
        results, stem = session.subtypes, f"{Path(session.slide.name).stem}.subtypes"
        if results and (path := ask_save(self, "Export subtypes", stem, {".csv": "Table"})):
            table = results.table().assign(model=results.model.card.name, version=__version__)
            table.insert(0, "file", session.slide.name)
            write_csv(table, path)
            self.jobs.say(f"Saved {path.name}.")
