"""The list of a slide's regions, in which they are selected and renamed."""

from __future__ import annotations

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTreeWidget, QTreeWidgetItem
from superqt.utils import signals_blocked

from ...core.wording import describe_area
from ...study.document import Change
from ...study.edits import regions
from ..controls.basic import column, swatch
from ..controls.jobs import JobPanel
from ..session import Session
from .panel import Panel

_NAME, _CLASS, _AREA = range(3)
_ID = Qt.ItemDataRole.UserRole


class RegionList(Panel):
    watches = Change.REGIONS | Change.PIXEL_SIZE

    def __init__(self, session: Session, jobs: JobPanel) -> None:
        super().__init__(session, jobs)
        self.tree = QTreeWidget()
        self.tree.setRootIsDecorated(False)
        self.tree.setHeaderLabels(["Name", "Class", "Area"])
        self.tree.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.tree.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.tree.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.tree.setToolTip("Click to go there. Double-click to rename.")
        self.tree.setFixedHeight(130)
        self.tree.itemSelectionChanged.connect(self._on_selected)
        self.tree.itemClicked.connect(self._visit)
        self.tree.itemDoubleClicked.connect(lambda item: self.tree.editItem(item, _NAME))
        self.tree.itemChanged.connect(self._on_renamed)
        session.choices_changed.connect(self._show_selection)
        self.setLayout(column(self.tree))
        self.refresh()

    def _items(self) -> list[QTreeWidgetItem]:
        return list(filter(None, map(self.tree.topLevelItem, range(self.tree.topLevelItemCount()))))

    def refresh(self) -> None:
        listed = self.shown.state.regions if self.shown else ()
        mpp = self.shown.slide.mpp if self.shown else None
        colours = self.session.folder.colours(one.region_class for one in listed)
        # Items are reused, since one may be in the middle of being renamed.
        with signals_blocked(self.tree):
            while self.tree.topLevelItemCount() > len(listed):
                self.tree.takeTopLevelItem(len(listed))
            while self.tree.topLevelItemCount() < len(listed):
                item = QTreeWidgetItem(self.tree)
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            for item, region, colour in zip(self._items(), listed, colours, strict=True):
                item.setData(_NAME, _ID, region.id)
                item.setIcon(_NAME, swatch(region.colour or colour))
                item.setText(_NAME, region.name)
                item.setText(_CLASS, region.region_class)
                item.setText(
                    _AREA, describe_area(region.shape.area * (mpp / 1000) ** 2) if mpp else ""
                )
        self.setVisible(bool(listed))
        self._show_selection()

    def _show_selection(self) -> None:
        selected = self.shown.regions.selected_ids if self.shown else []
        with signals_blocked(self.tree):
            for item in self._items():
                if item.isSelected() != (is_selected := item.data(_NAME, _ID) in selected):
                    item.setSelected(is_selected)
                    if is_selected:
                        self.tree.scrollToItem(item)

    def _on_selected(self) -> None:
        if self.shown:
            self.shown.regions.select(item.data(_NAME, _ID) for item in self.tree.selectedItems())

    def _visit(self, item: QTreeWidgetItem) -> None:
        if shown := self.shown:
            shape = shown.state.regions[self.tree.indexOfTopLevelItem(item)].shape
            if shown.layers.view().disjoint(shape):
                shown.layers.look_at(shape.bounds)

    def _on_renamed(self, item: QTreeWidgetItem) -> None:
        region_id, name = item.data(_NAME, _ID), item.text(_NAME)
        self.action(
            lambda shown: shown.document.apply(regions.rename(shown.state, region_id, name)),
            mpp=False,
        )()
        self.refresh()
