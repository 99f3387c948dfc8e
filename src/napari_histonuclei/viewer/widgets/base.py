"""What the dock widgets have in common."""

from __future__ import annotations

from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy, QWidget

from ..controls.basic import Text, column, only_scroll
from ..panels.figure import FigureButton
from ..panels.panel import Panel
from ..panels.slide_picker import SlidePicker
from ..session import session_for

_LEAST_WIDTH = 340


class SlideWidget(Panel):
    """A scrolling column under a slide picker. Each works docked alone."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(session_for(napari_viewer))
        self.picker = SlidePicker(self.session)
        self.scroll_area = QScrollArea()
        # Below the rest, so that no button moves from under the pointer when it appears.
        self.complaint = Text()
        self.complaint.setMargin(8)
        self.session.failed.connect(self._complain)
        self.session.changed.connect(self._clear_complaint)

    def _complain(self, text: str) -> None:
        self.complaint.say(text, problem=True)

    def _clear_complaint(self) -> None:
        self.complaint.say("")

    def lay_out(self, *parts: QWidget) -> None:
        content = QWidget()
        layout = column(self.picker, *parts)
        layout.setContentsMargins(8, 8, 8, 8)
        layout.addStretch()
        content.setLayout(layout)
        self.scroll_area.setWidget(content)
        self.scroll_area.setWidgetResizable(True)
        self.scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        self.scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setLayout(column(self.scroll_area, self.complaint, FigureButton(self.session)))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(_LEAST_WIDTH)
        only_scroll(content)
        self.refresh()
