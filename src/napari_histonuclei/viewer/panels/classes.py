"""The classes of nuclei or of regions: their legend, and ways to rename, recolour or remove."""

from __future__ import annotations

from abc import abstractmethod

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QListWidget, QListWidgetItem
from superqt import QLabeledDoubleSlider
from superqt.utils import signals_blocked

from ...core.classes import NO_CLASS, find_class
from ...core.errors import HistonucleiError
from ...study.document import Change
from ...study.edits import classes, regions
from ...study.history import Edit
from ...study.state import SlideState
from ..controls import dialogs
from ..controls.basic import button, column, row, swatch
from ..session import Session
from ..shown_slide import ShownSlide
from .panel import Panel

_NO_CLASS = "No class"
_LINE_HEIGHT, _MOST_LINES = 22, 7


class _ClassesPanel(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.list = QListWidget()
        self.rename_button = button(
            "Rename…",
            self.action(self._rename, mpp=False),
            "The name of another class merges the two",
        )
        self.colour_button = button("Colour…", self.action(self._recolour, mpp=False))
        self.remove_button = button("Remove", self.action(self._remove, mpp=False))
        self._buttons = row(self.rename_button, self.colour_button, self.remove_button)
        self._listed: object = None

    @abstractmethod
    def names(self, state: SlideState) -> list[str]: ...

    @abstractmethod
    def renaming(self, state: SlideState, old: str, new: str) -> Edit: ...

    def refresh(self) -> None:
        names = self.names(self.shown.state) if self.shown else []
        colours = self.session.folder.colours(names)
        for part in (self.list, self._buttons):
            part.setVisible(bool(names))
        if self._listed == (names, colours):
            return
        self._listed, line = (names, colours), self.list.currentRow()
        with signals_blocked(self.list):
            self.list.clear()
            for name, colour in zip(names, colours, strict=True):
                item = QListWidgetItem(swatch(colour), name or _NO_CLASS)
                item.setData(Qt.ItemDataRole.UserRole, name)
                self.list.addItem(item)
            self.list.setCurrentRow(line)
        self.list.setFixedHeight(8 + _LINE_HEIGHT * min(len(names), _MOST_LINES))

    def _selected(self) -> str:
        item = self.list.currentItem()
        if item is None or not (name := item.data(Qt.ItemDataRole.UserRole)):
            raise HistonucleiError("Click a class in the list first.")
        return str(name)

    def _rename(self, shown: ShownSlide) -> None:
        old, title = self._selected(), "Rename a class on this slide"
        if (new := dialogs.ask_text(self, title, "New name", old)) is None:
            return
        others = [name for name in self.names(shown.state) if name != old]
        is_merge = find_class(others, new) != NO_CLASS
        if is_merge and not dialogs.ask_yes(self, title, f"Merge '{old}' into '{new}'?"):
            return
        [colour] = self.session.folder.colours([old])
        edit = self.renaming(shown.state, old, new)
        self.session.folder.recolour({new: colour}, only_new=True)
        shown.document.apply(edit)
        self.jobs.say("It is renamed on this slide only. The Study tab does so on every slide.")

    def _recolour(self, shown: ShownSlide) -> None:
        name = self._selected()
        if colour := dialogs.ask_colour(self, *self.session.folder.colours([name])):
            self.session.folder.recolour({name: colour})

    def _remove(self, shown: ShownSlide) -> None:
        name = self._selected()
        shown.document.apply(self.renaming(shown.state, name, ""))
        self.jobs.say(f"What was '{name}' now has no class. Undo brings it back.")


class RegionClasses(_ClassesPanel):
    watches = Change.REGIONS

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.setLayout(column(self.list, self._buttons, self.jobs))
        self.refresh()

    def names(self, state: SlideState) -> list[str]:
        return regions.region_classes(state.regions)

    def renaming(self, state: SlideState, old: str, new: str) -> Edit:
        return regions.rename_class(state, old, new)


class NucleusLegend(_ClassesPanel):
    """It also hides or shows each class, and sets the size of the points."""

    watches = Change.CLASSES

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        appearance = session.appearance
        self.list.setToolTip(
            "Untick a class to hide it, on the density map too. Counts include it."
        )
        self.list.itemChanged.connect(self._on_ticked)
        self.point_size = QLabeledDoubleSlider(Qt.Orientation.Horizontal)
        self.point_size.setRange(1, 10)
        self.point_size.setDecimals(1)
        self.point_size.valueChanged.connect(lambda size: setattr(appearance, "point_um", size))
        self.density = QCheckBox("Show the density map at any zoom")
        self.density.toggled.connect(lambda on: setattr(appearance, "always_density", on))
        session.appearance_changed.connect(self.refresh)
        parts = (self.list, self._buttons, row("Point size, µm", self.point_size), self.density)
        self.setLayout(column(*parts, self.jobs))
        self.refresh()

    def names(self, state: SlideState) -> list[str]:
        return [*state.corrections.classes, ""] if state.corrections.classes else []

    def renaming(self, state: SlideState, old: str, new: str) -> Edit:
        return classes.rename(state.corrections, old, new)

    def _items(self) -> dict[str, QListWidgetItem]:
        items = map(self.list.item, range(self.list.count()))
        return {item.data(Qt.ItemDataRole.UserRole).casefold(): item for item in items}

    def refresh(self) -> None:
        super().refresh()
        appearance, state = self.session.appearance, Qt.CheckState
        with (
            signals_blocked(self.list),
            signals_blocked(self.point_size),
            signals_blocked(self.density),
        ):
            for name, item in self._items().items():
                item.setCheckState(
                    state.Unchecked if name in appearance.hidden_classes else state.Checked
                )
            self.point_size.setValue(appearance.point_um)
            self.density.setChecked(appearance.always_density)

    def _on_ticked(self) -> None:
        items = self._items().items()
        hidden = (name for name, item in items if item.checkState() == Qt.CheckState.Unchecked)
        self.session.appearance.hidden_classes = frozenset(hidden)
