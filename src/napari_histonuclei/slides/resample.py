"""Read at any resolution, so that a pixel's value never depends on the window around it."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.geometry import from_grid, grid_index
from .source import UNREADABLE, Level, Pixels, Source

#: A level may be this much coarser than what is asked for: 0.26 µm halved still serves 0.5 µm.
_TOLERANCE = 1.1
#: Stored pixels held at once while reducing.
_BAND_PIXELS = 8_000_000


def choose_level(levels: tuple[Level, ...], scale: float) -> int:
    """Of the levels that are fine enough, the one with least to decode and then to resample."""
    usable = [i for i, level in enumerate(levels) if level.downsample[0] <= scale * _TOLERANCE]
    stored = [level.downsample[0] / level.shrink for level in levels]
    return max(usable, key=lambda i: (stored[i], levels[i].shrink), default=0)


def read_scaled(
    source: Source, level: int, x: int, y: int, width: int, height: int, scale: float
) -> Pixels:
    """Read a rectangle of the grid whose pixels are ``scale`` level-0 pixels wide."""
    ratio_x, ratio_y = (scale / downsample for downsample in source.levels[level].downsample)
    box = max(1, math.floor(ratio_x * _TOLERANCE))
    if ratio_x == ratio_y == box:
        return _read_reduced(source, level, x, y, width, height, box)

    left, columns = _sample_positions(x, width, ratio_x / box)
    top, rows = _sample_positions(y, height, ratio_y / box)
    rgb, gaps = _read_reduced(
        source, level, left, top, int(columns[-1]) + 2, int(rows[-1]) + 2, box
    )
    grid = np.meshgrid(columns, rows)
    resampled = np.asarray(cv2.remap(rgb, grid[0], grid[1], cv2.INTER_LINEAR), np.uint8)
    if gaps is None:
        return Pixels(resampled)
    nearest = np.ix_(grid_index(rows, 1), grid_index(columns, 1))
    # Beside a gap, take the nearest pixel rather than blend with one that does not exist.
    near_gap = cv2.dilate(gaps, np.ones((3, 3), np.uint8))[nearest] > 0
    resampled[near_gap] = rgb[nearest][near_gap]
    return Pixels(resampled, gaps[nearest])


def _sample_positions(start: int, count: int, ratio: float) -> tuple[int, NDArray[np.float32]]:
    """The first source pixel needed, and where each sample falls relative to it."""
    # Thirty-seconds of a pixel are exact in float32, wherever the window starts.
    positions = np.rint(from_grid(np.arange(start, start + count), ratio) * 32) / 32
    first = math.floor(positions[0]) - 1
    return first, (positions - first).astype(np.float32)


def _read_reduced(
    source: Source, level: int, x: int, y: int, width: int, height: int, box: int
) -> Pixels:
    """Average ``box`` × ``box`` blocks, a band at a time so that memory stays bounded."""
    if box == 1:
        return source.window(level, x, y, width, height)
    rgb = np.empty((height, width, 3), np.uint8)
    gaps = np.zeros((height, width), np.uint8)
    band = max(1, _BAND_PIXELS // (width * box * box))
    for top in range(0, height, band):
        rows = min(band, height - top)
        part = source.window(level, x * box, (y + top) * box, width * box, rows * box)
        rgb[top : top + rows] = cv2.resize(part.rgb, (width, rows), interpolation=cv2.INTER_AREA)
        if part.gaps is None:
            continue
        blocks = part.gaps.reshape(rows, box, width, box)
        worst = blocks.max(axis=1).max(axis=2)
        # A block that is partly scanned takes the mean of that part alone.
        at_y, at_x = np.nonzero((worst > 0) & (blocks.min(axis=1).min(axis=2) == 0))
        read = (blocks[at_y, :, at_x] == 0)[..., None]
        values = part.rgb.reshape(rows, box, width, box, 3)[at_y, :, at_x]
        rgb[top + at_y, at_x] = np.rint(values.sum((1, 2), where=read) / read.sum((1, 2)))
        worst[at_y, at_x] *= worst[at_y, at_x] == UNREADABLE
        gaps[top : top + rows] = worst
    return Pixels(rgb, gaps if gaps.any() else None)
