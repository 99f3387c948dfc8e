"""The records that corrections are made of."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from shapely.geometry.base import BaseGeometry

from ..core.classes import NO_CLASS


class Kind(IntEnum):
    """What a point is. The numbers are stored in saved work."""

    #: A model's candidate, which any new run or threshold may replace. Never stored as a mark.
    DETECTED = 0
    #: A person added it or moved it here.
    PLACED = 1
    #: A model placed it and a person chose its class.
    CLASSIFIED = 2
    #: A model placed it, in a field that a person then checked.
    CONFIRMED = 3
    #: A model placed it beside a correction, which would otherwise hide it. It teaches nothing.
    KEPT = 4
    #: A person removed a point from here.
    DELETED = 5


POINT = np.dtype([("x", "f8"), ("y", "f8"), ("score", "f4"), ("kind", "u1"), ("label", "i2")])
Points = NDArray[np.void]
NO_POINTS: Points = np.empty(0, POINT)


def make_points(
    xy: ArrayLike, kind: ArrayLike, score: ArrayLike = np.nan, label: ArrayLike = NO_CLASS
) -> Points:
    positions = np.reshape(xy, (-1, 2))
    points = np.empty(len(positions), POINT)
    points["x"], points["y"] = positions.T
    points["kind"], points["score"], points["label"] = kind, score, label
    return points


def altered(points: Points, **fields: Any) -> Points:
    points = points.copy()
    for name, value in fields.items():
        points[name] = value
    return points


def join(parts: list[Points]) -> Points:
    # As bytes, because NumPy compares the fields of every part otherwise.
    return np.concatenate([part.view(np.uint8) for part in [NO_POINTS, *parts]]).view(POINT)


def positions(points: Points) -> NDArray[np.float64]:
    return np.column_stack([points["x"], points["y"]])


def places(points: Points) -> NDArray[np.complex128]:
    """One comparable number for each position. No two marks share a place."""
    return np.asarray(points["x"] + 1j * points["y"])


def classed_by_person(points: Points) -> NDArray[np.bool_]:
    """Tell which points have a class that a person gave or confirmed. Only those teach it."""
    return np.isin(points["kind"], [Kind.PLACED, Kind.CLASSIFIED])


def within(points: Points, bounds: tuple[float, float, float, float]) -> Points:
    left, top, right, bottom = bounds
    x, y = points["x"], points["y"]
    return points[(x >= left) & (x < right) & (y >= top) & (y < bottom)]


class Edit(NamedTuple):
    """One undoable step, saved in one transaction."""

    removed: Points = NO_POINTS
    added: Points = NO_POINTS
    unchecked: tuple[BaseGeometry, ...] = ()
    checked: tuple[BaseGeometry, ...] = ()

    def inverse(self) -> Edit:
        return Edit(self.added, self.removed, self.checked, self.unchecked)
