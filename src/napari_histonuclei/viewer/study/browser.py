"""The list of a study's slides: going from one to the next, and their patients and groups."""

from __future__ import annotations

import html
from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QKeySequence, QPainter, QPixmap, QShortcut
from qtpy.QtWidgets import QAbstractItemView, QLabel, QLineEdit, QListWidget, QListWidgetItem
from superqt.utils import signals_blocked

from ...core.wording import describe_count
from ...study.manifest import StudySlide
from ...study.status import SlideStatus
from ..controls import dialogs
from ..controls.basic import Text, button, column, group, row
from .live import LiveStudy
from .part import StudyPanel

_ID = Qt.ItemDataRole.UserRole
_THUMBNAIL = QSize(56, 42)
_LINE_HEIGHT, _MOST_LINES = 46, 4
_SHARPNESS = 2


class SlideBrowser(StudyPanel):
    """``tools`` is for a fold of its own."""

    def __init__(self, live: LiveStudy) -> None:
        super().__init__(live)
        self.list = QListWidget()
        self.list.setUniformItemSizes(True)
        self.list.setIconSize(_THUMBNAIL)
        self.list.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.itemSelectionChanged.connect(self.guarded(self._on_selected))
        self._items: dict[str, QListWidgetItem] = {}
        self._pictured: set[str] = set()

        self.previous_button = button("Previous", self._stepper(-1, "PgUp"), "Key: Page Up")
        self.next_button = button("Next", self._stepper(1, "PgDown"), "Key: Page Down")
        self._position = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
        stepping = (self.previous_button, self._position, self.next_button)
        steps = row(*stepping, wide=stepping)
        self.fields = {"patient": QLineEdit(), "group": QLineEdit()}
        #: The slides that the fields are about.
        self._described: list[str] = []
        for field in self.fields.values():
            field.editingFinished.connect(self.guarded(self._assign))
        self._remarks = Text()

        self.table_button = button(
            "Patients and groups from a table…", self.guarded(self._read_table)
        )
        self.table_button.setToolTip("CSV or Excel, with the columns slide, patient and group")
        self.remove_button = button(
            "Take the selected slides off the list", self.guarded(self._remove)
        )
        self.tools = group(self.table_button, self.remove_button, self.jobs)
        labels = row("Patient", self.fields["patient"], "Group", self.fields["group"])
        self.setLayout(column(self.list, steps, labels, self._remarks, live.opening))
        live.updated.connect(self._update)
        live.moved.connect(self._follow)
        self.refresh()

    def _stepper(self, by: int, key: str) -> Callable[[], None]:
        """Give what a button does, and bind a key to it wherever in the window the focus is."""

        def step() -> None:
            self._assign()
            self.live.step(by)

        shortcut = QShortcut(QKeySequence(key), self)
        shortcut.activated.connect(guarded := self.guarded(step))
        return guarded

    @property
    def selected(self) -> list[StudySlide]:
        ids = {item.data(_ID) for item in self.list.selectedItems()}
        return [one for one in self.live.slides if one.id in ids]

    def _on_change(self, change: object) -> None:
        """The shown slide's edits arrive as a new status."""

    def refresh(self) -> None:
        ids = [one.id for one in self.live.slides]
        self.setVisible(bool(ids))
        if ids != list(self._items):
            with signals_blocked(self.list):
                self.list.clear()
                self._items = {slide_id: QListWidgetItem(self.list) for slide_id in ids}
                for slide_id, item in self._items.items():
                    item.setData(_ID, slide_id)
                    item.setSizeHint(QSize(0, _LINE_HEIGHT))
            self.list.setFixedHeight(_LINE_HEIGHT * min(len(ids), _MOST_LINES) + 8)
            self._pictured = set()
            self._follow()
        self._update(ids)

    def _update(self, ids: list[str]) -> None:
        wanted, analyses = set(ids) & set(self._items), list(self.live.analyses)
        for slide in (one for one in self.live.slides if one.id in wanted):
            item, status = self._items[slide.id], self.live.statuses.get(slide.id)
            title = "  ·  ".join(filter(None, [slide.name, slide.patient, slide.group]))
            state = status.describe(analyses) if status else "…"
            sign = "⚠ " if status and (status.is_missing or _remarks(status)) else ""
            item.setText(f"{title}\n{sign}{state}")
            item.setToolTip(f"<p>{html.escape(title)}</p><p>{html.escape(state)}</p>")
            if slide.id not in self._pictured:
                item.setIcon(self._thumbnail(slide))
        self._describe()

    def _thumbnail(self, slide: StudySlide) -> QIcon:
        """Centre a slide's picture on a tile, so that the names line up."""
        tile = QPixmap(_THUMBNAIL * _SHARPNESS)
        tile.fill(Qt.GlobalColor.transparent)
        if (file := self.live.study.slide_list.thumbnail_file(slide)).exists():
            self._pictured.add(slide.id)
            with QPainter(tile) as painter:
                fit, smooth = (
                    Qt.AspectRatioMode.KeepAspectRatio,
                    Qt.TransformationMode.SmoothTransformation,
                )
                picture = QPixmap(str(file)).scaled(tile.size(), fit, smooth)
                painter.drawPixmap(tile.rect().center() - picture.rect().center(), picture)
        icon = QIcon(tile)
        icon.addPixmap(tile, QIcon.Mode.Selected)
        return icon

    def _follow(self) -> None:
        """Select the slide that shows."""
        ids, current = list(self._items), self.live.current_id
        position = ids.index(current) if current in ids else -1
        with signals_blocked(self.list):
            self.list.clearSelection()
            self.list.setCurrentRow(position)
        of_all = (
            f"{position + 1:,} of {len(ids):,}"
            if position >= 0
            else describe_count(len(ids), "slide")
        )
        self._position.setText("Opening…" if self.live.opening.busy else of_all)
        self.previous_button.setEnabled(position > 0)
        self.next_button.setEnabled(position < len(ids) - 1)
        self.list.itemSelectionChanged.emit()

    def _on_selected(self) -> None:
        self._assign()
        self._describe()
        if len(selected := self.selected) == 1 and selected[0].id != self.live.current_id:
            self.live.show(selected[0].id)

    def _describe(self) -> None:
        selected = self.selected
        self._described = [one.id for one in selected]
        for name, field in self.fields.items():
            values = {getattr(one, name) for one in selected}
            field.setEnabled(bool(selected))
            field.setPlaceholderText("Several" if len(values) > 1 else "")
            if not field.isModified():
                field.setText(values.pop() if len(values) == 1 else "")
        self.remove_button.setEnabled(bool(selected))
        status = self.live.statuses.get(selected[0].id) if len(selected) == 1 else None
        self._remarks.say(" ".join(_remarks(status)) if status else "", problem=True)

    def _assign(self) -> None:
        typed = {name: field.text() for name, field in self.fields.items() if field.isModified()}
        if typed:
            for field in self.fields.values():
                field.setModified(False)
            with self.live.opening.reporting():
                self.live.study.assign(*self._described, **typed)
            self.live.reload(self._described)

    def _read_table(self) -> None:
        kinds = dialogs.file_kinds("Tables", [".xlsx", ".csv", ".tsv", ".txt"])
        if path := dialogs.ask_open(self, "Patients and groups", kinds):
            done = partial(self.report, f"Read {path.name}.")
            self.work("Reading…", lambda study, _: study.assign_from_table(path), done)

    def _remove(self) -> None:
        selected = self.selected
        self.live.study.remove(*selected)
        if self.live.current_id in {one.id for one in selected}:
            self.live.close_slide()
        self.live.reload([])
        self.jobs.say("No file was deleted. Adding a slide again brings back its saved work.")


def _remarks(status: SlideStatus) -> list[str]:
    texts = [text for name in status.digest.analyses for text in status.remarks(name)]
    return list(dict.fromkeys(filter(None, [status.problem, *texts])))
