"""The table of nuclei, which owns the truth: a model's detections under a person's corrections."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from ..analyses.detection.result import Detections, Summary, nucleus_table
from ..core.classes import NO_CLASS, find_class
from ..core.geometry import covers
from ..core.grid import Bounds, Key, bounds_of, grid_bounds, grid_keys, group_by_square, grown
from ..core.nuclei import who
from ..models.detection.detector import LOWEST_SCORE, Candidates
from .corrections import Corrections
from .marks import Edit, Kind, Points, join, make_points, places, positions, within

#: A candidate this close to a mark is the same nucleus, so the mark stands in its place.
SAME_NUCLEUS_UM = 4.0
#: The same for a kept point, and less than the distance between any two candidates.
_SAME_CANDIDATE_UM = 1.8
_CELL_UM = 512.0
#: Bins of the density map along one side of a cell.
_BINS = 16


def nearer_than(points: Points, others: Points, radius: float) -> NDArray[np.bool_]:
    """Which of ``points`` have one of ``others`` within ``radius``."""
    if not len(points) or not len(others):
        return np.zeros(len(points), bool)
    tree = KDTree(positions(others), balanced_tree=False, compact_nodes=False)
    return np.isfinite(tree.query(positions(points), distance_upper_bound=radius)[0])


class _Tally(NamedTuple):
    threshold: float
    total: int
    per_bin: NDArray[np.intp]


@dataclass
class _Cell:
    points: Points  # marks, and candidates of any score that no correction hides
    rank: NDArray[np.float32]  # the score, or infinity for a mark
    bins: NDArray[np.uint8]
    beyond: int  # marks outside the tissue that was searched
    _tally: _Tally | None = None

    def tally(self, threshold: float) -> _Tally:
        if self._tally is None or self._tally.threshold != threshold:
            bins = self.bins.compress(self.rank >= threshold)
            per_bin = np.bincount(bins, minlength=_BINS**2).reshape(_BINS, _BINS)
            self._tally = _Tally(threshold, len(bins), per_bin)
        return self._tally


class NucleusTable:
    """Merged cell by cell, so that an edit or a finished tile redoes only its own neighbourhood.

    Only one thread may change it. Others may read it meanwhile.
    """

    def __init__(self, width: int, height: int, mpp: float, corrections: Corrections) -> None:
        self.mpp = mpp
        self.corrections = corrections
        self.detections: Detections | None = None
        self.threshold = LOWEST_SCORE
        self.extent: Bounds = (-0.5, -0.5, width - 0.5, height - 0.5)
        self.reach = SAME_NUCLEUS_UM / mpp
        self._side = _CELL_UM / mpp
        self._cells: dict[Key, _Cell] = {}
        self.refresh_around(Edit(added=corrections.marks()))

    def show(self, detections: Detections | None, threshold: float) -> None:
        """Put another run's detections under the corrections."""
        stale = set(self._cells)
        self.detections, self.threshold = detections, threshold
        if detections:
            side = detections.tile_size * detections.scale
            for key in detections.cells:
                stale.update(self._keys(grown(grid_bounds(key, side), -1e-3)))
        self._rebuild(stale)

    def refresh(self, bounds: Bounds) -> None:
        """Take in the detections that changed within ``bounds``."""
        self._rebuild(self._keys(grown(bounds, -1e-3)))

    def refresh_around(self, edit: Edit) -> None:
        """Take in an edit that was applied to the corrections."""
        marks = join([edit.removed, edit.added])
        areas = [field.bounds for field in (*edit.checked, *edit.unchecked)]
        for _, group in group_by_square(marks["x"], marks["y"], self._side):
            areas.append(bounds_of(marks["x"][group], marks["y"][group], 0))
        self._rebuild({key for area in areas for key in self._keys(grown(area, self.reach))})

    def _keys(self, bounds: Bounds) -> Iterable[Key]:
        left, top = np.maximum(bounds[:2], self.extent[:2])
        right, bottom = np.minimum(bounds[2:], np.subtract(self.extent[2:], 1e-3))
        return grid_keys((left, top, right, bottom), self._side)

    def _rebuild(self, keys: Iterable[Key]) -> None:
        for key in keys:
            bounds = grid_bounds(key, self._side)
            marks = self.corrections.marks(grown(bounds, self.reach))
            kept = marks["kind"] == Kind.KEPT
            found = self._candidates(bounds)
            hidden = (
                self.corrections.is_checked(found)
                | nearer_than(found, marks[~kept], self.reach)
                | nearer_than(found, marks[kept], _SAME_CANDIDATE_UM / self.mpp)
            )
            standing = within(marks[marks["kind"] != Kind.DELETED], bounds)
            points = join([found[~hidden] if hidden.any() else found, standing])
            rank = np.where(points["kind"] == Kind.DETECTED, points["score"], np.inf)
            column, row = (
                ((points[axis] - start) * (_BINS / self._side)).astype(np.uint8).clip(0, _BINS - 1)
                for axis, start in zip("xy", bounds, strict=False)
            )
            beyond = int((~self.searched(positions(standing))).sum()) if len(standing) else 0
            self._cells[key] = _Cell(points, rank, row * _BINS + column, beyond)

    def _candidates(self, bounds: Bounds) -> Points:
        if self.detections is None:
            return make_points([], Kind.DETECTED)
        xy, score, label = self.detections.select(0, bounds)
        names = self.corrections.classes
        ours = np.array(
            [*(find_class(names, name) for name in self.detections.card.classes), NO_CLASS]
        )
        return make_points(xy, Kind.DETECTED, score, ours[label])

    def _cells_in(self, bounds: Bounds | None) -> list[_Cell]:
        if bounds is None:
            return list(self._cells.values())
        return [self._cells[key] for key in self._keys(bounds) if key in self._cells]

    def select(self, bounds: Bounds | None = None) -> Points:
        """The nuclei that count now, within ``bounds`` if given."""
        threshold = self.threshold
        points = join([cell.points[cell.rank >= threshold] for cell in self._cells_in(bounds)])
        return points if bounds is None else within(points, bounds)

    def near(self, points: Points, radius: float) -> Points:
        """The nuclei within ``radius`` of any of ``points``."""
        parts = []
        for _, group in group_by_square(points["x"], points["y"], self._side):
            around = self.select(bounds_of(points["x"][group], points["y"][group], radius))
            parts.append(around[nearer_than(around, points[group], radius)])
        found = join(parts)
        return found[np.unique(places(found), return_index=True)[1]]

    def count(self, bounds: Bounds | None = None) -> int:
        """The number of nuclei in the cells that ``bounds`` touches."""
        return sum(cell.tally(self.threshold).total for cell in self._cells_in(bounds))

    def density(self) -> tuple[NDArray[np.float32], float]:
        """Nuclei per mm² on a coarse grid, and that grid's step in level-0 pixels."""
        step = self._side / _BINS
        columns, rows = (int(np.ceil((edge + 0.5) / step)) for edge in self.extent[2:])
        grid = np.zeros((rows + _BINS, columns + _BINS), np.float32)
        for (column, row), cell in self._cells.items():
            block = np.s_[row * _BINS : (row + 1) * _BINS, column * _BINS : (column + 1) * _BINS]
            grid[block] = cell.tally(self.threshold).per_bin
        return grid[:rows, :columns] / (step * self.mpp / 1000) ** 2, step

    def summary(self) -> Summary:
        areas = self.detections.areas_mm2() if self.detections else (0.0, 0.0)
        return Summary(self.count(), *areas, sum(cell.beyond for cell in self._cells_in(None)))

    def searched(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        return self.detections.searched(xy) if self.detections else np.zeros(len(xy), bool)

    def in_region(self, region: BaseGeometry) -> Points:
        points = self.select(grown(region.bounds, 1))
        return points[covers(region, points["x"], points["y"])]

    def to_frame(self) -> pd.DataFrame:
        """One row for each nucleus. ``source`` says whether a model or a person placed it."""
        points = self.select()
        classes = tuple(self.corrections.classes) if (points["label"] != NO_CLASS).any() else ()
        columns = {"source": who(points["kind"] == Kind.PLACED)}
        if classes:
            columns["class_source"] = who(np.isin(points["kind"], [Kind.PLACED, Kind.CLASSIFIED]))
        nuclei = Candidates(positions(points), points["score"], points["label"])
        return nucleus_table(nuclei, classes, self.mpp, **columns)
