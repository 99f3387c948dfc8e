"""A small network that judges a patch of tissue: its scale, its blur and its number of nuclei.

``scripts/train_checks.py`` trains it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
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
    """Turn (N, H, W, 3) RGB into (N, 2, H, W) densities, free of the lamp and the stain's depth.

    Blue is left out, because JPEG blurs it most and nuclear stains absorb it least.
    """
    red_and_green = np.moveaxis(rgb, -1, 1)[:, :2].astype(np.float32, order="C")
    density = -np.log(red_and_green + _FLARE)
    density -= density.mean(axis=(2, 3), keepdims=True)
    return np.asarray(density / (density.std(axis=(1, 2, 3), keepdims=True) + _LEAST_CONTRAST))


def judge_patches(rgb: NDArray[np.uint8]) -> Judgement:
    """Run the network on (N, PATCH, PATCH, 3) RGB."""
    if not len(rgb):
        return Judgement(*np.empty((4, 0), np.float32))
    outputs = _network()(network_input(rgb))
    log_mpp, log_precision, blur_um, log_nuclei = outputs.swapaxes(0, 1)
    # Each place in the patch votes on the scale, with a weight of its own choosing.
    votes = np.exp(log_precision)
    return Judgement(
        log_mpp=np.average(log_mpp, axis=1, weights=votes),
        precision=votes.mean(axis=1),
        blur_um=blur_um.mean(axis=1),
        nuclei=np.exp(log_nuclei).sum(axis=1),
    )


@cache
def _network() -> Callable[[NDArray[np.float32]], NDArray[np.float32]]:
    """Build the function from ``network_input`` to (N, 4, places) outputs."""
    from ...models.onnx_format import Graph

    weights = {name: array.astype(np.float32) for name, array in load_file(WEIGHTS_FILE).items()}
    # A graph takes one image, so the patches are an axis of that image.
    graph = Graph("float32", [1, "patches", 2, PATCH, PATCH])
    maps = graph.add("Squeeze", [graph.source, np.array([0])])
    for index, (_, stride) in enumerate(LAYERS):
        kernel = weights[f"{index}.kernel"].transpose(3, 2, 0, 1)
        inputs = [maps, kernel, weights[f"{index}.bias"]]
        maps = graph.add("Relu", [graph.add("Conv", inputs, strides=[stride] * 2, pads=[1] * 4)])
    head = weights["head.kernel"].T[..., None, None]
    outputs = graph.add("Conv", [maps, head, weights["head.bias"]])
    by_place = graph.add("Reshape", [outputs, np.array([0, 0, -1])])
    return graph.compile(graph.add("Unsqueeze", [by_place, np.array([0])]))
