"""Scores for outlines against true ones."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_LEAST_OVERLAP = 0.5


class OutlineScore(NamedTuple):
    """Panoptic quality (Kirillov et al., 2019) on one image, and the areas of its matches."""

    #: The F1 of matches, which are pairs whose intersection is over half of their union.
    detection: float
    #: The mean intersection over union of the matches.
    overlap: float
    #: The (matches, 2) areas in µm²: found, then true.
    areas: NDArray[np.float64]

    @property
    def panoptic_quality(self) -> float:
        return self.detection * self.overlap


def score_labels(found: NDArray[Any], true: NDArray[Any], mpp: float) -> OutlineScore:
    """Compare two images that have one number for each nucleus, and 0 elsewhere."""
    found, true = found.ravel().astype(np.int64), true.ravel().astype(np.int64)
    found_areas, true_areas = np.bincount(found), np.bincount(true)
    in_both = (found > 0) & (true > 0)
    pairs, shared = np.unique(found[in_both] * len(true_areas) + true[in_both], return_counts=True)
    found_label, true_label = np.divmod(pairs, len(true_areas))
    areas = np.column_stack([found_areas[found_label], true_areas[true_label]])
    overlaps = shared / (areas.sum(axis=1) - shared)
    matched = overlaps > _LEAST_OVERLAP
    nuclei = np.count_nonzero(found_areas[1:]) + np.count_nonzero(true_areas[1:])
    return OutlineScore(
        detection=float(2 * matched.sum() / max(nuclei, 1)),
        overlap=float(overlaps[matched].mean()) if matched.any() else 0.0,
        areas=areas[matched] * mpp**2,
    )
