"""The nuclei that count: a model's detections under a person's corrections, less the excluded."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from ..analyses.detection.count import NucleusCount
from ..analyses.detection.detections import Detections
from ..analyses.summaries.searched import near_samples
from ..core.classes import NO_CLASS
from ..core.geometry import covers, pixel_box
from ..core.grid import Bounds, Key, bounds_of, grid_bounds, grid_keys, group_by_square, grown
from ..core.maps import SlideMap
from ..core.nuclei import Nuclei, who
from ..models.detection.detector import LOWEST_SCORE
from .corrections import Corrections
from .density import BIN_UM, SearchedBins, density_map
from .history import Edit
from .marks import NO_MARKS, Kind, classed_by_person, join_marks, with_kind

#: A candidate this close to a mark is the same nucleus, so the mark stands in its place.
SAME_NUCLEUS_UM = 4.0
#: The same for a kept point, and less than the distance between any two candidates.
_SAME_CANDIDATE_UM = 1.8
#: Bins of the density map along one side of a block. Their numbers fit a byte.
_BINS = 16


def nearer_than(points: Nuclei, others: Nuclei, radius: float) -> NDArray[np.bool_]:
    """Tell which of ``points`` have one of ``others`` within ``radius``."""
    if not len(points) or not len(others):
        return np.zeros(len(points), bool)
    tree = KDTree(others.xy, balanced_tree=False, compact_nodes=False)
    return np.isfinite(tree.query(points.xy, distance_upper_bound=radius)[0])


@dataclass(frozen=True)
class _Block:
    #: Marks, and candidates of any score that no correction hides.
    points: Nuclei
    #: The score, or infinity for a mark.
    rank: NDArray[np.float32]
    bins: NDArray[np.uint8]
    #: The number of marks outside the tissue that was searched.
    beyond: int
    _tallies: dict[object, tuple[int, NDArray[np.intp]]] = field(default_factory=dict)

    def tally(self, threshold: float, hidden: tuple[int, ...] = ()) -> tuple[int, NDArray[np.intp]]:
        """Count the nuclei in all and in each bin, leaving out those with ``hidden`` labels."""
        if (tally := self._tallies.get((threshold, hidden))) is None:
            counted = self.rank >= threshold
            if hidden:
                counted &= ~np.isin(self.points.label, hidden)
            bins = self.bins.compress(counted)
            tally = len(bins), np.bincount(bins, minlength=_BINS**2).reshape(_BINS, _BINS)
            if len(self._tallies) > 1:
                self._tallies.clear()
            self._tallies[threshold, hidden] = tally
        return tally


class CorrectedNuclei:
    """Merged block by block, so that an edit or a finished tile redoes only its neighbourhood."""

    def __init__(self, width: int, height: int, mpp: float, corrections: Corrections) -> None:
        self.size = (width, height)
        self.mpp = mpp
        self.corrections = corrections
        self.detections: Detections | None = None
        self.threshold = LOWEST_SCORE
        self.excluded: BaseGeometry = shapely.Polygon()
        self.extent: Bounds = pixel_box(0, 0, width, height).bounds
        self.reach = SAME_NUCLEUS_UM / mpp
        self._side = _BINS * BIN_UM / mpp
        self._blocks: dict[Key, _Block] = {}
        self._searched = SearchedBins()

    def copy(self, corrections: Corrections) -> CorrectedNuclei:
        """Make a snapshot, given one of the corrections."""
        other = copy.copy(self)
        other.corrections, other._blocks = corrections, dict(self._blocks)
        other.detections = self.detections and self.detections.copy()
        other._searched = self._searched.copy()
        return other

    def show(self, detections: Detections | None, threshold: float, excluded: BaseGeometry) -> None:
        """Merge everything afresh, with another run's detections under the corrections."""
        self.detections, self.threshold, self.excluded = detections, threshold, excluded
        self._blocks, self._searched = {}, SearchedBins()
        marks = self.corrections.marks()
        self.refresh_tiles(detections.blocks if detections else ())
        marked = {key for key, _ in group_by_square(marks["x"], marks["y"], self._side)}
        self._rebuild(marked - self._blocks.keys())

    def exclude(self, excluded: BaseGeometry) -> None:
        """Leave out another area, in place of the last."""
        changed = excluded.symmetric_difference(self.excluded)
        self.excluded = excluded
        for part in shapely.get_parts(changed):
            if part.area:
                self.refresh_tiles(self.detections.keys_in(part.bounds) if self.detections else ())
                self._rebuild(key for key in self._keys(part.bounds) if key in self._blocks)

    def refresh_tiles(self, keys: Collection[Key]) -> None:
        """Take in blocks of the detections that have changed."""
        if detections := self.detections:
            self._searched.update(detections, keys, self.excluded)
            areas = [grown(detections.bounds(key), -1e-3) for key in keys]
            self._rebuild({key for area in areas for key in self._keys(area)})

    def refresh_around(self, edit: Edit) -> None:
        """Take in an edit that was applied to the corrections."""
        marks = Nuclei.join([edit.removed, edit.added])
        areas = [field.bounds for field in (*edit.checked, *edit.unchecked)]
        for _, group in group_by_square(marks["x"], marks["y"], self._side):
            areas.append(bounds_of(marks["x"][group], marks["y"][group], 0))
        self._rebuild({key for area in areas for key in self._keys(grown(area, self.reach))})

    def _keys(self, bounds: Bounds) -> Iterable[Key]:
        left, top = np.maximum(bounds[:2], self.extent[:2])
        right, bottom = np.minimum(bounds[2:], np.subtract(self.extent[2:], 1e-3))
        return grid_keys((left, top, right, bottom), self._side)

    def _rebuild(self, keys: Iterable[Key]) -> None:
        model_classes = self.detections.card.classes if self.detections else ()
        our_labels = self.corrections.class_list.labels_for(model_classes)
        for key in keys:
            self._blocks[key] = self._merge(grid_bounds(key, self._side), our_labels)

    def _merge(self, bounds: Bounds, our_labels: NDArray[np.int16]) -> _Block:
        points = NO_MARKS
        if self.detections:
            found = self.detections.select(0, bounds)
            points = with_kind(found.with_columns(label=our_labels[found.label]), Kind.DETECTED)
        marks = self.corrections.marks(grown(bounds, self.reach))
        if len(marks) or self.corrections.fields:
            kept = marks["kind"] == Kind.KEPT
            hidden = self.corrections.is_checked(points)
            hidden |= nearer_than(points, marks[~kept], self.reach)
            hidden |= nearer_than(points, marks[kept], _SAME_CANDIDATE_UM / self.mpp)
            # Nobody chose a kept point's class, so it goes with the model that knew that class.
            is_unknown = kept & ~np.isin(marks.label, our_labels)
            marks = marks.with_columns(label=np.where(is_unknown, NO_CLASS, marks.label))
            standing = marks[marks["kind"] != Kind.DELETED].within(bounds)
            points = Nuclei.join([points[~hidden], standing])
        if len(points) and not self.excluded.is_empty:
            points = points[~covers(self.excluded, points["x"], points["y"])]

        is_mark = points["kind"] != Kind.DETECTED
        places = (points.xy - bounds[:2]) * (_BINS / self._side)
        column, row = places.astype(np.uint8).clip(0, _BINS - 1).T
        beyond = int((~self.searched(points.xy[is_mark])).sum()) if is_mark.any() else 0
        return _Block(points, np.where(is_mark, np.inf, points.score), row * _BINS + column, beyond)

    def _blocks_in(self, bounds: Bounds | None) -> list[_Block]:
        if bounds is None:
            return list(self._blocks.values())
        return [self._blocks[key] for key in self._keys(bounds) if key in self._blocks]

    def select(self, bounds: Bounds | None = None) -> Nuclei:
        """Give the nuclei that count now, within ``bounds`` if given."""
        blocks = self._blocks_in(bounds)
        points = join_marks([block.points[block.rank >= self.threshold] for block in blocks])
        return points if bounds is None else points.within(bounds)

    def near(self, points: Nuclei, radius: float) -> Nuclei:
        """Give the nuclei within ``radius`` of any of ``points``."""
        parts = []
        for _, group in group_by_square(points["x"], points["y"], self._side):
            around = self.select(bounds_of(points["x"][group], points["y"][group], radius))
            parts.append(around[nearer_than(around, points[group], radius)])
        found = join_marks(parts)
        return found[np.unique(found.places, return_index=True)[1]]

    def in_region(self, shape: BaseGeometry) -> Nuclei:
        points = self.select(grown(shape.bounds, 1))
        return points[covers(shape, points["x"], points["y"])]

    def count(self, bounds: Bounds | None = None) -> int:
        """Count the nuclei in the blocks that ``bounds`` touches."""
        return sum(block.tally(self.threshold)[0] for block in self._blocks_in(bounds))

    def summary(self) -> NucleusCount:
        beyond = sum(block.beyond for block in self._blocks.values())
        return NucleusCount(self.count(), *self._searched.areas_mm2(), beyond)

    def searched(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Tell which (N, 2) positions lie in the tissue that was searched."""
        if self.detections is None:
            return np.zeros(len(xy), bool)
        return near_samples(self.detections.on_searched_sample, self.detections.sample_step, xy)

    def density(self, hidden: tuple[int, ...] = ()) -> SlideMap:
        """Map the nuclei per mm² of searched tissue, leaving out those with ``hidden`` labels."""
        step = self._side / _BINS
        columns, rows = (int(np.ceil(side / step)) for side in self.size)
        counts = np.zeros((rows + _BINS, columns + _BINS), np.float32)
        for (column, row), block in self._blocks.items():
            bins = np.s_[row * _BINS : (row + 1) * _BINS, column * _BINS : (column + 1) * _BINS]
            counts[bins] = block.tally(self.threshold, hidden)[1]
        searched = self._searched.shares((rows, columns), step, self.excluded)
        return density_map(counts[:rows, :columns], searched, self.size, self.mpp)

    def to_frame(self) -> pd.DataFrame:
        """Give a row for each nucleus. ``source`` says whether a model or a person placed it."""
        points = self.select()
        classes = self.corrections.classes if (points.label != NO_CLASS).any() else ()
        columns = {"source": who(points["kind"] == Kind.PLACED)}
        if classes:
            columns["class_source"] = who(classed_by_person(points))
        return points.to_frame(classes, self.mpp, **columns)
