"""Everything that a person has said about a slide: marks, checked fields and class names."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ..core.geometry import covers
from ..core.grid import Bounds, Key, bounds_of, grid_keys, group_by_square
from .marks import NO_POINTS, Edit, Kind, Points, join, places, within

_BUCKET = 1024.0


class Corrections:
    """Marks are held in buckets, so that an edit costs the same however many there are."""

    def __init__(self) -> None:
        #: A point's label is its index here. Names are only ever appended.
        self.classes: list[str] = []
        self.fields: list[BaseGeometry] = []
        self._field_bounds = np.empty((0, 4))
        self._buckets: dict[Key, Points] = {}

    def apply(self, edit: Edit) -> None:
        for key, group in group_by_square(edit.removed["x"], edit.removed["y"], _BUCKET):
            marks = self._buckets[key]
            self._buckets[key] = marks[~np.isin(places(marks), places(edit.removed[group]))]
        for key, group in group_by_square(edit.added["x"], edit.added["y"], _BUCKET):
            self._buckets[key] = join([self._buckets.get(key, NO_POINTS), edit.added[group]])
        if edit.unchecked or edit.checked:
            self.fields = [f for f in self.fields if f not in edit.unchecked] + list(edit.checked)
            self._field_bounds = shapely.bounds(self.fields).reshape(-1, 4)

    def marks(self, bounds: Bounds | None = None) -> Points:
        if bounds is None:
            return join(list(self._buckets.values()))
        parts = [self._buckets[key] for key in grid_keys(bounds, _BUCKET) if key in self._buckets]
        return within(join(parts), bounds) if parts else NO_POINTS

    @property
    def has_marks(self) -> bool:
        return any(len(marks) for marks in self._buckets.values())

    def count_kinds(self) -> NDArray[np.intp]:
        """How many marks there are of each ``Kind``."""
        counts = np.zeros(len(Kind), np.intp)
        for marks in self._buckets.values():
            counts += np.bincount(marks["kind"], minlength=len(Kind))
        return counts

    def fields_near(self, bounds: Sequence[float]) -> list[BaseGeometry]:
        near = (self._field_bounds[:, :2] <= bounds[2:]) & (self._field_bounds[:, 2:] >= bounds[:2])
        return [self.fields[index] for index in np.flatnonzero(near.all(axis=1))]

    def is_checked(self, points: Points) -> NDArray[np.bool_]:
        checked = np.zeros(len(points), bool)
        if len(points) and self.fields:
            x, y = points["x"], points["y"]
            for field in self.fields_near(bounds_of(x, y, 0)):
                checked |= covers(field, x, y)
        return checked

    def copy(self) -> Corrections:
        """A snapshot for another thread. Buckets and lists are replaced, never changed in place."""
        other = Corrections()
        other.classes, other._buckets = list(self.classes), dict(self._buckets)
        other.fields, other._field_bounds = self.fields, self._field_bounds
        return other
