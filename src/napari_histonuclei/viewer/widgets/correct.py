"""The Correct and retrain widget."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from napari.components import ViewerModel
from napari.layers import Points
from qtpy.QtWidgets import QLineEdit

from ...core.errors import HistonucleiError
from ...core.nuclei import Nuclei
from ...study.edits import classes, points
from ...study.folder import StudyFolder
from ..controls.basic import Choice, Folded, Text, button, heading, row, swatch
from ..controls.dialogs import ask_folder
from ..panels.classes import NucleusLegend
from ..panels.counts import CountsPanel
from ..panels.field_checking import FieldChecking
from ..panels.importing import ImportPanel
from ..panels.regions import RegionsPanel
from ..panels.retraining import RetrainPanel
from ..shown_slide import ShownSlide
from .base import SlideWidget


class CorrectWidget(SlideWidget):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        session = self.session
        add, select = (self.action(partial(self._take_tool, mode)) for mode in ("add", "select"))
        self.add_button = button("Add  [2]", add, "Click on each missed nucleus")
        self.select_button = button(
            "Select  [3]", select, "Drag a point to move it, or drag a box around several"
        )
        self._tools = {"add": self.add_button, "select": self.select_button}
        for tool in self._tools.values():
            tool.setCheckable(True)
        self.delete_button = button(
            "Delete  [Del]", self.action(self._delete), "Delete the selected points"
        )
        self.undo_button = button("Undo  [Ctrl+Z]", self.action(ShownSlide.undo, mpp=False))
        self.redo_button = button("Redo", self.action(ShownSlide.redo, mpp=False), "Ctrl+Shift+Z")
        self.classes = Choice()
        self.classes.setToolTip("The class of new points. The X key steps to the next one.")
        self.classes.currentIndexChanged.connect(self._on_class)
        self.class_hint = Text()
        self.assign_button = button("Give to selected  [C]", self.action(self._assign))
        self.new_class = QLineEdit(placeholderText="Name a new class", maxLength=60)
        self.new_class.returnPressed.connect(self.action(self._add_class))
        self.legend = NucleusLegend(session)
        self.fields = FieldChecking(session)
        self.retraining = RetrainPanel(session)
        self.regions = RegionsPanel(session)
        self.counts = CountsPanel(session)
        self.importing = ImportPanel(session)
        self.folder_text = Text()
        self.folder_button = button(
            "Choose another study folder…", self.guarded(self._choose_folder)
        )
        self._keyed: Points | None = None
        session.layers_changed.connect(self._bind_keys)
        session.viewer.layers.selection.events.active.connect(self._show_tool)
        exchange = (
            self.importing,
            self.retraining.folder_button,
            self.folder_text,
            self.folder_button,
        )
        self.lay_out(
            heading("1. Correct points"),
            row(self.add_button, self.select_button, self.delete_button),
            row(self.undo_button, self.redo_button),
            row(self.classes, self.assign_button),
            row(self.new_class, button("Add class", self.action(self._add_class))),
            self.class_hint,
            self.jobs,
            *(heading("2. Check fields"), self.fields),
            *(heading("3. Retrain"), self.retraining),
            Folded("Legend, classes and point size", self.legend),
            Folded("Regions", self.regions),
            self.counts,
            Folded("Import, export and saved work", *exchange),
        )

    def refresh(self) -> None:
        shown = self.shown
        history = shown.document.history if shown else None
        self.undo_button.setEnabled(bool(history and history.done))
        self.redo_button.setEnabled(bool(history and history.undone))
        self.folder_text.say(f"Every edit is saved as you make it, in {self.session.folder.path}")
        names = ["", *(shown.state.corrections.classes if shown else ())]
        chosen = self.classes.currentData()
        self.classes.offer(
            {name: name or "No class" for name in names}, chosen if chosen in names else ""
        )
        for index, colour in enumerate(self.session.folder.colours(names)):
            self.classes.setItemIcon(index, swatch(colour))
        self._on_class()
        self._bind_keys()
        self._show_tool()

    def _tool(self) -> str | None:
        """Give the Nuclei layer's mode, if that layer is the one that a click goes to."""
        layer = self.shown.nuclei.layer if self.shown else None
        is_active = layer is not None and self.session.viewer.layers.selection.active is layer
        return str(layer.mode) if layer is not None and is_active else None

    def _show_tool(self) -> None:
        for mode, tool in self._tools.items():
            tool.setChecked(mode == self._tool())

    def _bind_keys(self) -> None:
        layer = self.shown.nuclei.layer if self.shown else None
        if layer is None or layer is self._keyed:
            self._keyed = layer
            return
        self._keyed = layer
        layer.events.mode.connect(self._show_tool)
        keys = {
            "K": self.fields.check_button.click,
            "N": self.fields.next_button.click,
            "C": self.assign_button.click,
            "X": self._next_class,
        }
        for key, press in keys.items():
            layer.bind_key(key, partial(_press, press), overwrite=True)

    def _on_class(self) -> None:
        if self.shown:
            self.shown.nuclei.class_name = self.classes.currentData() or ""
        is_unchosen = self.classes.count() > 1 and not self.classes.currentData()
        self.class_hint.say("Choose a class, or new points are counted in none." * is_unchosen)

    def _next_class(self) -> None:
        self.classes.setCurrentIndex((self.classes.currentIndex() + 1) % self.classes.count())

    def _add_class(self, shown: ShownSlide) -> None:
        name = self.new_class.text()
        shown.document.apply(classes.add(shown.state.corrections, name))
        self.new_class.clear()
        self.new_class.clearFocus()
        self.classes.setCurrentIndex(1 + shown.state.corrections.class_list.label(name))

    def _take_tool(self, mode: str, shown: ShownSlide) -> None:
        """Take up a tool, or put it down so that dragging pans again."""
        wanted = "pan_zoom" if mode == self._tool() else mode
        shown.layers.activate(shown.nuclei.show(), wanted)

    def _delete(self, shown: ShownSlide) -> None:
        shown.document.apply(points.delete(shown.state.table, _selection(shown)))
        shown.nuclei.redraw()

    def _assign(self, shown: ShownSlide) -> None:
        name = self.classes.currentData()
        shown.document.apply(points.classify(shown.state.table, _selection(shown), name))
        shown.nuclei.redraw()

    def _choose_folder(self) -> None:
        if path := ask_folder(self, "Choose a study"):
            old = self.session.folder.path
            self.session.use_folder(StudyFolder(path))
            self.jobs.say(f"Earlier work stays in {old}")


def _selection(shown: ShownSlide) -> Nuclei:
    if not len(selected := shown.nuclei.selection()):
        raise HistonucleiError("Select points first: click Select, then a point or drag a box.")
    return selected


def _press(press: Callable[[], None], _: Points) -> None:
    with suppress(RuntimeError):  # the widget has been closed, and its buttons with it
        press()
