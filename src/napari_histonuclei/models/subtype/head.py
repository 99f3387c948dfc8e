"""Fit the dense layers that end a subtype method."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .method import Arrays, Lesson


def fit_head(inputs: NDArray[np.float32], lesson: Lesson, device: str, **plan: Any) -> Arrays:
    """``plan`` holds the options of ``Plan``."""
    from ..autoencoder import Plan, StackFit  # predicting does not need PyTorch's import

    rng, edges = np.random.default_rng(lesson.seed), lesson.odds.cumsum()[:-1]

    def draw(count: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        chosen = np.searchsorted(edges, rng.random(count))
        return inputs[chosen], lesson.labels[chosen]

    fit = StackFit(Plan(**plan), lesson.classes, seed=lesson.seed, device=device)
    return fit.run(lambda n: draw(n)[0], draw, lambda step, steps, _: lesson.progress(step / steps))
