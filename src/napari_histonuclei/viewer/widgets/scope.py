"""Where a widget works: the whole slide, the view, or the drawn shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qtpy.QtWidgets import QWidget
from shapely.geometry.base import BaseGeometry

from ..session import Session
from .controls import Choice, button, column, row

if TYPE_CHECKING:
    from .slide_widget import SlideWidget

WHOLE_SLIDE, CURRENT_VIEW, DRAWN_SHAPES = "Whole slide", "Current view", "Drawn shapes"


class Scope(QWidget):
    def __init__(self, owner: SlideWidget) -> None:
        super().__init__()
        self.choice = Choice(WHOLE_SLIDE, CURRENT_VIEW, DRAWN_SHAPES)
        self.draw_button = button(
            "Draw", owner.action(self._draw, mpp=False), "Outline the areas to analyse"
        )
        self.setLayout(column(row("Where", self.choice, self.draw_button)))

    def _draw(self, session: Session) -> None:
        self.choice.setCurrentText(DRAWN_SHAPES)
        session.start_drawing()

    def region(self, session: Session) -> BaseGeometry | None:
        if self.choice.currentText() == WHOLE_SLIDE:
            return None
        return session.view() if self.choice.currentText() == CURRENT_VIEW else session.drawn_area()
