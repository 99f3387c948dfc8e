"""The outline network on the CPU: 8-bit arithmetic in ONNX Runtime.

Integer sums are exact, so a nucleus's result does not depend on the others in its batch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.rays import RAYS
from ..detection.architecture import WEIGHT_LEVELS
from ..model_file import Weights
from ..onnx_format import Graph
from .architecture import (
    BLOCKS,
    CHANNELS,
    DILATIONS,
    INPUT_STEP,
    INPUT_ZERO,
    STEPS,
    WIDTH,
    ray_neighbours,
)

_INT64 = 7  # ONNX's code for the type
_MICROSOFT = "com.microsoft"

#: What the bytes of a tensor stand for: ``(byte - zero) * step``.
_Scale = tuple[np.float32, np.uint8]


def compile_network(weights: Weights) -> Callable[[NDArray[np.uint8]], NDArray[np.float32]]:
    """Make a function from (N, RAYS, STEPS * CHANNELS) samples to (N, RAYS, 2) outputs."""
    graph = Graph("uint8", [1, "nuclei", RAYS, STEPS * CHANNELS])

    def reshaped(tensor: str, *shape: int) -> str:
        sides = graph.add("Cast", [np.array(shape, np.int32)], to=_INT64)
        return graph.add("Reshape", [tensor, sides])

    def dense(name: str, source: str, scale: _Scale, *output_scale: Any) -> str:
        """Apply a layer to each ray. Without a scale for its output, that is floating point."""
        matrix = weights[f"{name}.weight"]
        steps = np.maximum(np.abs(matrix).max(axis=1), 1e-4) / np.float32(WEIGHT_LEVELS)
        levels = np.rint(matrix.T / steps).astype(np.int8)
        bias = np.rint(weights[f"{name}.bias"] / (steps * scale[0])).astype(np.int32)
        rows = reshaped(source, -1, matrix.shape[1])
        inputs = [rows, *scale, levels, steps, np.zeros(len(steps), np.int8), bias, *output_scale]
        return graph.add("QGemm", inputs, domain=_MICROSOFT)

    def scales(name: str) -> tuple[_Scale, _Scale]:
        branch, output = np.maximum(weights[f"{name}.range"], 1e-3)
        # With its zero at byte 0 a tensor cannot be negative, which is the ReLU.
        return (np.float32(branch / 127), np.uint8(128)), (np.float32(output / 255), np.uint8(0))

    _, scale = scales("stem")
    features = dense("stem", graph.source, (np.float32(INPUT_STEP), np.uint8(INPUT_ZERO)), *scale)
    for name, dilation in zip(BLOCKS, DILATIONS, strict=True):
        by_ray = reshaped(features, -1, RAYS, WIDTH)
        around = graph.add("Gather", [by_ray, ray_neighbours(dilation)], axis=1)
        branch_scale, output_scale = scales(name)
        branch = dense(name, around, scale, *branch_scale)
        terms = [branch, *branch_scale, features, *scale, *output_scale]
        features, scale = graph.add("QLinearAdd", terms, domain=_MICROSOFT), output_scale
    return graph.compile(reshaped(dense("head", features, scale), 1, -1, RAYS, 2))
