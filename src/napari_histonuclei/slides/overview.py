"""The whole slide at low power."""

from __future__ import annotations

import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from .glass import white_point
from .morphology import fill
from .resample import choose_level, read_scaled
from .source import UNREADABLE, Source

_BAND_ROWS = 128


class Overview(NamedTuple):
    """The whole slide at low power, from which everything per slide is estimated."""

    rgb: NDArray[np.uint8]
    gaps: NDArray[np.uint8]
    scale: int  # level-0 pixels per pixel
    white: tuple[int, int, int]

    def window(self, x: int, y: int, width: int, height: int, scale: int) -> NDArray[np.uint8]:
        """A rectangle at this or a coarser power of two, without reading the file again."""
        box = scale // self.scale
        part = self.rgb[y * box : (y + height) * box, x * box : (x + width) * box]
        return np.asarray(cv2.resize(part, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def read_overview(source: Source, scale: int) -> Overview:
    """Read the whole slide in pixels that are ``scale`` level-0 pixels wide."""
    full_width, full_height = source.levels[0][:2]
    height, width = math.ceil(full_height / scale), math.ceil(full_width / scale)
    rgb = np.empty((height, width, 3), np.uint8)
    gaps = np.full((height, width), UNREADABLE, np.uint8)
    first = choose_level(source.levels, scale)
    finest_needed = source.levels[first].downsample
    stored = source.stored_levels
    # Where one level is damaged, a finer one may not be.
    finer = [i for i in reversed(range(len(stored))) if stored[i].downsample < finest_needed]

    def read_band(top: int) -> None:
        for level in (first, *finer):
            missing = gaps[top : top + _BAND_ROWS] == UNREADABLE
            if not len(columns := np.flatnonzero(missing.any(axis=0))):
                return
            left, right = columns[0], columns[-1] + 1
            part = read_scaled(source, level, left, top, right - left, len(missing), scale)
            window, wanted = np.s_[top : top + _BAND_ROWS, left:right], missing[:, left:right]
            np.copyto(rgb[window], part.rgb, where=wanted.all() or wanted[..., None])
            np.copyto(gaps[window], 0 if part.gaps is None else part.gaps, where=wanted)

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        list(pool.map(read_band, range(0, height, _BAND_ROWS)))
    # A last row or column that the slide only partly covers may be missing from a level.
    if full_height % scale and height > 1:
        rgb[-1], gaps[-1] = rgb[-2], gaps[-2]
    if full_width % scale and width > 1:
        rgb[:, -1], gaps[:, -1] = rgb[:, -2], gaps[:, -2]
    white = white_point(rgb, gaps == 0)
    fill(rgb, gaps > 0, white)
    return Overview(rgb, gaps, scale, white)
