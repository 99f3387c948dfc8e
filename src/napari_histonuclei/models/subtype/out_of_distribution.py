"""Notice out-of-distribution tiles: those far from the tiles that a model was trained on."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from ..model_file import Weights
from .method import Arrays

_AXES = 48


def principal_axes(
    centred: NDArray[np.float32], count: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Find up to ``count`` (D, count) axes of (N, D) rows, and the variance along each."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    count = max(1, min(count, len(centred) - 1))
    return np.ascontiguousarray(axes[:, ::-1][:, :count]), variances[::-1][:count].clip(min=0)


def appearance(tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Describe each (side, side, 3) tile by its colours, their spread, and how grainy it is."""
    rows = []
    for tile in tiles:
        lab = cv2.cvtColor(tile, cv2.COLOR_RGB2Lab)
        mean, spread = (part.ravel() for part in cv2.meanStdDev(lab))
        grain = cv2.meanStdDev(cv2.Laplacian(lab[..., 0], cv2.CV_32F))[1].ravel()
        rows.append([*mean, *np.log(np.append(spread, grain) + 2)])
    return np.array(rows, np.float32)


def fit_distribution(features: NDArray[np.float32], name: str) -> Arrays:
    """Fit a Gaussian with a few axes of its own, and one variance for all the rest."""
    mean, scale = features.mean(axis=0), features.std(axis=0)
    scale += 0.1 * scale.mean() + 1e-6
    centred = (features - mean) / scale
    axes, variances = principal_axes(centred, min(_AXES, len(features) // 8))
    spare = max(1, centred.shape[1] - len(variances))
    rest = max(0.02, float(centred.var(axis=0).sum() - variances.sum()) / spare)
    parts = {"mean": mean, "scale": scale, "axes": axes, "variances": [*variances + rest, rest]}
    return {f"{name}.{part}": np.array(array, np.float32) for part, array in parts.items()}


def distance(weights: Weights, features: NDArray[np.float32], name: str) -> NDArray[np.float32]:
    """Compute Mahalanobis distances, scaled so that a training tile's is about 1."""
    centred = (features - weights[f"{name}.mean"]) / weights[f"{name}.scale"]
    along = (centred @ weights[f"{name}.axes"]) ** 2
    variances = weights[f"{name}.variances"]
    rest = ((centred**2).sum(axis=1) - along.sum(axis=1)).clip(min=0)
    squared = (along / variances[:-1]).sum(axis=1) + rest / variances[-1]
    return np.sqrt(squared / features.shape[1])
