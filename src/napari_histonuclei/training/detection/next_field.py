"""Choose the field whose checking would teach the model most."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from ...core.grid import grid_keys, grown
from ...slides.slide import Slide
from ...slides.tissue import TissueMask, find_tissue
from ...study.corrected_nuclei import NucleusTable
from ...study.edits import is_checked
from .fields import field_at, field_side, is_ready_to_check

#: A candidate is in doubt when its score is about this close to the threshold.
_DOUBT = 0.1


def next_field(
    slide: Slide,
    table: NucleusTable,
    skip: Sequence[BaseGeometry] = (),
    tissue: TissueMask | None = None,
) -> BaseGeometry | None:
    """The unchecked field with the most doubtful candidates, favouring those that look unlike
    every checked field. None if no searched field is left.
    """
    if table.detections is None:
        return None
    side, tissue = field_side(slide), tissue or find_tissue(slide)
    rows, columns = slide.shape_at(side)
    xy, score, _ = table.detections.select(0)
    column, row = ((xy + 0.5) // side).astype(int).T
    cell = row * columns + column

    def total(weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(cell, weights, rows * columns)

    doubt = total(np.exp(-(((score - table.threshold) / _DOUBT) ** 2)))
    candidates = total()
    looks = np.column_stack(
        [
            np.sqrt(candidates),
            total(score) / np.maximum(candidates, 1),
            _colours(slide, columns, rows),
        ]
    )
    searched = np.flatnonzero(candidates)
    if not len(searched):
        return None
    looks /= looks[searched].std(axis=0) + 1e-6

    seen = {
        key[1] * columns + key[0]
        for area in (*table.corrections.fields, *skip)
        for key in grid_keys(grown(area.bounds, -1e-3), side)
    }
    worth = doubt[searched]
    if seen:
        unlikeness = KDTree(looks[sorted(seen)]).query(looks[searched])[0]
        # Capped, so that a fold or a blot does not win on oddness alone.
        worth = worth * np.minimum(0.2 + unlikeness, 3)
    for index in searched[np.argsort(-worth)]:
        field = field_at(slide, (index % columns + 0.5) * side, (index // columns + 0.5) * side)
        if (
            field not in skip
            and not is_checked(table, field)
            and is_ready_to_check(table, field, tissue)
        ):
            return field
    return None


def _colours(slide: Slide, columns: int, rows: int) -> np.ndarray:
    """Each field's mean colour."""
    overview = slide.overview
    per_field = field_side(slide) / overview.scale
    height, width = overview.rgb.shape[:2]
    down, across = (
        max(0, round(rows * per_field) - height),
        max(0, round(columns * per_field) - width),
    )
    padded = cv2.copyMakeBorder(overview.rgb, 0, down, 0, across, cv2.BORDER_REFLECT)
    return cv2.resize(padded, (columns, rows), interpolation=cv2.INTER_AREA).reshape(-1, 3)
