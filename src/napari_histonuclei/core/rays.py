"""Outlines held as the lengths of rays from each nucleus's point, in 32 bytes a nucleus."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RAYS = 32
#: A ray's length is stored as a byte that counts these µm.
RAY_UNIT_UM = 1 / 16
#: The column of a table of nuclei that holds the rays.
OUTLINE = "outline"

_ANGLES = 2 * np.pi * np.arange(RAYS) / RAYS
#: (RAYS, 2) unit vectors, from the x axis towards the y axis. They are rounded so that every
#: platform's sine gives the same.
DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).round(12)

#: (N, RAYS) lengths, in ``RAY_UNIT_UM``.
Rays = NDArray[np.uint8]


def outline_vertices(
    xy: NDArray[np.float64], rays: Rays, mpp: float | NDArray[np.float32], grown_um: float = 0
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give the (N, RAYS) x and y of the outlines around (N, 2) points, in pixels of ``mpp`` µm."""
    lengths = (rays * RAY_UNIT_UM + grown_um) / mpp
    return xy[:, :1] + lengths * DIRECTIONS[:, 0], xy[:, 1:] + lengths * DIRECTIONS[:, 1]


class Runs(NamedTuple):
    """The pixels whose centres lie in some outlines, as runs along rows, outline by outline."""

    #: The number of each run's outline.
    owners: NDArray[np.int64]
    #: Each run's first pixel, as an index into the flattened window, and its length.
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]

    def pixels(self) -> NDArray[np.int64]:
        """List every pixel of every run."""
        return _count_up(self.starts, self.lengths)


def _count_up(starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Join the ranges that have these starts and lengths."""
    ranges = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    ranges += np.arange(len(ranges))
    return ranges


def fill_outlines(
    x: NDArray[np.float64], y: NDArray[np.float64], window: tuple[int, int, int, int]
) -> Runs:
    """Find the pixels of a window (x, y, width, height) in each of (N, vertices) polygons."""
    left, top, width, height = window
    end_x, end_y = np.roll(x, -1, axis=1).ravel(), np.roll(y, -1, axis=1).ravel()
    next_row = np.ceil(y).clip(top, top + height).astype(np.int64)
    end_row = np.roll(next_row, -1, axis=1)
    crossed = np.abs(end_row - next_row).ravel()
    edges = np.repeat(np.arange(x.size), crossed)
    rows = _count_up(np.minimum(next_row, end_row).ravel(), crossed)
    start_x, start_y = x.take(edges), y.take(edges)
    slopes = (end_x.take(edges) - start_x) / (end_y.take(edges) - start_y)
    columns = np.ceil(start_x + (rows - start_y) * slopes).clip(left, left + width).astype(np.int64)

    # Along each row of each polygon, crossings enter and leave by turns.
    lines = edges // x.shape[1] * height + (rows - top)
    crossings = np.sort(lines * (width + 1) + (columns - left))
    entering, leaving = crossings[::2], crossings[1::2]
    lines, columns = np.divmod(entering, width + 1)
    owners, rows = np.divmod(lines, height)
    return Runs(owners, rows * width + columns, leaving - entering)
