"""Choose the field whose checking would teach the model most."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from ...core.geometry import from_grid, grid_index
from ...slides.slide import Slide
from ...slides.tissue import TissueMask, find_tissue
from ...study.corrected_nuclei import CorrectedNuclei
from ...study.edits.points import is_checked
from .fields import field_at, field_side, fields_under, is_ready_to_check

#: A candidate is in doubt when its score is about this close to the threshold.
_DOUBT = 0.1
#: A field's doubt is multiplied by its distance from the nearest checked field in appearance, plus
#: the least. There is a most, so that a fold or a blot does not win on oddness alone.
_LEAST_NOVELTY = 0.2
_MOST_NOVELTY = 3


def next_field(
    slide: Slide,
    table: CorrectedNuclei,
    skip: Sequence[BaseGeometry] = (),
    tissue: TissueMask | None = None,
) -> BaseGeometry | None:
    """Find the unchecked field with the most doubtful candidates, or None if none is left.

    Fields that look unlike every checked one are favoured.
    """
    if table.detections is None:
        return None
    side, tissue = field_side(slide), tissue or find_tissue(slide)
    rows, columns = slide.shape_at(side)
    found = table.detections.select(0)
    xy, score = found.xy, found.score
    column, row = grid_index(xy, side).T

    def per_field(weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(row * columns + column, weights, rows * columns)

    candidates = per_field()
    searched = np.flatnonzero(candidates)
    if not len(searched):
        return None
    mean_score = per_field(score) / np.maximum(candidates, 1)
    appearance = np.column_stack([np.sqrt(candidates), mean_score, _colours(slide, columns, rows)])
    appearance /= appearance[searched].std(axis=0) + 1e-6

    doubt = np.exp(-(((score - table.threshold) / _DOUBT) ** 2))
    priority = per_field(doubt)[searched]
    areas = (*table.corrections.fields, *skip)
    seen = {y * columns + x for area in areas for x, y in fields_under(slide, area)}
    if seen:
        distance = KDTree(appearance[sorted(seen)]).query(appearance[searched])[0]
        priority = priority * np.minimum(_LEAST_NOVELTY + distance, _MOST_NOVELTY)
    for index in searched[np.argsort(-priority)]:
        y, x = divmod(index, columns)
        field = field_at(slide, *from_grid([x, y], side))
        if (
            field not in skip
            and not is_checked(table, field)
            and is_ready_to_check(table, field, tissue)
        ):
            return field
    return None


def _colours(slide: Slide, columns: int, rows: int) -> np.ndarray:
    """Give each field's mean colour."""
    overview = slide.overview
    per_field = field_side(slide) / overview.scale
    height, width = overview.rgb.shape[:2]
    down = max(0, round(rows * per_field) - height)
    across = max(0, round(columns * per_field) - width)
    padded = cv2.copyMakeBorder(overview.rgb, 0, down, 0, across, cv2.BORDER_REFLECT)
    return cv2.resize(padded, (columns, rows), interpolation=cv2.INTER_AREA).reshape(-1, 3)
