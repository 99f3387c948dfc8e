"""Counts, shares and densities by class and region."""

from __future__ import annotations

from pathlib import Path

import pandas as pd
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from ...analyses.summaries.areas import Level
from ...core.regions import included_regions
from ...core.wording import describe_share
from ...exchange.tables import write_csv
from ...study import reports
from ...study.document import Change
from ..controls.basic import Choice, Folded, Text, button, column, row
from ..controls.dialogs import ask_save
from ..session import Session
from ..shown_slide import ShownSlide
from .panel import Follower, Panel

LEVEL_TITLES: dict[Level, str] = {
    "region": "Each region",
    "region_class": "Each class of region",
    "slide": "The whole slide",
}
_COLUMNS = {
    "region": ("Region", "{}"),
    "class": ("Class", "{}"),
    "nuclei": ("Nuclei", "{:,}"),
    "nuclei_per_mm2": ("Per mm²", "{:,.0f}"),
    "share": ("Share", "{:.1%}"),
}
_MOST_ROWS = 1000


class CountsPanel(Panel):
    """While it is unfolded it follows the nuclei and the regions."""

    watches = Change.NUCLEI | Change.CLASSES | Change.REGIONS | Change.TISSUE

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.level = Choice()
        self.level.offer(LEVEL_TITLES, "region")
        self.level.currentIndexChanged.connect(self._fill)
        self._level_row = row("For", self.level)
        self.table = QTableWidget(0, len(_COLUMNS))
        self.table.setHorizontalHeaderLabels([title for title, _ in _COLUMNS.values()])
        self.table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.table.verticalHeader().hide()
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.table.setFixedHeight(190)
        self.note = Text()
        self._counts: pd.DataFrame | None = None
        self.follower = Follower(session, reports.nucleus_counts, self._show)
        self.export_button = button("Export counts…", self.action(self._export))
        parts = (
            self._level_row,
            self.table,
            self.note,
            self.follower,
            self.export_button,
            self.jobs,
        )
        self.section = Folded("Counts by class and region", *parts)
        self.section.toggled.connect(self.refresh)
        self.setLayout(column(self.section))
        self.refresh()

    def forget_slide(self) -> None:
        self._show(None)

    def refresh(self) -> None:
        shown = self.shown
        has_nuclei = bool(shown and shown.state.has_nuclei)
        self.export_button.setEnabled(has_nuclei and not self.jobs.busy)
        self._level_row.setVisible(bool(shown and included_regions(shown.state.regions)))
        is_wanted = shown and has_nuclei and self.section.isExpanded()
        if self.follower.follow(
            (id(shown), shown.document.revision) if shown and is_wanted else None
        ):
            self.table.setEnabled(False)  # greyed, since these figures are about to be replaced
        if not has_nuclei:
            self._show(None)

    def _show(self, counts: pd.DataFrame | None) -> None:
        self._counts = counts
        self.table.setEnabled(True)
        self._fill()

    def _fill(self) -> None:
        if (counts := self._counts) is None:
            self.table.setRowCount(0)
            self.note.say("")
            return
        level = self.level.currentData() if (counts["level"] == "region").any() else "slide"
        rows = counts[counts["level"] == level]
        is_part = rows["share_searched"] < reports.ALL_SEARCHED
        searched = rows["share_searched"].fillna(0).map(describe_share)
        rows = rows.assign(
            region=rows["region"].mask(is_part, rows["region"] + " (" + searched + " searched)")
        )
        self.note.say("Export the counts to see all the rows." if len(rows) > _MOST_ROWS else "")
        self.table.setRowCount(min(len(rows), _MOST_ROWS))
        for position, (name, (_, pattern)) in enumerate(_COLUMNS.items()):
            for line, value in enumerate(rows[name].head(_MOST_ROWS)):
                item = QTableWidgetItem("" if pd.isna(value) else pattern.format(value))
                if not isinstance(value, str):
                    item.setTextAlignment(
                        Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
                    )
                self.table.setItem(line, position, item)

    def _export(self, shown: ShownSlide) -> None:
        state, stem = shown.document.snapshot(), f"{shown.stem}.counts"

        def write(path: Path) -> None:
            counts = reports.nucleus_counts(state)
            write_csv(counts.assign(warnings=" ".join(reports.doubts(state, counts))), path)

        if path := ask_save(self, "Export counts", stem, {".csv": "Table"}):
            self.save_file(path, lambda: write(path))
