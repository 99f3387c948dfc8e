"""Fuse two sets of features by discriminant correlation analysis (Haghighat et al., 2016)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

_SHRINKAGE = 0.1


def _separating(features: NDArray[np.float32], labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """A map of centred features under which the scatter between classes is the identity.

    The scatter within classes is evened out first, or the noisiest features would decide.
    """
    present, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.array(
        [features[labels == label].mean(axis=0, dtype=np.float64) for label in present]
    )
    within = np.cov((features - means[index]).T) + _SHRINKAGE * np.eye(features.shape[1])
    values, vectors = np.linalg.eigh(within)
    even = vectors / np.sqrt(values)
    between = np.sqrt(counts / counts.sum())[:, None] * means @ even
    _, strengths, axes = np.linalg.svd(between, full_matrices=False)
    rank = min(len(present) - 1, len(axes))
    return even @ axes[:rank].T / np.maximum(strengths[:rank], 1e-6)


def fit_dca(
    first: NDArray[np.float32], second: NDArray[np.float32], labels: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Maps for two standardised sets, after which a feature of one correlates only with its
    partner in the other."""
    left, right = _separating(first, labels), _separating(second, labels)
    shared = (first @ left).T @ (second @ right) / len(labels)
    u, strengths, v = np.linalg.svd(shared, full_matrices=False)
    gains = np.maximum(strengths, 1e-6) ** -0.5
    return left @ u * gains, right @ v.T * gains
