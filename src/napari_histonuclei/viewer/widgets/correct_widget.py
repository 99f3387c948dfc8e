"""The Correct and retrain widget."""

from __future__ import annotations

from functools import partial
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtGui import QColor, QIcon, QPixmap, QShowEvent
from qtpy.QtWidgets import QLineEdit
from shapely.geometry.base import BaseGeometry

from ...core.classes import CLASS_COLOURS
from ...core.errors import HistonucleiError
from ...slides.tissue import find_tissue
from ...study import edits
from ...study.marks import Kind
from ...training.detection.fields import field_at, field_side, is_ready_to_check
from ...training.detection.next_field import next_field
from ..layers.field_frames import draw_fields
from ..layers.nuclei_view import colour_index
from ..layers.placement import look_at
from ..session import Session
from .controls import Choice, Folded, Text, button, heading, row
from .counts_panel import CountsPanel
from .exchange_panel import ExchangePanel
from .retrain_panel import RetrainPanel
from .slide_widget import SlideWidget

_NO_CLASS = "No class"


class CorrectWidget(SlideWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.add_button = button(
            "Add (2)", self.action(partial(self._use_tool, "add")), "Click on each missed nucleus"
        )
        self.select_button = button(
            "Select (3)",
            self.action(partial(self._use_tool, "select")),
            "Drag a point to move it, or drag a box around several",
        )
        self.delete_button = button(
            "Delete (1)", self.action(self._delete), "Delete the selected points"
        )
        self.undo_button = button(
            "Undo", self.action(lambda session: session.nuclei.editing.undo()), "Ctrl+Z"
        )
        self.redo_button = button(
            "Redo", self.action(lambda session: session.nuclei.editing.redo()), "Ctrl+Shift+Z"
        )
        self.classes = Choice(_NO_CLASS)
        self.classes.setToolTip("The class of new points. X steps to the next one.")
        self.classes.currentIndexChanged.connect(self._on_class)
        self.assign_button = button(
            "Assign (C)", self.action(self._assign), "Give the selected points this class"
        )
        self.new_class = QLineEdit(placeholderText="Name a new class", maxLength=60)
        self.new_class.returnPressed.connect(self.action(self._add_class))
        self.check_button = button("Mark as checked (K)", self.action(self._toggle_field))
        self.next_button = button(
            "Next field (N)",
            self.action(self._next_field),
            "Go where the detector would learn most",
        )
        self.tally_text = Text()
        self.retraining = RetrainPanel(self)
        self.counts = CountsPanel(self)
        self.exchange = ExchangePanel(self)
        self._timer = QTimer(self, singleShot=True, interval=120)
        self._timer.timeout.connect(self._show_field)
        for event in (self.viewer.scene.camera.events.center, self.viewer.scene.camera.events.zoom):
            event.connect(self._on_camera)
        self.lay_out(
            heading("1. Correct points"),
            row(self.add_button, self.select_button, self.delete_button),
            row(self.undo_button, self.redo_button),
            row(self.classes, self.assign_button),
            row(self.new_class, button("Add class", self.action(self._add_class))),
            heading("2. Check fields"),
            Text("Mark the yellow field once every nucleus in it has exactly one point."),
            row(self.check_button, self.next_button),
            self.tally_text,
            self.jobs,
            heading("3. Retrain"),
            self.retraining,
            self.counts,
            Folded("Import, export and workspace", self.exchange),
        )

    def watch(self, session: Session) -> None:
        session.failed.connect(self._on_failed)
        session.nuclei.layer_added.connect(self._bind_keys)
        session.model_changed.connect(self.refresh)
        self._bind_keys()

    def _on_failed(self, text: str) -> None:
        self.jobs.message.say(text, problem=True)

    def _bind_keys(self) -> None:
        layer = self.session.layer("nuclei") if self.session else None
        if layer is not None:
            keys = {
                "K": self.check_button.click,
                "N": self.next_button.click,
                "C": self.assign_button.click,
                "X": self._next_class,
            }
            for key, press in keys.items():
                layer.bind_key(key, lambda _, press=press: press(), overwrite=True)
            self.destroyed.connect(
                lambda: [layer.bind_key(key, None, overwrite=True) for key in keys]
            )

    def refresh(self) -> None:
        session = self.session
        self.undo_button.setEnabled(bool(session and session.work.can_undo))
        self.redo_button.setEnabled(bool(session and session.work.can_redo))
        self._list_classes(session.work.corrections.classes if session else [])
        self.counts.invalidate()
        self.retraining.refresh()
        self.exchange.refresh()
        self._timer.start()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._timer.start()

    def _on_camera(self, event: Any = None) -> None:
        self._timer.start()

    def _list_classes(self, names: list[str]) -> None:
        if [
            self.classes.itemText(i) for i in range(1, self.classes.count())
        ] != names or self.classes.itemIcon(0).isNull():
            chosen = self.classes.currentText()
            self.classes.clear()
            for label, name in enumerate([_NO_CLASS, *names], -1):
                swatch = QPixmap(12, 12)
                swatch.fill(QColor(CLASS_COLOURS[colour_index(label)]))
                self.classes.addItem(QIcon(swatch), name)
            self.classes.setCurrentText(chosen)
        self._on_class()

    def _on_class(self) -> None:
        if self.session:
            self.session.nuclei.editing.class_name = (
                self.classes.currentText() if self.classes.currentIndex() > 0 else ""
            )

    def _next_class(self) -> None:
        self.classes.setCurrentIndex((self.classes.currentIndex() + 1) % self.classes.count())

    def _add_class(self, session: Session) -> None:
        label = session.work.label(self.new_class.text())
        session.work.save_settings()
        self.new_class.clear()
        self.new_class.clearFocus()
        session.changed.emit()
        self.classes.setCurrentIndex(label + 1)

    def _use_tool(self, mode: str, session: Session) -> None:
        layer = self.viewer.layers.selection.active = session.nuclei.show()
        layer.visible, layer.mode = True, mode

    def _selection(self, session: Session) -> Any:
        selected = session.nuclei.editing.selection()
        if not len(selected):
            raise HistonucleiError("Select points first: click Select, then a point or drag a box.")
        return selected

    def _delete(self, session: Session) -> None:
        session.nuclei.editing.change(
            partial(edits.delete, session.work.table, self._selection(session))
        )

    def _assign(self, session: Session) -> None:
        label = self.classes.currentIndex() - 1
        session.nuclei.editing.change(
            partial(edits.classify, session.work.table, self._selection(session), label)
        )

    def _field(self, session: Session) -> BaseGeometry | None:
        """The field in the middle of the view, once the view is close enough to judge it."""
        view = session.view()
        if session.layer("nuclei") is None or session.nuclei.too_many:
            return None
        field = field_at(session.slide, *view.centroid.coords[0])
        close = view.area < 40 * field_side(session.slide) ** 2
        return field if close and view.intersects(field) else None

    def _show_field(self) -> None:
        session = self.session
        if session is None or session.slide.mpp is None or session.nuclei.editing.dragging:
            self.tally_text.say("")
            return
        field = self._field(session)
        checked = field is not None and edits.is_checked(session.work.table, field)
        self.check_button.setText("Unmark field (K)" if checked else "Mark as checked (K)")
        in_front = not self.visibleRegion().isEmpty()
        draw_fields(session, field if in_front and not checked else None)
        corrections = session.work.corrections
        kinds = corrections.count_kinds()
        self.tally_text.say(
            f"Checked fields: {len(corrections.fields):,}. Points placed: {kinds[Kind.PLACED]:,}, "
            f"reclassified: {kinds[Kind.CLASSIFIED]:,}, deleted or moved: {kinds[Kind.DELETED]:,}."
        )

    def _toggle_field(self, session: Session) -> None:
        table, field = session.work.table, self._field(session)
        if field is None:
            raise HistonucleiError("Zoom in until a yellow field appears, or click Next field.")
        if edits.is_checked(table, field):
            session.nuclei.editing.change(partial(edits.uncheck, table, field))
            return
        if (field & session.view()).area < 0.8 * field.area:
            look_at(self.viewer, session.image, field, field_side(session.slide))
            self.jobs.say("This is the whole field. If all of it is right, press K again.")
            return
        if not is_ready_to_check(
            table, field, session.painted_tissue() or find_tissue(session.slide)
        ):
            raise HistonucleiError(
                "Not all of this field has been searched. Run Detect on it first."
            )
        session.nuclei.editing.change(partial(edits.check, table, field))

    def _next_field(self, session: Session) -> None:
        slide, table, offered = session.slide, session.work.table, session.offered_fields
        tissue = session.painted_tissue()

        def choose(_: object) -> BaseGeometry | None:
            if field := next_field(slide, table, offered, tissue):
                return field
            offered.clear()  # fields that were passed over come round again
            return next_field(slide, table, (), tissue)

        def go(field: BaseGeometry | None) -> None:
            if field is None:
                raise HistonucleiError(
                    "No fully searched field is left to check. Run Detect on more of the slide."
                )
            offered.append(field)
            self.viewer.layers.selection.active = session.nuclei.show()
            look_at(self.viewer, session.image, field, field_side(slide))

        self.run(session, "", choose, go)
