"""The pixels of a figure: the slide, and what is painted on it."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.errors import HistonucleiError
from ...core.geometry import from_grid, grid_index, to_grid
from ...core.maps import SlideMap
from ...core.progress import Progress
from ...slides.slide import Slide
from ...slides.source import UNREADABLE
from .options import Frame

_BAND_ROWS = 256
_MAP_OPACITY = 0.6

Image = NDArray[np.uint8]


def read_picture(slide: Slide, frame: Frame, progress: Progress | None = None) -> Image:
    """Read the (height, width, 3) RGB of a frame. Damage is refused, as it would pass for glass."""
    x, y = frame.first_pixel
    rgb = np.empty((frame.height, frame.width, 3), np.uint8)
    for top in range(0, frame.height, _BAND_ROWS):
        band = rgb[top : top + _BAND_ROWS]
        band[:], gaps = slide.read(x, y + top, frame.width, len(band), scale=frame.scale)
        if gaps is not None and (gaps == UNREADABLE).any():
            raise HistonucleiError(
                f"Part of {slide.name} is damaged or out of reach. Choose another part of it."
            )
        if progress:
            progress(top + len(band), frame.height)
    return rgb


def paint_map(rgb: Image, frame: Frame, grid: SlideMap, codes: Image, palette: Image) -> Image:
    """Tint the picture in place, and return the code at each of its pixels.

    ``codes`` lies on the map's ``grid``. 0 leaves a square clear, and 1 is the palette's first row.
    """
    shown = np.pad(codes, 1)  # so that all beyond the map is clear
    for axis, count in enumerate((frame.height, frame.width)):
        centres = from_grid(frame.first_pixel[1 - axis] + np.arange(count), frame.scale)
        squares = grid_index(centres, grid.step) - grid.first[1 - axis] + 1
        shown = shown.take(squares, axis=axis, mode="clip")
    tint = np.vstack([palette[:1], palette]).take(shown, axis=0)
    # Over pink and purple, the tint would no longer be the colour that the legend shows.
    grey = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    tinted = cv2.addWeighted(grey, 1 - _MAP_OPACITY, tint, _MAP_OPACITY, 0)
    cv2.copyTo(tinted, shown, rgb)
    return shown


def paint_dots(
    rgb: Image, frame: Frame, xy: NDArray[np.float64], colours: Image, diameter: float
) -> None:
    """Paint a dot of ``diameter`` pixels at each position, in place."""
    columns, rows = (to_grid(xy, frame.scale) - frame.first_pixel).round().astype(np.intp).T
    reach = int(diameter / 2)
    for down, right in np.argwhere(np.ones((2 * reach + 1,) * 2)) - reach:
        if np.hypot(down, right) <= diameter / 2:
            at_row = (rows + down).clip(0, frame.height - 1)
            rgb[at_row, (columns + right).clip(0, frame.width - 1)] = colours
