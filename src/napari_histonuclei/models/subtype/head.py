"""Fit the dense layers that end a subtype method."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .method import Arrays, TrainingSet


def fit_head(
    inputs: NDArray[np.float32], training: TrainingSet, device: str, **plan: Any
) -> Arrays:
    """Fit on examples drawn by their sample weights. ``plan`` holds the options of ``Plan``."""
    from ..autoencoder import Plan, StackFit  # predicting does not need PyTorch's import

    rng, edges = np.random.default_rng(training.seed), training.sample_weights.cumsum()[:-1]

    def draw(count: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        chosen = np.searchsorted(edges, rng.random(count))
        return inputs[chosen], training.labels[chosen]

    fit = StackFit(Plan(**plan), training.classes, seed=training.seed, device=device)
    return fit.run(
        lambda n: draw(n)[0], draw, lambda step, steps, _: training.progress(step / steps)
    )
