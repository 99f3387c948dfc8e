"""Small pictures of the tiles that speak most for a class. A click goes there."""

from __future__ import annotations

from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray
from qtpy.QtCore import QSize
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QWidget

from ...analyses.subtype.result import SubtypeResults
from ...analyses.subtype.tiles import read_tile
from ..layers.placement import look_at
from ..session import Session
from .controls import Text, as_pixmap, button, column, row

_COUNT, _SIDE = 4, 64


class TellingTiles(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._caption = Text()
        self.buttons = [button("", partial(self._go, place)) for place in range(_COUNT)]
        for one in self.buttons:
            one.setIconSize(QSize(_SIDE, _SIDE))
            one.setStyleSheet("padding: 2px")
        self._shown: list[tuple[Session, tuple[float, ...]] | None] = [None] * _COUNT
        self.setLayout(column(self._caption, row(*self.buttons)))

    def show_cells(
        self, session: Session, results: SubtypeResults, region: str, label: int
    ) -> None:
        self._caption.say(f"Most like {results.model.card.classes[label]} (click to go there):")
        chosen = results.telling(region, label, _COUNT)
        for place, one in enumerate(self.buttons):
            one.setVisible(place < len(chosen))
        for place, index in enumerate(chosen):
            cell, one = results.cells[index], self.buttons[place]
            one.setToolTip(f"{results.probabilities[index, label]:.0%}")
            if self._shown[place] != (session, tuple(cell)):
                self._shown[place] = (session, tuple(cell))
                rgb = read_tile(session.slide, cell, _SIDE, (cell[2:] - cell[:2]).max() / _SIDE)
                one.setIcon(QIcon() if rgb is None else QIcon(as_pixmap(rgb)))
        self.show()

    def _go(self, place: int) -> None:
        if shown := self._shown[place]:
            self.visit(shown[0], np.array([shown[1]]), context=1.5)

    @staticmethod
    def visit(session: Session, cells: NDArray[np.float64], context: float) -> None:
        low, high = cells[:, :2].min(axis=0), cells[:, 2:].max(axis=0)
        side = context * float((high - low).max())
        look_at(session.viewer, session.image, shapely.box(*low, *high), side)
