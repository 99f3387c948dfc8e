"""The ``manifold-hash`` method: class manifolds and hashes, fused, then a sparse autoencoder."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from ...stains.deconvolution import normalise
from ...stains.macenko import fit_macenko
from ..dense import dense_logits
from ..model_file import Weights
from .dca import fit_dca
from .hashes import HASH_SIDE, image_hashes
from .head import fit_head
from .isomap import DIMENSIONS, fit_isomap, place
from .method import Arrays, MethodOptions, Scored, TrainingSet
from .out_of_distribution import principal_axes

_SIZES = (500, 300)
_THUMBNAIL = 12
_PIXELS = 3 * _THUMBNAIL**2
#: Manifolds lie in this many principal components of the thumbnails, and hold so many points.
_COMPONENTS, _MOST_POINTS = 24, 400


class ManifoldHash:
    largest_input = 256

    def __init__(self, options: MethodOptions, device: str) -> None:
        self.options, self._device = options, device

    def load(self, progress: Callable[[int, int], None] | None = None) -> None:
        """It needs nothing."""

    def prepare(self, tiles: NDArray[np.uint8]) -> NDArray[Any]:
        """Each tile's thumbnail as a vector, and then its hashes."""
        rows = []
        for tile in tiles:
            stains = fit_macenko(tile[::2, ::2].reshape(-1, 3), (255, 255, 255))
            normal = normalise(tile, stains)
            small, thumbnail = (
                np.asarray(cv2.resize(normal, (n, n), interpolation=cv2.INTER_AREA), np.uint8)
                for n in (HASH_SIDE, _THUMBNAIL)
            )
            # Where a thing lies in a tile says nothing, so each channel's pixels are sorted.
            pixels = np.sort(thumbnail.reshape(-1, 3), axis=0).ravel() / np.float32(255)
            rows.append(np.concatenate([pixels, image_hashes(small)]))
        return np.array(rows, np.float32)

    def fit(self, training: TrainingSet) -> tuple[Arrays, NDArray[np.float32]]:
        rng, pixels = np.random.default_rng(training.seed), training.prepared[:, :_PIXELS]
        weights = {"pixels.axes": principal_axes(pixels - pixels.mean(axis=0), _COMPONENTS)[0]}
        points, placed = pixels @ weights["pixels.axes"], []
        for number, label in enumerate(np.unique(training.labels)):
            own = rng.permutation(np.flatnonzero(training.labels == label))[:_MOST_POINTS]
            weights |= fit_isomap(points[own], f"manifold{number}")
            # Every image goes through every manifold, and as a stranger to it: an image that
            # found itself or its own patient there would give its label away.
            barred = training.patients[:, None] == training.patients[own]
            placed.append(place(weights, f"manifold{number}", points, barred))
        features = np.column_stack([*placed, training.prepared[:, _PIXELS:]])
        mean, scale = features.mean(axis=0), features.std(axis=0) + 1e-4
        standard = (features - mean) / scale
        halves = np.split(standard, [len(placed) * (DIMENSIONS + 1)], axis=1)
        fusion = block_diag(*fit_dca(halves[0], halves[1], training.labels))
        fusion /= 3 * (standard @ fusion).std(axis=0) + 1e-9  # into the range of a tanh
        weights |= {"fusion.mean": mean, "fusion.map": (fusion / scale[:, None]).astype(np.float32)}
        head = fit_head(
            (features - mean) @ weights["fusion.map"],
            training,
            self._device,
            sizes=_SIZES,
            activation="tanh",
            noise_variance=0,
            weight_decay=0.001,
            sparsity=0.15,
            sparsity_weight=4,
            pretraining_steps=150,
            tuning_steps=600,
            tuning_decay=1e-4,
            batch=128,
            rate=0.002,
        )
        return weights | head, training.prepared[:, _PIXELS:]

    def score(self, weights: Weights, prepared: NDArray[Any]) -> Scored:
        points, hashes = prepared[:, :_PIXELS] @ weights["pixels.axes"], prepared[:, _PIXELS:]
        manifolds = sum(name.endswith(".points") for name in weights)
        placed = [place(weights, f"manifold{number}", points) for number in range(manifolds)]
        features = np.column_stack([*placed, hashes])
        fused = (features - weights["fusion.mean"]) @ weights["fusion.map"]
        return Scored(dense_logits(weights, fused, len(_SIZES), "tanh"), hashes)
