"""A confusion matrix as a picture."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

_INCHES_PER_CLASS, _MARGIN_INCHES = 0.42, 2.4
_LONGEST_NAME = 24


def plot_confusion(confusion: NDArray[np.int64], names: Sequence[str]) -> Image.Image:
    """Draw true classes down and predicted ones across. Shading is each row's share."""
    side = _MARGIN_INCHES + _INCHES_PER_CLASS * len(names)
    figure = Figure((side, side), dpi=100, layout="constrained")
    axes = figure.subplots()
    shares = confusion / confusion.sum(axis=1, keepdims=True).clip(min=1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(confusion):
        ink = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(confusion[row, column]), color=ink, ha="center", va="center")
    labels = [name[:_LONGEST_NAME] for name in names]
    # Users' names stay text: a dollar sign would otherwise start a formula.
    axes.set_xticks(range(len(names)), labels, rotation=90, parse_math=False)
    axes.set_yticks(range(len(names)), labels, parse_math=False)
    axes.set(xlabel="Predicted", ylabel="True")
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")  # type: ignore[no-untyped-call]
