"""Batches of augmented crops with their target heat maps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.classes import NO_CLASS
from ...core.geometry import from_grid
from ...models.detection.architecture import FLARE, HEAT_STRIDE
from ...models.detection.fitting import Batch
from ...models.detection.log_cnn import WINDOW, WINDOW_STRIDE, InputKind, window_input
from ...stains.density import optical_density, transmitted_light
from .augment import random_view, vary_optics, vary_stains
from .examples import Example

CROP = 96
#: The target is a Gaussian of this width on each nucleus.
TARGET_SIGMA_UM = 1.3
_HEAT_SIDE = CROP // HEAT_STRIDE
#: A nucleus this many pixels outside a crop still adds to its target.
_TARGET_REACH = 8
#: Keeps a Gaussian's tail from the slow arithmetic of denormal numbers.
_LARGEST_EXPONENT = 20
#: The share of crops that are centred near a known mistake.
_MISTAKE_SHARE = 0.3
#: A class is taught where its nucleus's target is above this.
_CLASS_CORE = 0.3
#: A crop's centre lies up to this many pixels from a pixel whose truth is known.
_JITTER = 8
#: This many pixels of tissue weigh as much as one nucleus, so that empty tissue gets its turn.
_PIXELS_PER_NUCLEUS = 2500
#: Weights are divided by their set's size to this power, so that big sets do not drown small ones.
_SET_BALANCE = 0.3
#: Macenko's method undoes most of another lab's staining, so log-cnn has less of that to learn.
_WINDOW_STAIN_SHARE = 1 / 3


class CropSampler:
    """Draws random training crops from examples.

    ``strength`` scales the augmentation: 0 leaves only turns, mirroring and optics. With
    ``windows``, crops are that input of ``log-cnn``, and wide enough for all their windows.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        *,
        mpp: float,
        strength: float,
        seed: int,
        windows: InputKind | None = None,
    ) -> None:
        self._windows = windows
        self._examples = examples
        self._strength = strength
        self._sigma = TARGET_SIGMA_UM / mpp
        self._rng = np.random.default_rng(seed)
        self._sample_weights = _sample_weights(examples)
        #: Rows of example, x and y. A share of the crops is centred near these.
        self.mistakes = np.empty((0, 3))

    def batch(self, size: int) -> Batch:
        rng, crops = self._rng, []
        for index in rng.choice(len(self._examples), size, p=self._sample_weights):
            if len(self.mistakes) and rng.random() < _MISTAKE_SHARE:
                index, *place = self.mistakes[rng.integers(len(self.mistakes))]
                centre = place + rng.uniform(-CROP / 4, CROP / 4, 2)
            else:
                centre = self._random_centre(self._examples[index])
            crops.append(self._crop(self._examples[int(index)], centre))
        return Batch(*map(np.stack, zip(*crops, strict=True)))

    def _random_centre(self, example: Example) -> NDArray[np.float64]:
        # Crops overhang the image onto blank glass, just as tiles do at a slide's edge.
        extent = np.array(example.rgb.shape[1::-1])
        if example.known is None:
            margin = np.minimum(CROP / 4, extent / 2)
            return self._rng.uniform(margin, extent - margin)
        pixel = self._rng.choice(np.flatnonzero(example.known > 0))
        y, x = np.divmod(pixel, extent[0])
        return np.array([x, y]) + self._rng.uniform(-_JITTER, _JITTER, 2)

    def _inputs(self, example: Example, view: NDArray[np.float64]) -> NDArray[np.float32]:
        context = WINDOW - WINDOW_STRIDE if self._windows else 0
        view = view + np.array([0, 0, context / 2])
        side = CROP + context
        rgb = cv2.warpAffine(
            example.rgb, view, (side, side), flags=cv2.INTER_CUBIC, borderValue=example.white
        )
        rgb = vary_optics(self._rng, np.asarray(rgb, np.uint8))
        if not self._windows:
            density = optical_density(rgb, example.white, flare=FLARE)
            return vary_stains(self._rng, density, self._strength)
        density = optical_density(rgb, example.white, flare=0)
        density = vary_stains(self._rng, density, self._strength * _WINDOW_STAIN_SHARE)
        stains = example.stains.replace(white=(255, 255, 255))
        return window_input(transmitted_light(density), stains, self._windows)

    def _gaussians(self, xy: NDArray[np.float32]) -> NDArray[np.float32]:
        """Draw one heat map for each of a crop's (N, 2) nuclei."""
        pixel_centres = from_grid(np.arange(_HEAT_SIDE), HEAT_STRIDE).astype(np.float32)
        exponents = (pixel_centres - xy[:, :, None]) ** 2 / (2 * self._sigma**2)
        across, down = np.exp(-np.minimum(exponents, _LARGEST_EXPONENT)).swapaxes(0, 1)
        return np.asarray(down[:, :, None] * across[:, None, :])

    def _crop(self, example: Example, centre: NDArray[np.float64]) -> Batch:
        view = random_view(self._rng, centre, CROP, self._strength)
        inputs = self._inputs(example, view)
        xy = (example.xy @ view[:, :2].T + view[:, 2]).astype(np.float32)
        near = ((xy > -_TARGET_REACH) & (xy < CROP + _TARGET_REACH)).all(axis=1)
        gaussians = self._gaussians(xy[near])
        target = gaussians.max(axis=0, initial=0)

        label = np.full(target.shape, NO_CLASS, np.int64)
        if (example.label[near] != NO_CLASS).any():
            core = target > _CLASS_CORE
            nearest = gaussians[:, core].argmax(axis=0)
            label[core] = example.label[near][nearest]
        if example.taught is not None:
            target = _warp_map(example.taught, view, cv2.INTER_LINEAR) / 255
        known = np.ones(target.shape, np.float32)
        if example.known is not None:
            known = _warp_map(example.known, view, cv2.INTER_NEAREST)
        return Batch(inputs, target, known, label)


def _sample_weights(examples: Sequence[Example]) -> NDArray[np.float64]:
    """Give each example its chance of being drawn, which mostly follows its known nuclei."""
    nuclei = np.array([example.is_known(example.xy).sum() for example in examples])
    pixels = np.array([e.pixels if e.known is None else e.known.sum() for e in examples])
    set_sizes: Counter[str] = Counter()
    for example, count in zip(examples, nuclei, strict=True):
        set_sizes[example.dataset] += count + 1
    own_set_size = np.array([set_sizes[example.dataset] for example in examples])
    weights = (nuclei + pixels / _PIXELS_PER_NUCLEUS) / own_set_size**_SET_BALANCE
    return np.asarray(weights / weights.sum())


def _warp_map(
    values: NDArray[np.uint8], view: NDArray[np.float64], interpolation: int
) -> NDArray[np.float32]:
    """Cut the part of an example's map that a crop covers, in the heat map's pixels."""
    crop = cv2.warpAffine(values, view, (CROP, CROP), flags=interpolation).astype(np.float32)
    shrunk = cv2.resize(crop, (_HEAT_SIDE, _HEAT_SIDE), interpolation=cv2.INTER_AREA)
    return np.asarray(shrunk, np.float32)
