"""See and adjust the tissue mask."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QCheckBox, QWidget

from ...slides.tissue import DEFAULT_SENSITIVITY, TissueMask, find_tissue
from ..session import Session
from .controls import Text, button, column, row, slider

if TYPE_CHECKING:
    from .slide_widget import SlideWidget


class TissuePanel(QWidget):
    def __init__(self, owner: SlideWidget) -> None:
        super().__init__()
        self._owner = owner
        self.sensitivity = slider(0, 100, round(100 * DEFAULT_SENSITIVITY))
        self.sensitivity.setTracking(False)
        self.exclude_ink = QCheckBox("Leave out pen marks")
        self.exclude_ink.setChecked(True)
        show = owner.action(self._show, mpp=False)
        self.show_button = button("Show tissue", show)
        self.sensitivity.valueChanged.connect(lambda: show())
        self.exclude_ink.toggled.connect(lambda: show())
        self.setLayout(
            column(
                self.show_button,
                row("Dark only", self.sensitivity, "Pale too"),
                self.exclude_ink,
                Text(
                    "Only the blue area is searched. Paint or erase on the Tissue layer "
                    "to change it."
                ),
            )
        )

    def _finder(self, session: Session) -> Callable[[], TissueMask]:
        return partial(
            find_tissue,
            session.slide,
            sensitivity=self.sensitivity.value() / 100,
            exclude_ink=self.exclude_ink.isChecked(),
        )

    def mask_source(self, session: Session) -> Callable[[], TissueMask]:
        """A function, for a worker thread, that gives the mask to use."""
        painted = session.painted_tissue()
        return (lambda: painted) if painted else self._finder(session)

    def _show(self, session: Session) -> None:
        find = self._finder(session)
        self._owner.run(session, "Finding tissue…", lambda _: find(), session.show_tissue)
