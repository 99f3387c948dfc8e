"""Counts, shares and densities by class and region."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from ...exchange.tables import write_csv
from ...study.class_counts import class_counts
from ..session import Session
from .controls import Folded, ask_save, button, column
from .jobs import JobPanel

if TYPE_CHECKING:
    from .slide_widget import SlideWidget

_COLUMNS = {
    "region": ("Region", "{}"),
    "class": ("Class", "{}"),
    "nuclei": ("Nuclei", "{:,}"),
    "share": ("Share", "{:.1%}"),
    "nuclei_per_mm2": ("Per mm²", "{:,.0f}"),
}
_MOST_ROWS = 500


class CountsPanel(QWidget):
    """While it is unfolded it follows the nuclei and the drawn shapes."""

    def __init__(self, owner: SlideWidget) -> None:
        super().__init__()
        self._owner = owner
        self.table = QTableWidget(0, len(_COLUMNS))
        self.table.setHorizontalHeaderLabels([title for title, _ in _COLUMNS.values()])
        self.table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.table.verticalHeader().hide()
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.table.setFixedHeight(190)
        self.jobs = JobPanel()
        self.export_button = button("Export counts…", owner.action(self._export))
        self.section = Folded(
            "Counts by class and region", self.table, self.jobs, self.export_button
        )
        self.setLayout(column(self.section))
        self._counted: object = None
        self._timer = QTimer(self, interval=400)
        self._timer.timeout.connect(self._follow)
        self.section.header.toggled.connect(
            lambda on: self._timer.start() if on else self._timer.stop()
        )

    def invalidate(self) -> None:
        self._counted = None

    def _follow(self) -> None:
        session = self._owner.session
        if not self.isVisible() or self.jobs.busy:
            return
        if session is None or session.slide.mpp is None:
            self.table.setRowCount(0)
            return
        table, regions = session.work.table, session.regions()
        if regions != self._counted:
            self._counted = regions
            self.jobs.start("", lambda _: class_counts(table, regions), self._show)

    def _show(self, counts: pd.DataFrame) -> None:
        rows = counts.head(_MOST_ROWS)
        self.table.setRowCount(len(rows))
        for position, (name, (_, pattern)) in enumerate(_COLUMNS.items()):
            for line, value in enumerate(rows[name]):
                self.table.setItem(
                    line,
                    position,
                    QTableWidgetItem("" if pd.isna(value) else pattern.format(value)),
                )

    def _export(self, session: Session) -> None:
        table, regions = session.work.table, session.regions()
        if path := ask_save(
            self, "Export counts", f"{Path(session.slide.name).stem}.counts", {".csv": "Table"}
        ):
            write_csv(class_counts(table, regions), path)
            self.jobs.say(f"Saved {path.name}.")
