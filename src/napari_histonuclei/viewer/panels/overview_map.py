"""A thumbnail of the slide in the canvas's corner, which frames the view and moves it."""

from __future__ import annotations

import cv2
import numpy as np
import shapely
from qtpy.QtCore import QEvent, QObject, QPointF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QPolygonF
from qtpy.QtWidgets import QWidget

from ...core.geometry import from_grid, to_grid
from ..controls.basic import as_pixmap
from ..layers.placement import centre_on
from ..session import Session

_LONGEST_SIDE = 170
_MARGIN = 8
_VIEW_COLOUR = "#d50000"
#: A view smaller than this in the thumbnail gets crosshairs, so that it can be found.
_TINY_VIEW = 8


class OverviewMap(QWidget):
    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._session, self._canvas = session, canvas
        self._is_wanted = True
        self._thumbnail = QPixmap()
        #: Level-0 pixels to one of this widget's.
        self._scale = 1.0
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setToolTip("Click or drag to go there")
        canvas.installEventFilter(self)
        session.switched.connect(self._show_slide)
        self._show_slide()

    def set_wanted(self, is_wanted: bool) -> None:
        self._is_wanted = is_wanted
        self._show_slide()

    def _show_slide(self) -> None:
        shown = self._session.shown
        if shown is None or shown.slide.source.unsuitable or not self._is_wanted:
            self.hide()
            return
        slide = shown.slide
        self._scale = max(slide.width, slide.height) / _LONGEST_SIDE
        height, width = slide.shape_at(self._scale)
        self.setFixedSize(width, height)
        doubled = (2 * width, 2 * height)  # for screens of high density
        small = cv2.resize(slide.overview.rgb, doubled, interpolation=cv2.INTER_AREA)
        self._thumbnail = as_pixmap(np.asarray(small, np.uint8))
        self._move_to_corner()
        self.show()
        self.update()

    def _move_to_corner(self) -> None:
        self.move(self._canvas.width() - self.width() - _MARGIN, _MARGIN)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event is not None and event.type() == QEvent.Type.Resize:
            self._move_to_corner()
        return False

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if (shown := self._session.shown) is None:
            return
        corners = to_grid(shapely.get_coordinates(shown.layers.view()), self._scale) + 0.5
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawPixmap(self.rect(), self._thumbnail)
            painter.setPen(QColor("#606060"))
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
            if np.ptp(corners, axis=0).max() < _TINY_VIEW:
                x, y = corners[:-1].mean(axis=0).astype(int).tolist()
                painter.setPen(QColor(_VIEW_COLOUR))
                painter.drawLine(x, 0, x, self.height())
                painter.drawLine(0, y, self.width(), y)
            painter.setPen(QPen(QColor(_VIEW_COLOUR), 2))
            painter.drawPolygon(QPolygonF([QPointF(x, y) for x, y in corners]))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event is not None and (shown := self._session.shown):
            at = np.clip(
                [event.position().x(), event.position().y()], 0, [self.width(), self.height()]
            )
            centre_on(self._session.viewer, shown.image, from_grid(at - 0.5, self._scale))

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        self.mousePressEvent(event)  # Qt sends moves only while a button is down

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        """Keep the click from the canvas underneath, where it could place a point."""
