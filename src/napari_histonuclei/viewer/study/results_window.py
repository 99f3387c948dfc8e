"""The Results window: a study's table, a plot by group, and the methods."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import cast

import pandas as pd
import shapely
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import QModelIndex, Qt, QTimer
from qtpy.QtWidgets import (
    QAbstractItemView,
    QPlainTextEdit,
    QSplitter,
    QTableView,
    QTabWidget,
    QWidget,
)

from ...analyses.registry import ANALYSES
from ...analyses.summaries.areas import UNCLASSIFIED
from ...analyses.summaries.counts import ALL_CLASSES
from ...core.atomic import atomic_path
from ...core.regions import included_regions
from ...core.wording import describe_count
from ...study.document import Change
from ...study.methods import methods_paragraph
from ...study.results_table import analyses_with_rows, results_table
from ...study.status import OK
from ..controls import dialogs
from ..controls.basic import Choice, Text, button, column, group, row
from .choosing import study_title
from .group_plot import plot_by_group
from .live import LiveStudy
from .part import StudyPanel
from .result_rows import ResultRows, figure_columns, heading

_LEVELS = {"region_class": "Each class of region", "region": "Each region", "slide": "Each slide"}
_TABLES = {".xlsx": "Excel workbook", ".csv": "Table"}
_PICTURES = {".png": "Picture", ".pdf": "PDF", ".svg": "Drawing"}
_USUAL_FIGURE = "nuclei_per_mm2"
_WIDEST_COLUMN = 230
_ROWS_MEASURED = 50
_SAVED_DPI = 300


class ResultsWindow(StudyPanel):
    watches = Change(0)

    def __init__(self, live: LiveStudy) -> None:
        super().__init__(live)
        self.setParent(cast(QWidget, live.parent()), Qt.WindowType.Window)
        self.level, self.analysis, self.class_choice, self.figure_choice = (
            Choice() for _ in range(4)
        )
        self.level.offer(dict(_LEVELS), "region_class")
        for choice in (self.level, self.analysis, self.class_choice, self.figure_choice):
            choice.activated.connect(self.guarded(self._show))
        self.export_button = button("Export all results…", self.guarded(self._export))
        self.state_text = Text()

        self.rows = ResultRows()
        self.view = QTableView(wordWrap=False, showGrid=False)
        self.view.setModel(self.rows)
        self.view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.view.verticalHeader().hide()
        self.view.verticalHeader().setDefaultSectionSize(22)
        header = self.view.horizontalHeader()
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setMaximumSectionSize(_WIDEST_COLUMN)
        header.setResizeContentsPrecision(_ROWS_MEASURED)
        self.view.setSortingEnabled(True)
        self.view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.view.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.view.clicked.connect(self._visit)
        self.view.activated.connect(self._visit)

        self.canvas = FigureCanvasQTAgg(Figure(layout="constrained"))  # type: ignore[no-untyped-call]
        self.save_plot_button = button("Save the plot…", self.guarded(self._save_plot))
        self.methods = QPlainTextEdit(readOnly=True)
        tabs = QTabWidget()
        plot_row = row("Plot", self.figure_choice, self.save_plot_button)
        tabs.addTab(group(plot_row, self.canvas), "By group")
        tabs.addTab(self.methods, "Methods")
        halves = QSplitter(Qt.Orientation.Vertical)
        halves.addWidget(self.view)
        halves.addWidget(tabs)
        halves.setSizes([1000, 1100])
        choices = row("Show", self.analysis, "for", self.level, "and", self.class_choice)
        layout = column(row(choices, self.export_button), self.state_text, self.jobs)
        layout.addWidget(halves, 1)
        layout.setContentsMargins(8, 8, 8, 8)
        self.setLayout(layout)
        self.resize(1200, 640)

        self._shown: tuple[object, pd.DataFrame] = (None, pd.DataFrame())
        self._soon = QTimer(self, singleShot=True, interval=100)
        self._soon.timeout.connect(self._show)
        live.updated.connect(self.refresh)
        live.viewers.append(self)

    def present(self) -> None:
        self.show()
        self.raise_()
        self.activateWindow()
        self.live.reload()  # another window or program may have changed the study
        self._show()

    @property
    def is_settled(self) -> bool:
        return self.live.is_settled and not self._soon.isActive()

    def refresh(self) -> None:
        if self.isVisible() and not self._soon.isActive():
            self._soon.start()

    def _show(self) -> None:
        live = self.live
        self.setWindowTitle(f"Results of {study_title(self.session.folder.path)}")
        statuses = [live.statuses[one.id] for one in live.slides if one.id in live.statuses]
        analyses = analyses_with_rows(statuses, list(live.analyses))
        titles = {name: ANALYSES[name].title if name in ANALYSES else name for name in analyses}
        analysis = _offer(self.analysis, titles)
        table = results_table(statuses, [analysis], level := self.level.currentData())

        classes = [name for name in dict.fromkeys(table["class"]) if name]
        titles = {name: "All classes together" if name == ALL_CLASSES else name for name in classes}
        class_name = _offer(self.class_choice, {"": "Each class"} | titles)
        self._describe(table, class_name)
        figures = sorted(figure_columns(table), key=lambda name: name != _USUAL_FIGURE)
        figure = _offer(self.figure_choice, {name: heading(name) for name in figures})
        if self._shown[0] == (choices := (class_name, figure)) and self._shown[1].equals(table):
            return  # so that the user keeps their place in it
        self._shown = (choices, table)
        self.methods.setPlainText(methods_paragraph(statuses, analyses) if statuses else "")

        # A slide with no result keeps its row whichever class is chosen.
        rows = table[table["class"].isin([class_name, ""])] if class_name else table
        repeats = level == "region_class" and analysis != "subtype"
        self.rows.show(rows, ("analysis", "region_class") if repeats else ("analysis",))
        self.view.resizeColumnsToContents()
        self.canvas.figure.clear()
        if figure:
            colours = self.session.folder.colours
            plot_by_group(self.canvas.figure, table, figure, class_name or ALL_CLASSES, colours)
        self.save_plot_button.setEnabled(bool(figure))
        self.canvas.draw_idle()  # type: ignore[no-untyped-call]

    def _describe(self, table: pd.DataFrame, class_name: str) -> None:
        has_row = table["slide_id"].isin(
            table.loc[table["class"].isin([class_name, ""]), "slide_id"]
        )
        lacking = table.loc[~has_row, "slide"].unique()
        standings = table.drop_duplicates("slide_id")["status"].value_counts()
        unfit = [f"{count:,} {name}" for name, count in standings.items() if name != OK]
        slides = describe_count(len(self.live.slides), "slide")
        if not self.live.is_settled:
            self.state_text.say("Bringing the table up to date…", problem=True)
        elif unfit:
            advice = "Run on all, or point at an orange row to see why."
            self.state_text.say(f"Of {slides}: {', '.join(unfit)}. {advice}", problem=True)
        elif class_name and len(lacking):
            which = f"{describe_count(len(lacking), 'slide')}, such as {lacking[0]}"
            text = f"The class {class_name} is not on {which}. Was it renamed or removed there?"
            self.state_text.say(text, problem=True)
        else:
            warned = table.loc[table["warnings"] != "", "slide_id"].nunique()
            warnings = f" {warned:,} with warnings: point at an orange name." if warned else ""
            text = f"{slides}, up to date.{warnings} Click a row to go there."
            self.state_text.say(text, problem=bool(warned))

    def _visit(self, index: QModelIndex) -> None:
        line = self.rows.table.iloc[index.row()]
        with self.jobs.reporting():
            self.live.show(
                line["slide_id"], partial(self._look, line["region"], line["region_class"])
            )

    def _look(self, name: str, region_class: str) -> None:
        if shown := self.shown:
            listed = included_regions(shown.state.regions)
            of_class = [
                one
                for one in listed
                if (one.region_class or UNCLASSIFIED).casefold() == region_class.casefold()
            ]
            regions = [one for one in listed if one.name == name] or of_class
            shown.regions.select(one.id for one in regions)
            if regions:
                shown.layers.look_at(
                    shapely.GeometryCollection([one.shape for one in regions]).bounds
                )
            else:
                self.session.viewer.reset_view()

    def _stem(self, what: str) -> str:
        return f"{study_title(self.session.folder.path)} {what}"

    def _export(self) -> None:
        if path := dialogs.ask_save(self, "Export results", self._stem("results"), _TABLES):
            level = self.level.currentData()
            self.work("Saving…", lambda study, _: study.export(path, level), self._saved)

    def _saved(self, files: list[Path]) -> None:
        self.jobs.say(f"Saved {' and '.join(file.name for file in files)}.")

    def _save_plot(self) -> None:
        if path := dialogs.ask_save(self, "Save the plot", self._stem("plot"), _PICTURES):
            with atomic_path(path) as scratch:
                self.canvas.figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=_SAVED_DPI)
            self._saved([path])


def _offer(choice: Choice, titles: dict[str, str]) -> str:
    """List values, keep the user's choice if it is among them, and give what is chosen."""
    chosen = choice.currentData() if choice.currentData() in titles else next(iter(titles), "")
    choice.offer(dict(titles.items()), chosen)
    return str(chosen)
