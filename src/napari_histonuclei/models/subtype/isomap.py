"""Landmark Isomap (de Silva and Tenenbaum), with a place on it for points that it never saw."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import csgraph_from_dense, dijkstra, minimum_spanning_tree
from scipy.spatial.distance import cdist

from ..model_file import Weights
from .method import Arrays

DIMENSIONS = 4
_LANDMARKS, _NEIGHBOURS = 40, 6


def fit_isomap(points: NDArray[np.float32], name: str) -> Arrays:
    """``points`` are in random order, and the first of them are the landmarks."""
    apart = cdist(points, points) + 1e-6
    reach = np.sort(apart, axis=1)[:, min(_NEIGHBOURS, len(points) - 1), None]
    # The spanning tree joins clusters that no neighbours would.
    joined = (apart <= reach) | (minimum_spanning_tree(apart).toarray() > 0)
    landmarks = np.arange(min(_LANDMARKS, len(points)))
    geodesic = dijkstra(csgraph_from_dense(apart * joined), directed=False, indices=landmarks).T

    squared = geodesic[landmarks] ** 2
    centring = np.eye(len(landmarks)) - 1 / len(landmarks)
    values, vectors = np.linalg.eigh(-centring @ squared @ centring / 2)
    usable = np.flatnonzero(values > 1e-6 * max(values.max(), 1e-6))[::-1][:DIMENSIONS]
    projection = np.zeros((len(landmarks), DIMENSIONS))
    projection[:, : len(usable)] = vectors[:, usable] / np.sqrt(values[usable])
    arrays = {
        "points": points,
        "geodesic": geodesic,
        "centre": squared.mean(axis=0),
        "projection": projection,
    }
    return {f"{name}.{part}": np.array(array, np.float32) for part, array in arrays.items()}


def place(
    weights: Weights,
    name: str,
    points: NDArray[np.float32],
    barred: NDArray[np.bool_] | None = None,
) -> NDArray[np.float32]:
    """Each point's coordinates on the manifold, and then its distance from it.

    ``barred`` is (points, the manifold's points): the neighbours that a point may not use.
    """
    apart = cdist(points, weights[f"{name}.points"])
    if barred is not None:
        apart[barred & ~barred.all(axis=1, keepdims=True)] = np.inf
    nearest = np.argsort(apart, axis=1)[:, :_NEIGHBOURS]
    steps = np.take_along_axis(apart, nearest, axis=1)
    geodesic = (steps[..., None] + weights[f"{name}.geodesic"][nearest]).min(axis=1)
    coordinates = (weights[f"{name}.centre"] - geodesic**2) @ weights[f"{name}.projection"] / 2
    off = np.log(steps.mean(axis=1, where=np.isfinite(steps)) + 1e-3)
    return np.column_stack([coordinates, off]).astype(np.float32)
