"""The heat-map network on the CPU: 8-bit arithmetic in ONNX Runtime.

Integer sums are exact, so a pixel's result does not depend on the tile around it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..onnx_format import Graph
from .architecture import FLARE, HEAD, INPUT, NORM_EPSILON, WEIGHT_LEVELS, Conv

_INPUT_STEP = float(np.log10((1 + FLARE) / FLARE)) / 255


class OnnxRunner:
    """Maps (H, W, 3) RGB to (maps, H/2, W/2) logits. Safe to call from many threads."""

    def __init__(self, layers: Sequence[Conv], weights: Mapping[str, NDArray[np.float32]]) -> None:
        graph = _QuantisedGraph(layers, weights)
        self._run = graph.compile(graph.output)

    def __call__(self, rgb: NDArray[np.uint8], table: NDArray[np.float32]) -> NDArray[np.float32]:
        """``table`` holds the density of every 8-bit value in each channel."""
        levels = cv2.LUT(rgb, np.rint(table / _INPUT_STEP).astype(np.uint8).reshape(256, 1, 3))
        # The quick kernels need channels in fours.
        padded = cv2.cvtColor(levels, cv2.COLOR_RGB2RGBA)
        return self._run(padded)


class _Quantised(NamedTuple):
    """A tensor of bytes that stand for ``(byte - zero) * step``."""

    name: str
    step: np.float32
    zero: np.uint8


class _QuantisedGraph(Graph):
    def __init__(self, layers: Sequence[Conv], weights: Mapping[str, NDArray[np.float32]]) -> None:
        self._weights = weights
        super().__init__("uint8", [1, "height", "width", 4])
        planes = self.add("Transpose", [self.source], perm=[0, 3, 1, 2])
        maps = {INPUT: _Quantised(planes, np.float32(_INPUT_STEP), np.uint8(0))}
        for layer in layers[:-1]:
            maps[layer.name] = self._block(layer, maps)
        # The head stays in floating point, so that scores and positions are continuous.
        features = self.add("DequantizeLinear", maps[layers[-1].source])
        head = [features, weights[f"conv.{HEAD}.weight"], weights[f"conv.{HEAD}.bias"]]
        logits = self.add("Conv", head, pads=[layers[-1].padding] * 4)
        self.output = self.add("DepthToSpace", [logits], blocksize=2, mode="CRD")

    def _block(self, layer: Conv, maps: Mapping[str, _Quantised]) -> _Quantised:
        gain, shift, mean, variance = (
            self._weights[f"norm.{layer.name}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / np.sqrt(variance + NORM_EPSILON)
        kernel = self._weights[f"conv.{layer.name}.weight"] * gain[:, None, None, None]
        kernel = np.pad(kernel, [(0, 0), (0, -kernel.shape[1] % 4), (0, 0), (0, 0)])
        steps = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)), 1e-4) / WEIGHT_LEVELS
        source = maps[layer.source]
        branch_range, output_range = np.maximum(self._weights[f"range.{layer.name}"], 1e-3)
        # With its zero at byte 0 a tensor cannot be negative, which is the ReLU.
        output = (np.float32(output_range / 255), np.uint8(0))
        branch = (np.float32(branch_range / 127), np.uint8(128)) if layer.skip else output
        out = self.add(
            "QLinearConv",
            [
                *source,
                np.rint(kernel / steps[:, None, None, None]).astype(np.int8),
                steps.astype(np.float32),
                np.zeros(layer.width, np.int8),
                *branch,
                np.rint((shift - mean * gain) / (steps * source.step)).astype(np.int32),
            ],
            strides=[layer.stride] * 2,
            pads=[layer.padding] * 4,
        )
        if layer.upsample:
            out = self.add(
                "Resize",
                [out, "", np.array([1, 1, 2, 2], np.float32)],
                coordinate_transformation_mode="asymmetric",
                nearest_mode="floor",
            )
        if layer.skip:
            terms = [out, *branch, *maps[layer.skip], *output]
            out = self.add("QLinearAdd", terms, domain="com.microsoft")
        return _Quantised(out, *output)
