"""The Predict subtype widget."""

from __future__ import annotations

import pandas as pd
from napari.components import ViewerModel
from qtpy.QtWidgets import QListWidget
from superqt.utils import signals_blocked

from ...analyses.result import MIXTURE, Result
from ...analyses.subtype.job import SubtypePrediction
from ...core.version import __version__
from ...core.warnings import join_warnings
from ...core.wording import describe_share
from ...exchange.tables import write_csv
from ...study import reports
from ...study.document import Change
from ..controls.basic import Folded, Text, button, heading, main_button
from ..controls.dialogs import ask_save
from ..controls.forms import Machine
from ..controls.plots import Bar, BarChart, load_plotting
from ..panels.analysis_run import AnalysisRun
from ..panels.doubts import Doubts
from ..panels.map_panel import MapPanel
from ..panels.models import ModelChooser, model_title
from ..panels.subtype_training import SubtypeTrainingPanel
from ..panels.top_tiles import TopTiles
from ..panels.where import Where
from ..shown_slide import ShownSlide
from .base import SlideWidget

_NAME = SubtypePrediction.name


class SubtypeWidget(SlideWidget):
    watches = Change.RESULTS | Change.REGIONS | Change.SETTINGS | Change.TISSUE

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        session = self.session
        self.models = ModelChooser(session, self.jobs, SubtypePrediction, "Model")
        self.where = Where(session, self.jobs)
        self.predict_button = main_button("Predict", self.action(self._predict, mpp=False))
        self.answers = QListWidget()
        self.answers.setFixedHeight(110)
        self.answers.currentRowChanged.connect(lambda: self.refresh())
        self.answers.itemClicked.connect(self._visit_region)
        self.answer_text = Text()
        self.doubts = Doubts(session, self.jobs, self._predict)
        self.chart = BarChart()
        self.tiles = TopTiles(session)
        self.map = MapPanel(session, self.jobs, _NAME)
        self.map.choice.currentIndexChanged.connect(lambda: self.refresh())
        self.export_button = button("Export…", self.action(self._export, mpp=False))
        self.machine = Machine()
        self.training = SubtypeTrainingPanel(session, self.machine)
        self._described: object = None
        self.lay_out(
            heading("For research use. Not for diagnosis."),
            *(self.models, self.where, self.predict_button, self.jobs),
            *(self.answers, self.answer_text, self.doubts, self.chart, self.tiles),
            *(self.map, self.export_button, self.where.section),
            Folded("About this model, and its accuracy", self.models.about),
            Folded("Train on your own cases", self.training),
            Folded("Advanced", self.machine),
        )

    def _result(self) -> Result | None:
        return self.shown.state.result(_NAME) if self.shown else None

    def _staleness(self, result: Result) -> str:
        assert self.shown is not None
        model = self.models.loaded()
        reason = reports.out_of_date(
            self.shown.state, result.provenance, model.fingerprint if model else ""
        )
        return reason and f"Out of date. {reason}"

    def refresh(self) -> None:
        result = self._result()
        self.predict_button.setEnabled(not self.jobs.busy)
        self.export_button.setEnabled(not self.jobs.busy)
        self.export_button.setVisible(result is not None)
        self.answers.setVisible(result is not None and result.provenance.in_regions)
        if result is None:
            self._described = None
            self.answer_text.say("")
            self.doubts.say(())
            self.chart.plot([])
            self.tiles.hide()
            return
        self.doubts.say(result.provenance.warnings, self._staleness(result))
        answer = self._list_answers(result.tables["answers"])
        figures = result.tables["figures"]
        figures = figures[figures["region"] == answer["region"]]
        names, values = figures["class"].tolist(), figures["value"].tolist()
        colours = self.session.folder.colours(names)
        bars = [
            Bar(*one, describe_share(one[2])) for one in zip(names, colours, values, strict=True)
        ]
        self.chart.plot(bars, next(iter(figures["measure"]), ""))
        self.answer_text.say(f"{model_title(result.provenance.model)}\n{answer['sentence']}")

        # Tiles are shown only for a class that the figures give.
        wanted = self.map.choice.currentData() or (
            max(bars, key=lambda bar: bar.share).name if bars else ""
        )
        if self._described != (described := (result, answer["region"], wanted)):
            self._described, tiles = described, result.tables["tiles"]
            self.tiles.show_tiles(
                tiles[tiles["region"] == answer["region"]], wanted if wanted in names else ""
            )

    def _list_answers(self, answers: pd.DataFrame) -> pd.Series:
        """Fill the list, and give the row of the region that is chosen in it."""
        said = answers["prediction"].mask(answers["reason"] == MIXTURE, "a mixture")
        lines = (answers["region"] + ": " + said).tolist()
        chosen = self.answers.currentRow() if 0 <= self.answers.currentRow() < len(lines) else 0
        with signals_blocked(self.answers):
            if lines != [self.answers.item(line).text() for line in range(self.answers.count())]:
                self.answers.clear()
                self.answers.addItems(lines)
            self.answers.setCurrentRow(chosen)
        return answers.iloc[chosen]

    def _visit_region(self) -> None:
        if self.shown and (result := self._result()):
            name = result.tables["answers"]["region"].iloc[self.answers.currentRow()]
            for region in self.shown.state.regions:
                if region.name == name:
                    self.shown.layers.look_at(region.shape.bounds)

    def _predict(self, shown: ShownSlide) -> None:
        model = self.models.load()
        if not model.settings.ignores_pixel_size(shown.slide.width, shown.slide.height):
            self.session.require()
        settings = SubtypePrediction(model=model, most_tiles=None)
        run = AnalysisRun(shown, settings, self.where.place(shown), self.machine)
        self.session.choose(_NAME, model=self.models.name)
        run.start(self, "Predicting…", first=load_plotting)

    def _export(self, shown: ShownSlide) -> None:
        result, stem = self._result(), f"{shown.stem}.subtypes"
        if result and (path := ask_save(self, "Export subtypes", stem, {".csv": "Table"})):
            warnings = (
                f"{join_warnings(result.provenance.warnings)} {self._staleness(result)}".strip()
            )
            table = result.tables["answers"].drop(columns="sentence")
            table = table.assign(
                model=result.provenance.model, version=__version__, warnings=warnings
            )
            table.insert(0, "file", shown.slide.name)
            self.save_file(path, lambda: write_csv(table, path))
