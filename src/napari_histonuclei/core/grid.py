"""Grids of squares that start at the slide's corner, for finding things by place."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .geometry import from_corner_coordinates, grid_index

#: Left, top, right and bottom in level-0 pixels.
Bounds = tuple[float, float, float, float]
#: The column and row of a square.
Key = tuple[int, int]


def grid_keys(bounds: Bounds, side: float) -> Iterator[Key]:
    """List the squares that ``bounds`` touches."""
    left, top, right, bottom = grid_index(bounds, side).tolist()
    return itertools.product(range(left, right + 1), range(top, bottom + 1))


def grid_bounds(key: Key, side: float) -> Bounds:
    """Give the edges of one square."""
    column, row = key
    corners = np.array([column, row, column + 1, row + 1]) * side
    left, top, right, bottom = from_corner_coordinates(corners).tolist()
    return left, top, right, bottom


def grown(bounds: Bounds, margin: float) -> Bounds:
    """Move every edge outwards by ``margin``."""
    return bounds[0] - margin, bounds[1] - margin, bounds[2] + margin, bounds[3] + margin


def group_by_square(
    x: NDArray[np.float64], y: NDArray[np.float64], side: float
) -> Iterator[tuple[Key, NDArray[np.intp]]]:
    """Group positions by square: each square's key, and the indices of what it holds."""
    if not len(x):
        return
    columns, rows = grid_index(x, side), grid_index(y, side)
    squares = columns * (np.ptp(rows) + 1) + rows
    order = np.argsort(squares, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(squares[order])) + 1):
        yield (int(columns[group[0]]), int(rows[group[0]])), group


def bounds_of(x: NDArray[np.float64], y: NDArray[np.float64], margin: float) -> Bounds:
    """Give the box around some positions, with a margin."""
    return grown((x.min(), y.min(), x.max(), y.max()), margin)
