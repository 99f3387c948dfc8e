"""Check fields, and go to the next one."""

from __future__ import annotations

import shapely
from qtpy.QtCore import QTimer
from qtpy.QtGui import QPaintEvent
from qtpy.QtWidgets import QCheckBox
from shapely.geometry.base import BaseGeometry

from ...core.errors import HistonucleiError
from ...study.document import Change
from ...study.edits import points
from ...study.marks import Kind
from ...training.detection.fields import field_at, field_side, is_ready_to_check
from ...training.detection.next_field import next_field
from ..controls.basic import Text, button, column, row
from ..session import Session
from ..shown_slide import ShownSlide
from .panel import Panel

#: A view that holds more fields than this is too wide to judge one in.
_MOST_FIELDS_IN_VIEW = 40
#: This much of a field must be in sight for it to be checked.
_IN_SIGHT = 0.8


class FieldChecking(Panel):
    watches = Change.NUCLEI | Change.CLASSES

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        #: Where Next field has already taken the user.
        self._offered: list[BaseGeometry] = []
        self._was_in_front = False
        self.check_button = button("Mark as checked  [K]", self.action(self._toggle))
        tip = "Go where the detector would learn most"
        self.next_button = button("Next field  [N]", self.action(self._next), tip)
        self.classes_too = QCheckBox("I have checked their classes too")
        self.classes_too.setToolTip(
            "Otherwise only the classes that you gave yourself are learned."
        )
        self.tally_text = Text()
        self._pause = QTimer(self, singleShot=True, interval=120)
        self._pause.timeout.connect(self._show_field)
        camera = session.viewer.scene.camera.events
        for event in (camera.center, camera.zoom):
            event.connect(self._on_camera)
        about = Text("Mark the yellow field once every nucleus in it has exactly one point.")
        buttons = row(self.check_button, self.next_button)
        self.setLayout(column(about, buttons, self.classes_too, self.tally_text, self.jobs))
        self.refresh()

    def forget_slide(self) -> None:
        self._offered = []
        self.classes_too.setChecked(False)

    def refresh(self) -> None:
        self.classes_too.setVisible(bool(self.shown and self.shown.state.corrections.classes))
        self._pause.start()

    def _on_camera(self) -> None:
        self._pause.start()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._was_in_front:  # its tab has been chosen, of which Qt tells nothing else
            self._pause.start()

    def _field(self, shown: ShownSlide) -> BaseGeometry | None:
        """Give the field in the middle of the view, once the view is close enough to judge it."""
        if shown.nuclei.layer is None or shown.nuclei.too_many:
            return None
        view = shown.layers.view()
        field = field_at(shown.slide, *view.centroid.coords[0])
        is_close = view.area < _MOST_FIELDS_IN_VIEW * field_side(shown.slide) ** 2
        return field if is_close and view.intersects(field) else None

    def _show_field(self) -> None:
        shown = self.shown
        self._was_in_front = not self.visibleRegion().isEmpty()
        if shown is None or shown.slide.mpp is None:
            self.tally_text.say("")
            return
        if shown.nuclei.is_dragging:
            return
        field = self._field(shown)
        is_checked = field is not None and points.is_checked(shown.state.table, field)
        self.check_button.setText("Unmark field  [K]" if is_checked else "Mark as checked  [K]")
        shown.fields.frame(field if self._was_in_front and not is_checked else None)
        corrections = shown.state.corrections
        kinds = corrections.count_kinds()
        self.tally_text.say(
            f"Checked fields: {len(corrections.fields):,}. Points placed: {kinds[Kind.PLACED]:,}, "
            f"reclassified: {kinds[Kind.CLASSIFIED]:,}, deleted or moved: {kinds[Kind.DELETED]:,}."
        )

    def _toggle(self, shown: ShownSlide) -> None:
        state, field = shown.state, self._field(shown)
        if field is None:
            raise HistonucleiError("Zoom in until a yellow field appears, or click Next field.")
        if points.is_checked(state.table, field):
            shown.document.apply(points.uncheck(state.table, field))
        elif (field & shown.layers.view()).area < _IN_SIGHT * field.area:
            _look_at_field(shown, field)
            self.jobs.say("This is the whole field. If all of it is right, press K again.")
        elif self.session.appearance.hidden_labels(state.corrections.classes):
            raise HistonucleiError(
                "Some classes are hidden. Tick them all before you check a field."
            )
        elif not is_ready_to_check(
            state.table,
            field - state.excluded,
            state.tissue.latest or state.tissue.find(shown.slide),
        ):
            raise HistonucleiError(
                "Not all of this field has been searched. Run Detect on it first."
            )
        else:
            shown.document.apply(
                points.check(state.table, field, classes_too=self.classes_too.isChecked())
            )

    def _next(self, shown: ShownSlide) -> None:
        if self.jobs.busy:
            return
        shown.nuclei.show()
        slide, state, offered = shown.slide, shown.document.snapshot(), list(self._offered)

        def choose(_: object) -> BaseGeometry | None:
            tissue = state.tissue.find(slide)
            # Fields that were passed over come round again at the end.
            return next_field(slide, state.table, offered, tissue) or next_field(
                slide, state.table, (), tissue
            )

        def go(field: BaseGeometry | None) -> None:
            if field is None:
                raise HistonucleiError(
                    "No fully searched field is left to check. Run Detect on more of the slide."
                )
            self._offered = [field] if field in offered else [*offered, field]
            self.session.viewer.layers.selection.active = shown.nuclei.show()
            _look_at_field(shown, field)

        self.run("", choose, go)


def _look_at_field(shown: ShownSlide, field: BaseGeometry) -> None:
    """Show a field at the usual zoom, even one that the slide's edge has cut."""
    around = shapely.centroid(field).buffer(field_side(shown.slide) / 2, cap_style="square")
    shown.layers.look_at(around.bounds)
