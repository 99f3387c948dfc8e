"""Small pictures of the most extreme nuclei on the slide. A click goes there."""

from __future__ import annotations

from functools import partial

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from qtpy.QtCore import QSize
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QGridLayout, QToolButton, QWidget

from ...analyses.measurement.columns import AREA, ON_EDGE
from ...analyses.measurement.titles import measurement_titles
from ...core.geometry import to_grid
from ...core.grid import grown
from ...core.outline_column import table_vertices
from ...slides.slide import Slide
from ..controls.basic import Choice, as_pixmap, column, row
from ..session import Session
from .panel import Follower

_ROWS, _COLUMNS, _SIDE = 2, 4, 68
#: The width of a picture, which holds the largest outline, and of the view that a click gives.
_PICTURE_UM, _VIEW_UM = 32, 100
_LINE_RGB = (255, 235, 59)
#: By title: the measurement, and whether its highest values come first.
_ORDERS = {
    "The largest nuclei": (AREA, True),
    "The most irregular nuclei": ("circularity", False),
    "The longest nuclei": ("length_um", True),
}

Pictured = tuple[pd.DataFrame, list[NDArray[np.uint8]]]


class Gallery(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._nuclei: pd.DataFrame | None = None
        self._revision = 0
        self._places: list[list[float]] = []
        self.order = Choice(*_ORDERS)
        self.order.activated.connect(self._ask)
        self._title = self.order.currentText()
        self.follower = Follower(session, lambda _: self._read(), self._show)
        pictures = QWidget()
        grid = QGridLayout(pictures)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(3)
        self.buttons = [QToolButton() for _ in range(_ROWS * _COLUMNS)]
        for place, one in enumerate(self.buttons):
            one.setIconSize(QSize(_SIDE, _SIDE))
            one.setStyleSheet("QToolButton { padding: 0 }")
            one.clicked.connect(partial(self._go, place))
            grid.addWidget(one, *divmod(place, _COLUMNS))
        self.setLayout(column(row("Go to", self.order), pictures, self.follower))

    def show_nuclei(self, nuclei: pd.DataFrame | None) -> None:
        if nuclei is not self._nuclei:
            self._nuclei = nuclei
            self._ask()

    def _ask(self) -> None:
        self._title, self._revision = self.order.currentText(), self._revision + 1
        self._show(None)
        self.follower.follow(None if self._nuclei is None else self._revision)

    def _read(self) -> Pictured | None:
        """Pick the nuclei and read their pictures, in a worker."""
        nuclei, shown, (name, is_highest) = self._nuclei, self._session.shown, _ORDERS[self._title]
        if nuclei is None or shown is None:
            return None
        values = nuclei[name][~nuclei[ON_EDGE]]
        pick = values.nlargest if is_highest else values.nsmallest
        picked = nuclei.loc[pick(len(self.buttons)).index]
        outlines = np.stack(table_vertices(picked), axis=-1)
        return picked, [_picture(shown.slide, outline) for outline in outlines]

    def _show(self, pictured: Pictured | None) -> None:
        for one in self.buttons:
            one.setIcon(QIcon())
            one.setToolTip("")
            one.setEnabled(False)
        if pictured is None:
            return
        (picked, pictures), name = pictured, _ORDERS[self._title][0]
        self._places = picked[["x", "y"]].to_numpy().tolist()
        for one, rgb, value in zip(self.buttons, pictures, picked[name], strict=False):
            one.setIcon(QIcon(as_pixmap(rgb)))
            one.setToolTip(f"{measurement_titles(())[name]}: {value:.3g}")
            one.setEnabled(True)

    def _go(self, place: int, _: bool = False) -> None:
        if shown := self._session.shown:
            x, y = self._places[place]
            shown.layers.look_at(grown((x, y, x, y), _VIEW_UM / 2 / shown.slide.require_mpp()))
            shown.measured.turn(True)


def _picture(slide: Slide, outline: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Read the pixels around an outline of (corners, 2) x and y, and draw it on them."""
    scale = _PICTURE_UM / _SIDE / slide.require_mpp()
    corners = to_grid(outline, scale)
    left, top = np.rint(corners.mean(axis=0) - _SIDE / 2).astype(int).tolist()
    rgb = slide.read(left, top, _SIDE, _SIDE, scale=scale).rgb.copy()
    line = np.rint(corners - (left, top)).astype(np.int32)
    cv2.polylines(rgb, [line], isClosed=True, color=_LINE_RGB, lineType=cv2.LINE_AA)
    return rgb
