"""Pictures and plots as wide as the dock, on matplotlib, which is imported when first needed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

from .basic import as_pixmap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDTH = 305
_DPI = 100
FONT_POINTS = 8
_BAR_HEIGHT = 20
_LONGEST_NAME = 20


def load_plotting() -> None:
    """Import matplotlib, in a worker, so that the first plot does not hold up the window."""
    import matplotlib.backends.backend_agg
    import matplotlib.figure  # noqa: F401


class Picture(QLabel):
    """It takes no room while there is nothing to show."""

    def __init__(self) -> None:
        super().__init__()
        self.hide()

    def show_image(self, rgb: NDArray[np.uint8] | None) -> None:
        if rgb is not None:
            sharpness = self.devicePixelRatioF()
            smooth = Qt.TransformationMode.SmoothTransformation
            pixmap = as_pixmap(rgb).scaledToWidth(round(_WIDTH * sharpness), smooth)
            pixmap.setDevicePixelRatio(sharpness)
            self.setPixmap(pixmap)
        self.setVisible(rgb is not None)

    @contextmanager
    def plotting(self, height: int, margins: tuple[int, int, int, int]) -> Iterator[Axes]:
        """Give axes, and show what is drawn on them. ``margins`` run clockwise from the left."""
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        figure = Figure((_WIDTH / _DPI, height / _DPI), _DPI * self.devicePixelRatioF())
        left, top, right, bottom = np.divide(margins, (_WIDTH, height) * 2).tolist()
        axes = figure.add_axes((left, bottom, 1 - left - right, 1 - top - bottom))
        axes.set(xticks=[], yticks=[], frame_on=False)
        yield axes
        canvas = FigureCanvasAgg(figure)
        canvas.draw()  # type: ignore[no-untyped-call]
        self.show_image(np.asarray(canvas.buffer_rgba())[..., :3])  # type: ignore[no-untyped-call]


class Bar(NamedTuple):
    name: str
    colour: str
    share: float
    figure: str


class BarChart(Picture):
    """A bar for each class, which is also the legend of its map."""

    def __init__(self) -> None:
        super().__init__()
        self.bars: Sequence[Bar] = ()
        self._caption = ""

    def plot(self, bars: Sequence[Bar], caption: str = "") -> None:
        if (list(bars), caption) == (list(self.bars), self._caption):
            return
        self.bars, self._caption = bars, caption
        if not bars:
            self.hide()
            return
        names = [bar.name.replace("_", " ") for bar in bars]
        names = [one if len(one) <= _LONGEST_NAME else f"{one[:_LONGEST_NAME]}…" for one in names]
        left = 26 + 6 * max(map(len, names))
        right = 10 + 7 * max(len(bar.figure) for bar in bars)
        lines, colours = range(len(bars)), [bar.colour for bar in bars]
        with self.plotting(_BAR_HEIGHT * len(bars) + 28, (left, 6, right, 22)) as axes:
            axes.barh(lines, 1, color="#eeeeee")
            axes.barh(lines, [bar.share for bar in bars], color=colours)
            axes.set(xlim=(0, 1), ylim=(len(bars) - 0.5, -0.5))
            pixel = 1 / (_WIDTH - left - right)
            keys = [(10 - left) * pixel] * len(bars)
            axes.scatter(keys, lines, 50, colours, marker="s", clip_on=False)
            for line, (name, bar) in enumerate(zip(names, bars, strict=True)):
                for x, text in (((20 - left) * pixel, name), (1 + 4 * pixel, bar.figure)):
                    axes.text(x, line, text, size=FONT_POINTS, va="center", parse_math=False)
            axes.figure.text(0.5, 0.03, caption, size=FONT_POINTS, ha="center", va="bottom")


class LossPlot(Picture):
    def plot(self, losses: Sequence[float]) -> None:
        if len(losses) < 2:
            self.hide()
            return
        window = np.ones(min(15, len(losses)))
        smooth = np.convolve(losses, window, "same") / np.convolve(
            np.ones(len(losses)), window, "same"
        )
        with self.plotting(110, (8, 6, 8, 22)) as axes:
            axes.plot(losses, color="#c5cae9", linewidth=1)
            axes.plot(smooth, color="#303f9f")
            axes.set_xlabel("Training loss, step by step (lower is better)", size=FONT_POINTS)
