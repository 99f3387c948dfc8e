"""Everything that a person has said about a slide's nuclei: marks, checked fields and classes."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ..core.geometry import covers
from ..core.grid import Bounds, Key, bounds_of, grid_keys, group_by_square
from ..core.nuclei import Nuclei
from .class_list import ClassList
from .history import Edit
from .marks import NO_MARKS, Kind, is_among, join_marks

_BUCKET = 1024.0


class Corrections:
    """Marks are held in buckets, so that an edit costs the same however many there are."""

    def __init__(self) -> None:
        self.class_list = ClassList()
        self.fields: list[BaseGeometry] = []
        self._field_bounds = np.empty((0, 4))
        self._buckets: dict[Key, Nuclei] = {}

    @property
    def classes(self) -> tuple[str, ...]:
        """The names that a point's label is an index into."""
        return self.class_list.names

    def apply(self, edit: Edit) -> None:
        for key, group in group_by_square(edit.removed["x"], edit.removed["y"], _BUCKET):
            marks = self._buckets[key]
            self._buckets[key] = marks[~is_among(marks, edit.removed[group])]
        for key, group in group_by_square(edit.added["x"], edit.added["y"], _BUCKET):
            self._buckets[key] = Nuclei.join([self._buckets.get(key, NO_MARKS), edit.added[group]])
        if edit.unchecked or edit.checked:
            self.fields = [f for f in self.fields if f not in edit.unchecked] + list(edit.checked)
            self._field_bounds = shapely.bounds(self.fields).reshape(-1, 4)
        if edit.classes:
            self.class_list = edit.classes[1]

    def marks(self, bounds: Bounds | None = None) -> Nuclei:
        if bounds is None:
            return join_marks(list(self._buckets.values()))
        parts = [self._buckets[key] for key in grid_keys(bounds, _BUCKET) if key in self._buckets]
        return Nuclei.join(parts).within(bounds) if parts else NO_MARKS

    @property
    def has_marks(self) -> bool:
        return any(len(marks) for marks in self._buckets.values())

    def count_kinds(self) -> NDArray[np.intp]:
        """Count the marks of each ``Kind``."""
        counts = np.zeros(len(Kind), np.intp)
        for marks in self._buckets.values():
            counts += np.bincount(marks["kind"], minlength=len(Kind))
        return counts

    def fields_near(self, bounds: Sequence[float]) -> list[BaseGeometry]:
        near = (self._field_bounds[:, :2] <= bounds[2:]) & (self._field_bounds[:, 2:] >= bounds[:2])
        return [self.fields[index] for index in np.flatnonzero(near.all(axis=1))]

    def is_checked(self, points: Nuclei) -> NDArray[np.bool_]:
        checked = np.zeros(len(points), bool)
        if len(points) and self.fields:
            x, y = points["x"], points["y"]
            for field in self.fields_near(bounds_of(x, y, 0)):
                checked |= covers(field, x, y)
        return checked

    def copy(self) -> Corrections:
        """Make a snapshot. Buckets and lists are replaced and never changed, so it is cheap."""
        other = copy.copy(self)
        other._buckets = dict(self._buckets)
        return other

    def without(self, excluded: BaseGeometry) -> Corrections:
        """Make a snapshot that says nothing of an excluded area, for training."""
        other = self.copy()
        if not excluded.is_empty:
            marks = self.marks()
            cut = [field for field in self.fields if field.intersects(excluded)]
            rest = tuple(part for part in (field - excluded for field in cut) if part.area > 1)
            inside = marks[covers(excluded, marks["x"], marks["y"])] if len(marks) else marks
            other.apply(Edit(removed=inside, unchecked=tuple(cut), checked=rest))
        return other
