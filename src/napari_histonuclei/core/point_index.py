"""Find which of millions of points lie in a shape, testing only those near its outline."""

from __future__ import annotations

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from .geometry import EDGE_NUDGE, from_corner_coordinates, grid_index

#: Few enough squares for their numbers to fit 16 bits, which NumPy sorts in linear time.
_MOST_ACROSS = 128
_POINTS_PER_SQUARE = 200
#: The boxes are this much larger than the squares, so that rounding cannot misplace a point.
_SLACK = 0.01


class PointIndex:
    """Level-0 positions, sorted by the square of a coarse grid that holds each."""

    def __init__(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> None:
        across = int(np.clip(np.sqrt(len(x) / _POINTS_PER_SQUARE), 1, _MOST_ACROSS))
        self._corner = np.array([x.min(initial=0), y.min(initial=0)])
        span = max(x.max(initial=0), y.max(initial=0)) - self._corner.min()
        self._side = (span + 2) / across
        columns = grid_index(x - self._corner[0], self._side)
        rows = grid_index(y - self._corner[1], self._side)
        square = (rows * across + columns).astype(np.uint16)
        self._order = np.argsort(square, kind="stable")
        self._x, self._y = x, y

        counts = np.bincount(square, minlength=across**2)
        filled = np.flatnonzero(counts)
        self._counts = counts[filled]
        self._starts = np.cumsum(self._counts) - self._counts
        corners = np.column_stack([filled % across, filled // across]) * self._side + self._corner
        low = from_corner_coordinates(corners)
        self._boxes = np.asarray(shapely.box(*(low - _SLACK).T, *(low + self._side + _SLACK).T))
        self._tree = shapely.STRtree(self._boxes)

    def _points_of(self, squares: NDArray[np.intp]) -> NDArray[np.intp]:
        """Give the indices of the points in some of the filled squares."""
        counts = self._counts[squares]
        shifts = self._starts[squares] - (np.cumsum(counts) - counts)
        return self._order[np.repeat(shifts, counts) + np.arange(counts.sum())]

    def inside(self, shape: BaseGeometry) -> NDArray[np.intp]:
        """Give the indices of the points that ``covers`` puts in a shape, in any order."""
        # A copy, since a prepared shape is not safe to share between threads.
        shape = shapely.from_wkb(shape.wkb)
        shapely.prepare(shape)
        touched = self._tree.query(shape, predicate="intersects")
        is_enclosed = shapely.contains_properly(shape, self._boxes[touched])
        doubtful = self._points_of(touched[~is_enclosed])
        x, y = self._x[doubtful] + EDGE_NUDGE[0], self._y[doubtful] + EDGE_NUDGE[1]
        confirmed = doubtful[shapely.contains_xy(shape, x, y)]
        return np.concatenate([self._points_of(touched[is_enclosed]), confirmed])
