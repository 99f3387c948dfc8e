"""Scores for detected centres against true ones."""

from __future__ import annotations

from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from ...core.geometry import covers

MATCH_RADIUS_UM = 3.0


@dataclass(frozen=True)
class DetectionScore:
    """Counts that add up over images, so that every ratio is pooled."""

    true: int = 0
    detected: int = 0
    matched: int = 0
    repeated: int = 0

    def __add__(self, other: DetectionScore) -> DetectionScore:
        return DetectionScore(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def precision(self) -> float:
        return self.matched / max(self.detected, 1)

    @property
    def recall(self) -> float:
        return self.matched / max(self.true, 1)

    @property
    def f1(self) -> float:
        return 2 * self.matched / max(self.true + self.detected, 1)

    @property
    def over_detected(self) -> float:
        """The share of nuclei that were found more than once."""
        return self.repeated / max(self.true, 1)

    def figures(self) -> dict[str, float]:
        return {"precision": self.precision, "recall": self.recall, "F1": self.f1}

    def as_dict(self) -> dict[str, float]:
        return {
            "precision": self.precision,
            "recall": self.recall,
            "f1": self.f1,
            "over_detected": self.over_detected,
            "nuclei": self.true,
            "detected": self.detected,
        }


def match_points(
    detected: NDArray[np.float64], true: NDArray[np.float64], radius: float
) -> NDArray[np.intp]:
    """Pair as many (N, 2) points as possible, one to one and no further apart than ``radius``.

    Returns, for each detected point, the index of its true point or -1.
    """
    pairs = KDTree(detected).sparse_distance_matrix(KDTree(true), radius, output_type="ndarray")
    graph = csr_array(
        (np.ones(len(pairs), bool), (pairs["i"], pairs["j"])), shape=(len(detected), len(true))
    )
    return np.asarray(maximum_bipartite_matching(graph, perm_type="column"), np.intp)


def score_points(
    detected: NDArray[np.float64],
    true: NDArray[np.float64],
    *,
    mpp: float,
    within: BaseGeometry | None = None,
) -> DetectionScore:
    """Score one image's (N, 2) centres, given in pixels of ``mpp`` µm.

    With ``within``, only that area counts, but a pair may straddle its edge.
    """
    radius = MATCH_RADIUS_UM / mpp
    partner = match_points(detected, true, radius)
    counts = np.ones(len(true), bool) if within is None else covers(within, *true.T)
    matched = int(counts[partner[partner >= 0]].sum())
    spare = detected[partner < 0]
    if within is not None:
        spare = spare[covers(within, *spare.T)]
    # A spare detection within reach of a nucleus means that this nucleus was found twice.
    distance, nearest = KDTree(true).query(spare)
    repeated = int(counts[np.unique(np.asarray(nearest)[distance <= radius])].sum())
    return DetectionScore(int(counts.sum()), matched + len(spare), matched, repeated)
