"""The size of nuclei and its variation, by region and class."""

from __future__ import annotations

import pandas as pd
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from ...analyses.measurement.columns import AREA
from ...analyses.summaries.counts import ALL_CLASSES
from ..controls.basic import Choice, Text, column, row
from .counts import LEVEL_TITLES

#: By column: its heading, its format and its explanation.
_FIGURES = {
    "nuclei_measured": ("Nuclei", "{:,.0f}", "Without those that are cut by an edge"),
    f"median_{AREA}": ("Median\nµm²", "{:.1f}", "The median area"),
    f"sd_{AREA}": ("SD\nµm²", "{:.1f}", "The standard deviation of the area"),
    "pleomorphism": ("Pleo-\nmorphism", "{:.2f}", "The area's standard deviation ÷ its mean"),
}
_MOST_ROWS, _ROWS_IN_SIGHT = 1000, 6


class SizeTable(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._statistics: pd.DataFrame | None = None
        self.level = Choice()
        self.level.offer(LEVEL_TITLES, "region")
        self.level.currentIndexChanged.connect(self._fill)
        self._level_row = row("For", self.level)
        self.table = QTableWidget(0, 1 + len(_FIGURES))
        self.table.setHorizontalHeaderItem(0, QTableWidgetItem(""))
        for position, (title, _, tip) in enumerate(_FIGURES.values(), 1):
            heading = QTableWidgetItem(title)
            heading.setToolTip(tip)
            self.table.setHorizontalHeaderItem(position, heading)
        self.table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.table.setWordWrap(False)
        self.table.verticalHeader().hide()
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.note = Text()
        self.setLayout(column(self._level_row, self.table, self.note))

    def show_statistics(self, statistics: pd.DataFrame | None) -> None:
        self._statistics = statistics
        self._fill()

    def _fill(self) -> None:
        self.table.setRowCount(0)
        if (statistics := self._statistics) is None:
            return
        has_regions = bool((statistics["level"] == "region").any())
        self._level_row.setVisible(has_regions)
        level = self.level.currentData() if has_regions else "slide"
        rows = statistics[statistics["level"] == level]
        self.note.say("Export the statistics to see all the rows." * (len(rows) > _MOST_ROWS))
        self.table.setRowCount(min(len(rows), _MOST_ROWS))
        for line, figures in enumerate(rows.head(_MOST_ROWS).to_dict("records")):
            # Classes are indented under their area, since the dock is too narrow for both names.
            is_area = figures["class"] == ALL_CLASSES
            name = figures["region"] if is_area else f"   {figures['class']}"
            self.table.setItem(line, 0, QTableWidgetItem(name))
            for position, (key, (_, pattern, _)) in enumerate(_FIGURES.items(), 1):
                value = figures[key]
                item = QTableWidgetItem("" if pd.isna(value) else pattern.format(value))
                item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
                self.table.setItem(line, position, item)
        rows_height = min(len(rows), _ROWS_IN_SIGHT) * self.table.rowHeight(0)
        heading_height = self.table.horizontalHeader().sizeHint().height()
        self.table.setFixedHeight(rows_height + heading_height + 2 * self.table.frameWidth())
