"""A small network that judges a patch of tissue: its scale, its blur and its number of nuclei.

It runs in NumPy, since a few dozen patches take less time than loading a runtime would.
``scripts/train_checks.py`` trains it.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from safetensors.numpy import load_file

WEIGHTS_FILE = Path(__file__).with_name("network.safetensors")
#: The side of a patch in pixels, and the µm per pixel at which the network judges best.
PATCH = 48
BEST_MPP = 1.0
#: It has seen patches this many doublings finer and coarser than that.
OCTAVES = 2.2
#: The channels and stride of each 3 × 3 convolution. A ReLU follows each.
LAYERS = ((16, 2), (24, 1), (32, 2), (48, 2), (48, 1))
#: In 8-bit levels. It bounds the optical density of the darkest pixels.
_FLARE = 16
#: In natural-log density. It keeps the noise of a blank patch from being stretched into texture.
_LEAST_CONTRAST = 0.02
#: The network counts up to about one nucleus in a patch of fat that has none.
_FEWEST_NUCLEI = 1.5


class Judgement(NamedTuple):
    """What the network sees in each of N patches."""

    #: The base-2 logarithm of the patch's µm per pixel.
    log_mpp: NDArray[np.float32]
    #: The inverse of that estimate's variance.
    precision: NDArray[np.float32]
    #: The sigma of the Gaussian that would blur a sharp scan as much.
    blur_um: NDArray[np.float32]
    #: How many nuclei there are, sharp or not.
    nuclei: NDArray[np.float32]

    @property
    def has_nuclei(self) -> NDArray[np.bool_]:
        return self.nuclei >= _FEWEST_NUCLEI


def network_input(rgb: NDArray[Any]) -> NDArray[np.float32]:
    """Turn (N, H, W, 3) RGB into red and green densities, free of the lamp and the stain's depth.

    Blue is left out, because JPEG blurs it most and nuclear stains absorb it least.
    """
    density = -np.log(rgb[..., :2].astype(np.float32) + _FLARE)
    density -= np.einsum("nhwc->nc", density)[:, None, None] / density[0, ..., 0].size
    return np.asarray(density / (density.std(axis=(1, 2, 3), keepdims=True) + _LEAST_CONTRAST))


def judge_patches(rgb: NDArray[np.uint8]) -> Judgement:
    """Run the network on (N, PATCH, PATCH, 3) RGB."""
    if not len(rgb):
        return Judgement(*np.empty((4, 0), np.float32))
    weights = _weights()
    maps = network_input(rgb)
    for index, (_, stride) in enumerate(LAYERS):
        maps = _convolve(maps, weights[f"{index}.kernel"], stride) + weights[f"{index}.bias"]
        maps = np.maximum(maps, 0)
    outputs = maps.reshape(len(rgb), -1, maps.shape[-1]) @ weights["head.kernel"]
    log_mpp, log_precision, blur_um, log_nuclei = np.moveaxis(outputs + weights["head.bias"], -1, 0)
    # Each place in the patch votes on the scale, with a weight of its own choosing.
    votes = np.exp(log_precision)
    return Judgement(
        log_mpp=np.average(log_mpp, axis=1, weights=votes),
        precision=votes.mean(axis=1),
        blur_um=blur_um.mean(axis=1),
        nuclei=np.exp(log_nuclei).sum(axis=1),
    )


@cache
def _weights() -> dict[str, NDArray[np.float32]]:
    return {name: array.astype(np.float32) for name, array in load_file(WEIGHTS_FILE).items()}


def _convolve(
    maps: NDArray[np.float32], kernel: NDArray[np.float32], stride: int
) -> NDArray[np.float32]:
    """Convolve (N, H, W, C) maps with a (3, 3, C, outputs) kernel, padding with zeros."""
    padded = np.pad(maps, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = sliding_window_view(padded, kernel.shape[:3], axis=(1, 2, 3))
    windows = windows[:, ::stride, ::stride, 0]
    # One small product for each patch stays on this thread; a large one would wake BLAS's pool.
    rows = windows.reshape(len(maps), -1, kernel[..., 0].size)
    products = rows @ kernel.reshape(-1, kernel.shape[-1])
    return np.asarray(products.reshape(*windows.shape[:3], -1))
