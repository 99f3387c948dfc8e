"""Plots: optical densities with the stain vectors, the training loss, and bars for classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from ...stains.density import transmitted_light
from ...stains.macenko import stained_densities
from ...stains.vectors import Stains

_INK = QColor("#444444")
_MARGIN = 22


def stain_colour(stains: Stains, index: int, density: float = 1.0) -> QColor:
    return QColor(*transmitted_light(density * np.array(stains.vectors[index])).tolist())


class _Plot(QWidget):
    def __init__(self, height: int) -> None:
        super().__init__()
        self.setFixedHeight(height)
        self.hide()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(self.rect(), QColor("white"))
        painter.setPen(_INK)
        self.draw(painter, QRectF(self.rect()).adjusted(_MARGIN, 8, -8, -_MARGIN))
        painter.end()

    def draw(self, painter: QPainter, area: QRectF) -> None:
        raise NotImplementedError

    def caption(self, painter: QPainter, text: str) -> None:
        painter.setPen(_INK)
        painter.drawText(
            self.rect().adjusted(0, 0, 0, -3),
            Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignBottom,
            text,
        )


class DensityPlot(_Plot):
    """Tissue pixels in the plane of the two stains. Good vectors run along the cloud's edges."""

    def __init__(self) -> None:
        super().__init__(240)

    def plot(self, stains: Stains, pixels: NDArray[np.uint8]) -> None:
        density = stained_densities(pixels, stains.white)
        density = density[:: max(1, len(density) // 2500)]
        first, second = np.array(stains.vectors)
        plane = np.array(
            [axis / np.linalg.norm(axis) for axis in (first + second, first - second)]
        ).T
        self._stains, self._arrows = stains, np.array(stains.vectors) @ plane
        self._dots = density @ plane
        self._colours = [QColor(r, g, b, 170) for r, g, b in transmitted_light(density).tolist()]
        self._reach = float(np.percentile(self._dots[:, 0], 99.5)) if len(density) else 1.0
        self.show()
        self.update()

    def draw(self, painter: QPainter, area: QRectF) -> None:
        # The fan is narrow, so the vertical axis is stretched to fill the plot.
        tips = self._arrows * self._reach
        zoom = np.array([area.width() / self._reach, -0.38 * area.height() / tips[0, 1]])
        origin = QPointF(area.left(), area.center().y())
        painter.setPen(Qt.PenStyle.NoPen)
        for (x, y), colour in zip((self._dots * zoom).tolist(), self._colours, strict=True):
            painter.setBrush(colour)
            painter.drawEllipse(origin + QPointF(x, y), 1.4, 1.4)
        for index, (x, y) in enumerate((tips * zoom).tolist()):
            painter.setPen(QPen(stain_colour(self._stains, index), 2.5))
            painter.drawLine(origin, origin + QPointF(x, y))
            name = self._stains.names[index]
            offset = QPointF(-painter.fontMetrics().horizontalAdvance(name), 16 if index else -5)
            painter.drawText(origin + QPointF(x, y) + offset, name)
        self.caption(painter, f"Optical density, 0 to {self._reach:.1f}")


class Bar(NamedTuple):
    name: str
    colour: str
    share: float
    figure: str


class BarChart(_Plot):
    """A bar for each class, which is also the legend of its map."""

    _ROW = 20

    def __init__(self) -> None:
        super().__init__(0)
        self.bars: Sequence[Bar] = ()

    def plot(self, bars: Sequence[Bar], caption: str = "") -> None:
        self.bars, self._caption = bars, caption
        self.setFixedHeight(self._ROW * len(bars) + 8 + _MARGIN)
        self.setVisible(bool(bars))
        self.update()

    def draw(self, painter: QPainter, area: QRectF) -> None:
        metrics = painter.fontMetrics()
        names = min(135, max(metrics.horizontalAdvance(bar.name) for bar in self.bars)) + 8
        figures = max(metrics.horizontalAdvance(bar.figure) for bar in self.bars) + 6
        for line, bar in enumerate(self.bars):
            box = QRectF(area.left(), area.top() + line * self._ROW, area.width(), self._ROW - 4)
            track = box.adjusted(names, 0, -figures, 0)
            painter.fillRect(QRectF(6, box.top() + 2, 12, 12), QColor(bar.colour))
            painter.fillRect(track, QColor("#eeeeee"))
            painter.fillRect(
                track.adjusted(0, 0, (bar.share - 1) * track.width(), 0), QColor(bar.colour)
            )
            name = metrics.elidedText(bar.name, Qt.TextElideMode.ElideRight, names - 6)
            painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, name)
            painter.drawText(
                box, Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight, bar.figure
            )
        self.caption(painter, self._caption)


class LossPlot(_Plot):
    def __init__(self) -> None:
        super().__init__(110)
        self.losses: list[float] = []
        self._steps = 1

    def extend(self, losses: list[float], steps: int) -> None:
        self.losses += losses
        self._steps = steps
        self.show()
        self.update()

    def draw(self, painter: QPainter, area: QRectF) -> None:
        losses = np.array(self.losses)
        if len(losses) < 2:
            return
        window = np.ones(min(15, len(losses)))
        smooth = np.convolve(losses, window, "same") / np.convolve(
            np.ones(len(losses)), window, "same"
        )
        x = area.left() + area.width() * np.arange(len(losses)) / self._steps
        for values, pen in (
            (losses, QPen(QColor("#c5cae9"), 1)),
            (smooth, QPen(QColor("#303f9f"), 2)),
        ):
            y = area.bottom() - area.height() * (values - losses.min()) / (np.ptp(losses) + 1e-9)
            painter.setPen(pen)
            painter.drawPolyline(QPolygonF([QPointF(*point) for point in zip(x, y, strict=True)]))
        self.caption(painter, f"Training loss {smooth[-1]:.3f} (lower is better)")
