"""Square grids that start at the slide's corner, for finding things by place."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

#: Left, top, right and bottom in level-0 pixels.
Bounds = tuple[float, float, float, float]
Key = tuple[int, int]


def grid_keys(bounds: Bounds, side: float) -> Iterator[Key]:
    """The cells that ``bounds`` touches."""
    left, top, right, bottom = (math.floor((edge + 0.5) / side) for edge in bounds)
    return itertools.product(range(left, right + 1), range(top, bottom + 1))


def grid_bounds(key: Key, side: float) -> Bounds:
    column, row = key
    return column * side - 0.5, row * side - 0.5, (column + 1) * side - 0.5, (row + 1) * side - 0.5


def grown(bounds: Bounds, margin: float) -> Bounds:
    return bounds[0] - margin, bounds[1] - margin, bounds[2] + margin, bounds[3] + margin


def by_cell(
    x: NDArray[np.float64], y: NDArray[np.float64], side: float
) -> Iterator[tuple[Key, NDArray[np.intp]]]:
    """Group positions by grid cell: each cell's key, and the indices of what it holds."""
    cells = np.floor((x + 0.5) / side) + 1j * np.floor((y + 0.5) / side)
    order = np.argsort(cells, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
        if len(group):
            yield (int(cells[group[0]].real), int(cells[group[0]].imag)), group


def bounds_of(x: NDArray[np.float64], y: NDArray[np.float64], margin: float) -> Bounds:
    return grown((x.min(), y.min(), x.max(), y.max()), margin)
