"""Small pictures of the tiles that speak most for a class. A click goes there."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from qtpy.QtCore import QSize
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QWidget

from ...analyses.subtype.tiles import read_tile
from ...core.grid import Bounds, grown
from ..controls.basic import Text, as_pixmap, button, column, row
from ..session import Session

_COUNT, _SIDE = 4, 64
#: A tile is shown with this share of its width around it.
_CONTEXT = 0.25


class TopTiles(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._caption = Text()
        self.buttons = [button("", partial(self._go, place)) for place in range(_COUNT)]
        for one in self.buttons:
            one.setIconSize(QSize(_SIDE, _SIDE))
            one.setStyleSheet("padding: 2px")
        self._boxes: list[Bounds] = []
        self.setLayout(column(self._caption, row(*self.buttons)))
        self.hide()

    def show_tiles(self, tiles: pd.DataFrame, class_name: str) -> None:
        """Show the best of a result's ``tiles`` for a class."""
        shown = self._session.shown
        self.setVisible(shown is not None and f"p_{class_name}" in tiles)
        if shown is None or self.isHidden():
            return
        self._caption.say(f"Most like {class_name.replace('_', ' ')} (click to go there):")
        best = tiles.nlargest(_COUNT, f"p_{class_name}")[["left", "top", "right", "bottom"]]
        self._boxes = list(best.itertuples(index=False, name=None))
        for place, one in enumerate(self.buttons):
            one.setVisible(place < len(self._boxes))
        for one, box in zip(self.buttons, np.array(self._boxes), strict=False):
            rgb = read_tile(shown.slide, box, _SIDE, (box[2:] - box[:2]).max() / _SIDE)
            one.setIcon(QIcon() if rgb is None else QIcon(as_pixmap(rgb)))

    def _go(self, place: int) -> None:
        if shown := self._session.shown:
            box = self._boxes[place]
            shown.layers.look_at(grown(box, _CONTEXT * (box[2] - box[0])))
