"""A study's table of results as the window shows it: in plain words, and sortable."""

from __future__ import annotations

import html
from typing import Any

import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from qtpy.QtGui import QColor

from ...analyses.registry import ANALYSES
from ...study.status import OK
from ..panels.models import model_title

_PROBLEM_COLOUR = "#e8710a"
_HEADINGS = {
    "region_class": "Class of region",
    "tissue_mm2": "Tissue, mm²",
    "nuclei_per_mm2": "Nuclei per mm²",
    "area_mm2": "Area, mm²",
    "share": "Share of all",
    "share_searched": "Searched",
    "prediction": "Subtype",
    "mpp": "Pixel size, µm",
    "status": "State",
}
#: For the columns that a subtype model has one of for each class.
_PREFIXES = {"group_p_": "Probability of ", "p_": "Probability of ", "share_": "Share of "}
_NOT_SHOWN = ("slide_id", "out_of_date")
#: Those that say how a row was made, and are no result.
_NOT_FIGURES = ("threshold", "mpp", "share_searched")


def heading(column: str) -> str:
    if column in _HEADINGS:
        return _HEADINGS[column]
    for prefix, words in _PREFIXES.items():
        if column.startswith(prefix):
            return words + column.removeprefix(prefix)
    return column.replace("_um2", ", µm²").replace("_um", ", µm").replace("_", " ").capitalize()


def is_share(column: str) -> bool:
    return column in ("share", "confidence") or column.startswith(tuple(_PREFIXES))


def figure_columns(table: pd.DataFrame) -> list[str]:
    numbers = table.select_dtypes("number").dropna(axis="columns", how="all")
    return [name for name in numbers.columns if name not in _NOT_FIGURES]


def _text(column: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    if column == "status":
        return "Up to date" if value == OK else str(value).capitalize()
    if column == "model":
        return model_title(value)
    if column == "analysis" and value in ANALYSES:
        return ANALYSES[value].title
    if isinstance(value, str):
        return value
    if is_share(column):
        return f"{value:.1%}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


class ResultRows(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.table = pd.DataFrame()
        self.columns: list[str] = []
        self._hidden: tuple[str, ...] = ()
        self._order: tuple[str, bool] | None = None

    def show(self, table: pd.DataFrame, hidden: tuple[str, ...] = ()) -> None:
        """Show rows in the order that the user chose, without the columns that are empty."""
        self.beginResetModel()
        is_filled = (table.notna() & table.ne("").fillna(True)).any()
        filled = [name for name in table.columns[is_filled] if name not in (*_NOT_SHOWN, *hidden)]
        # The state comes early, so that no figure is read without it.
        self.columns = list(dict.fromkeys(["slide", "status", *map(str, filled)]))
        if self._order and self._order[0] in table:
            table = table.sort_values(self._order[0], ascending=self._order[1], kind="stable")
        self.table, self._hidden = table, hidden
        self.endResetModel()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < len(self.columns):
            self._order = (self.columns[column], order == Qt.SortOrder.AscendingOrder)
            self.show(self.table, self._hidden)

    def rowCount(self, parent: Any = None) -> int:
        return len(self.table)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        is_title = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return heading(self.columns[section]) if is_title else None

    def data(self, index: QModelIndex | QPersistentModelIndex, role: int = 0) -> Any:
        column, line = self.columns[index.column()], index.row()
        if role == Qt.ItemDataRole.DisplayRole:
            return _text(column, self.table[column].iat[line])
        if role == Qt.ItemDataRole.TextAlignmentRole and self.table[column].dtype.kind in "iuf":
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        warnings = self.table["warnings"].iat[line]
        if role == Qt.ItemDataRole.ToolTipRole and warnings:
            return f"<p>{html.escape(warnings)}</p>"  # a paragraph, so that it wraps
        if role == Qt.ItemDataRole.ForegroundRole:
            is_warned = bool(warnings) and column in ("slide", "status", "warnings")
            is_doubtful = is_warned or self.table["status"].iat[line] != OK
            return QColor(_PROBLEM_COLOUR) if is_doubtful else None
        return None
