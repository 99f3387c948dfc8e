"""Fully connected classifiers: their arrays, and running them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .model_file import Weights

Activation = Literal["sigmoid", "tanh"]


def layer_names(hidden: int) -> list[str]:
    return [*(f"hidden{number}" for number in range(1, hidden + 1)), "output"]


def dense_shapes(inputs: int, sizes: Sequence[int], classes: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    widths = pairwise([inputs, *sizes, classes])
    for name, (source, width) in zip(layer_names(len(sizes)), widths, strict=True):
        shapes |= {f"{name}.weight": (width, source), f"{name}.bias": (width,)}
    return shapes


def dense_logits(
    weights: Weights, inputs: NDArray[np.float32], hidden: int, activation: Activation
) -> NDArray[np.float32]:
    """Map (N, inputs) to (N, classes)."""
    for name in layer_names(hidden):
        inputs = inputs @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]
        if name != "output":
            inputs = np.tanh(inputs) if activation == "tanh" else (np.tanh(inputs / 2) + 1) / 2
    return inputs


def softmax(logits: NDArray[np.floating], axis: int = -1) -> NDArray[np.float32]:
    exponentials = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=axis, keepdims=True), np.float32)
