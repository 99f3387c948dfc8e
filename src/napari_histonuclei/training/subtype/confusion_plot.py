"""A confusion matrix as a picture."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_CELL, _TITLE, _LONGEST_NAME = 40, 24, 24
_BLUE = np.array([21, 76, 160])


def plot_confusion(confusion: NDArray[np.int64], names: Sequence[str]) -> Image.Image:
    """True classes run down and predicted ones across. Shading is each row's share."""
    font, names = ImageFont.load_default(14), [name[:_LONGEST_NAME] for name in names]
    margin = _TITLE + 12 + int(max(map(font.getlength, names)))
    side = _CELL * len(names)

    def labels(title: str, ordered: Sequence[str], on_left: bool) -> Image.Image:
        strip = Image.new("RGB", (margin, side), "white")
        for row, name in enumerate(ordered):
            at = (margin - 6 if on_left else 6, _CELL * (row + 0.5))
            ImageDraw.Draw(strip).text(at, name, "black", font, "rm" if on_left else "lm")
        heading = Image.new("RGB", (side, _TITLE), "white")
        ImageDraw.Draw(heading).text((side / 2, _TITLE / 2), title, "#666666", font, "mm")
        turned = heading.rotate(90 if on_left else -90, expand=True)
        strip.paste(turned, (0 if on_left else margin - _TITLE, 0))
        return strip

    picture = Image.new("RGB", (margin + side + 8,) * 2, "white")
    picture.paste(labels("True", names, True), (0, margin))
    picture.paste(labels("Predicted", names, False).rotate(90, expand=True), (margin, 0))
    draw = ImageDraw.Draw(picture)
    shares = confusion / confusion.sum(axis=1, keepdims=True).clip(min=1)
    for (row, column), share in np.ndenumerate(shares):
        x, y = margin + _CELL * column, margin + _CELL * row
        fill = tuple(np.rint(248 + share * (_BLUE - 248)).astype(int).tolist())
        draw.rectangle((x, y, x + _CELL, y + _CELL), fill, "white")
        if count := confusion[row, column]:
            ink = "white" if share > 0.5 else "black"
            draw.text((x + _CELL / 2, y + _CELL / 2), str(count), ink, font, "mm")
    return picture
