"""A second round of training, in which a detector also learns from its own averaged answers.

Averaged over the eight turns and mirrorings of an image, the network is more accurate than in one
pass, and its heat map is less noisy than points that people clicked.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from ..models.architecture import FLARE, GRID, HEAT_STRIDE
from ..models.fitting import fit_steps
from ..models.heat_map import HeatMapDetector
from ..models.network import HeatMapNetwork
from ..stains.density import optical_density
from .crops import CropSampler, Example, load_example
from .datasets import LabelledImage
from .detector import AUGMENTATION, BATCH

_RATE = 0.004
_PAD = 3 * GRID


def _averaged_heat(network: HeatMapNetwork, example: Example) -> NDArray[np.float32]:
    height, width = example.rgb.shape[:2]
    density = optical_density(example.rgb, example.white, flare=FLARE)
    padding = [(_PAD, _PAD + -height % GRID), (_PAD, _PAD + -width % GRID), (0, 0)]
    image, views = torch.from_numpy(np.pad(density, padding)), []
    with torch.inference_mode():
        for turns in range(4):
            for mirror in ([], [0]):
                heat = network(image.flip(mirror).rot90(turns).contiguous()[None])[0, 0].sigmoid()
                views.append(heat.rot90(-turns).flip(mirror))
    full = cv2.resize(torch.stack(views).mean(0).numpy(), None, fx=HEAT_STRIDE, fy=HEAT_STRIDE)
    return np.array(full[_PAD : _PAD + height, _PAD : _PAD + width], np.float32)


def distil(
    detector: HeatMapDetector,
    images: Sequence[LabelledImage],
    *,
    steps: int,
    progress: Callable[[int, int, float], None],
) -> HeatMapDetector:
    network = HeatMapNetwork(detector.layers).eval()
    network.restore(detector.weights)
    examples = [load_example(image, detector.card.mpp, detector.card.classes) for image in images]
    examples = [replace(example, teacher=_averaged_heat(network, example)) for example in examples]
    sampler = CropSampler(examples, mpp=detector.card.mpp, strength=AUGMENTATION, seed=1)
    network.rounded = True
    for step, loss in enumerate(
        fit_steps(network, partial(sampler.batch, BATCH), steps=steps, rate=_RATE), 1
    ):
        progress(step, steps, loss)
    return HeatMapDetector(detector.card, network.export(sampler.batch(128).density))
