"""Batches of augmented crops with their target heat maps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import HistonucleiError
from ..models.architecture import FLARE, HEAT_STRIDE
from ..models.detector import NO_CLASS
from ..models.fitting import Batch
from ..stains.density import optical_density
from .augment import random_view, vary_optics, vary_stains
from .datasets import LabelledImage

CROP = 96
TARGET_SIGMA_UM = 1.3
MAX_EXAMPLE_PIXELS = 64_000_000


@dataclass(frozen=True)
class Example:
    """A labelled image at the model's resolution."""

    dataset: str
    rgb: NDArray[np.uint8]
    white: tuple[int, int, int]
    xy: NDArray[np.float64]
    label: NDArray[np.int16]


def load_example(image: LabelledImage, mpp: float, classes: Sequence[str]) -> Example:
    slide = image.open()
    slide.require_brightfield()
    scale = mpp / slide.require_mpp()
    height, width = slide.shape_at(scale)
    if height * width > MAX_EXAMPLE_PIXELS:
        raise HistonucleiError(f"{slide.name} is too large to train on. Cut it into labelled fields.")
    outside = ((image.xy < -8) | (image.xy > [slide.width + 8, slide.height + 8])).any(axis=1)
    if outside.any():
        raise HistonucleiError(
            f"{outside.sum()} points of {image.id} lie outside its image. Points must be x, y in pixels."
        )
    return Example(
        image.dataset,
        slide.read(0, 0, width, height, scale=scale).rgb,
        slide.overview.white,
        (image.xy + 0.5) / scale - 0.5,
        np.array([classes.index(c) if c in classes else NO_CLASS for c in image.classes], np.int16),
    )


class CropSampler:
    """``strength`` scales the augmentation: 0 leaves only turns, mirroring and optics."""

    def __init__(self, examples: Sequence[Example], *, mpp: float, strength: float, seed: int) -> None:
        self._examples = examples
        self._strength = strength
        self._sigma = TARGET_SIGMA_UM / mpp
        self._rng = np.random.default_rng(seed)
        totals: Counter[str] = Counter()
        for example in examples:
            totals[example.dataset] += len(example.xy) + 1
        # Follow the nuclei, give empty tissue its turn, and keep big sets from drowning small ones.
        odds = np.array(
            [(len(e.xy) + e.rgb.size / 7500) / totals[e.dataset] ** 0.3 for e in examples]
        )
        self._odds = odds / odds.sum()

    def batch(self, size: int) -> Batch:
        chosen = self._rng.choice(len(self._examples), size, p=self._odds)
        crops = [self._crop(self._examples[index]) for index in chosen]
        return Batch(*map(np.stack, zip(*crops, strict=True)))

    def _crop(self, example: Example) -> Batch:
        rng = self._rng
        # Crops overhang the image onto blank glass, just as tiles do at a slide's edge.
        extent = np.array(example.rgb.shape[1::-1])
        margin = np.minimum(CROP / 4, extent / 2)
        view = random_view(rng, rng.uniform(margin, extent - margin), CROP, self._strength)
        rgb = cv2.warpAffine(
            example.rgb, view, (CROP, CROP), flags=cv2.INTER_CUBIC, borderValue=example.white
        )
        density = optical_density(vary_optics(rng, np.asarray(rgb, np.uint8)), example.white, flare=FLARE)

        xy = (example.xy @ view[:, :2].T + view[:, 2]).astype(np.float32)
        xy = xy[((xy > -8) & (xy < CROP + 8)).all(axis=1)]
        cells = (np.arange(CROP // HEAT_STRIDE, dtype=np.float32) + 0.5) * HEAT_STRIDE - 0.5
        bells = np.exp(-np.minimum((cells - xy[:, :, None]) ** 2 / (2 * self._sigma**2), 20))
        target = (bells[:, 1, :, None] * bells[:, 0, None, :]).max(axis=0, initial=0)
        return Batch(vary_stains(rng, density, self._strength), target)
