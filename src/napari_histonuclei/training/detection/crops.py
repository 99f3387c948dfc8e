"""Batches of augmented crops with their target heat maps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.classes import NO_CLASS, find_class
from ...core.errors import HistonucleiError
from ...core.geometry import covers
from ...models.detection.architecture import FLARE, HEAT_STRIDE
from ...models.detection.fitting import Batch
from ...models.detection.log_cnn import WINDOW, WINDOW_STRIDE, InputKind, window_input
from ...stains.density import optical_density, transmitted_light
from ...stains.macenko import fit_macenko
from ...stains.vectors import Stains
from ..datasets import NOT_NUCLEUS, NUCLEUS, LabelledImage
from .augment import random_view, vary_optics, vary_stains

CROP = 96
TARGET_SIGMA_UM = 1.3
MAX_EXAMPLE_PIXELS = 64_000_000
_MISTAKE_SHARE = 0.3
#: A class is taught where its nucleus's target is above this.
_CLASS_CORE = 0.3
#: An edit outside a checked field speaks only for a disc of this radius, in µm.
_NUCLEUS_REACH, _NOT_NUCLEUS_REACH = 3.0, 2.0
#: A nucleus just outside a checked field is unmarked, so the field's rim teaches nothing.
_RIM_UM = 1.5


@dataclass(frozen=True, eq=False)
class Example:
    """A labelled image at the model's resolution."""

    dataset: str
    rgb: NDArray[np.uint8]
    white: tuple[int, int, int]
    xy: NDArray[np.float64]
    label: NDArray[np.int16]
    #: 1 where the truth is known. None is everywhere.
    known: NDArray[np.uint8] | None = None
    #: A larger network's heat map, out of 255, which is learned in place of the points.
    taught: NDArray[np.uint8] | None = None

    @cached_property
    def stains(self) -> Stains:
        step = max(1, round((self.rgb.size / 3e5) ** 0.5))
        return fit_macenko(self.rgb[::step, ::step].reshape(-1, 3), self.white)

    def is_known(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        if self.known is None:
            return np.ones(len(xy), bool)
        x, y = np.rint(xy).astype(int).clip(0, np.subtract(self.known.shape[::-1], 1)).T
        return np.asarray(self.known[y, x] > 0)


def load_example(image: LabelledImage, mpp: float, classes: Sequence[str]) -> Example:
    slide = image.open()
    if image.white is None:
        slide.require_brightfield()
    scale = mpp / slide.require_mpp()
    height, width = slide.shape_at(scale)
    if height * width > MAX_EXAMPLE_PIXELS:
        raise HistonucleiError(f"{image.id} is too large to train on. Cut it into labelled fields.")
    outside = ((image.xy < -8) | (image.xy > [slide.width + 8, slide.height + 8])).any(axis=1)
    if outside.any():
        raise HistonucleiError(
            f"{outside.sum()} points of {image.id} lie outside its image. Points must be "
            "x, y in pixels."
        )
    xy = (image.xy + 0.5) / scale - 0.5
    known = None
    if image.checked is not None:
        known = np.zeros((height, width), np.uint8)
        if (inner := image.checked.buffer(-_RIM_UM / mpp * scale)).area:
            x, y = ((np.arange(side) + 0.5) * scale - 0.5 for side in (width, height))
            known[:] = covers(inner, x, y[:, None])
        for status, reach in ((NUCLEUS, _NUCLEUS_REACH), (NOT_NUCLEUS, _NOT_NUCLEUS_REACH)):
            for centre in np.rint(xy[image.status == status]).astype(int).tolist():
                cv2.circle(known, centre, round(reach / mpp), 1, -1)
    label = np.array([find_class(classes, name) for name in image.classes], np.int16)
    label[image.status != NUCLEUS] = NO_CLASS
    present = image.status != NOT_NUCLEUS
    rgb = slide.read(0, 0, width, height, scale=scale).rgb
    return Example(
        image.dataset, rgb, image.white or slide.overview.white, xy[present], label[present], known
    )


class CropSampler:
    """``strength`` scales the augmentation: 0 leaves only turns, mirroring and optics.

    With ``windows``, crops are that input of ``log-cnn``, and wide enough for all their windows.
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
        #: Rows of example, x and y. A share of the crops is centred near these.
        self.mistakes = np.empty((0, 3))
        nuclei = [example.is_known(example.xy).sum() for example in examples]
        areas = [e.rgb.size / 3 if e.known is None else np.count_nonzero(e.known) for e in examples]
        totals: dict[str, float] = defaultdict(float)
        for example, count in zip(examples, nuclei, strict=True):
            totals[example.dataset] += count + 1
        # Follow the nuclei, give empty tissue its turn, and keep big sets from drowning small ones.
        odds = (nuclei + np.array(areas) / 2500) / np.array(
            [totals[e.dataset] for e in examples]
        ) ** 0.3
        self._odds = odds / odds.sum()

    def batch(self, size: int) -> Batch:
        rng, crops = self._rng, []
        for index in rng.choice(len(self._examples), size, p=self._odds):
            if len(self.mistakes) and rng.random() < _MISTAKE_SHARE:
                index, *place = self.mistakes[rng.integers(len(self.mistakes))]
                centre = place + rng.uniform(-CROP / 4, CROP / 4, 2)
            else:
                centre = self._anywhere(self._examples[index])
            crops.append(self._crop(self._examples[int(index)], centre))
        return Batch(*map(np.stack, zip(*crops, strict=True)))

    def _anywhere(self, example: Example) -> NDArray[np.float64]:
        # Crops overhang the image onto blank glass, just as tiles do at a slide's edge.
        extent = np.array(example.rgb.shape[1::-1])
        if example.known is None:
            margin = np.minimum(CROP / 4, extent / 2)
            return self._rng.uniform(margin, extent - margin)
        y, x = np.divmod(self._rng.choice(np.flatnonzero(example.known > 0)), extent[0])
        return np.array([x, y]) + self._rng.uniform(-8, 8, 2)

    def _inputs(self, example: Example, view: NDArray[np.float64]) -> NDArray[np.float32]:
        context = WINDOW - WINDOW_STRIDE if self._windows else 0
        view = view + np.array([0, 0, context / 2])
        side = CROP + context
        rgb = cv2.warpAffine(
            example.rgb, view, (side, side), flags=cv2.INTER_CUBIC, borderValue=example.white
        )
        rgb = vary_optics(self._rng, np.asarray(rgb, np.uint8))
        density = optical_density(rgb, example.white, flare=0 if self._windows else FLARE)
        if not self._windows:
            return vary_stains(self._rng, density, self._strength)
        # Macenko's method undoes most of another lab's staining, so less of that is left to learn.
        rgb = transmitted_light(vary_stains(self._rng, density, self._strength / 3))
        return window_input(rgb, example.stains.replace(white=(255, 255, 255)), self._windows)

    def _crop(self, example: Example, centre: NDArray[np.float64]) -> Batch:
        rng = self._rng
        view = random_view(rng, centre, CROP, self._strength)
        inputs = self._inputs(example, view)
        xy = (example.xy @ view[:, :2].T + view[:, 2]).astype(np.float32)
        near = ((xy > -8) & (xy < CROP + 8)).all(axis=1)
        side = CROP // HEAT_STRIDE
        cells = (np.arange(side, dtype=np.float32) + 0.5) * HEAT_STRIDE - 0.5
        bells = np.exp(-np.minimum((cells - xy[near, :, None]) ** 2 / (2 * self._sigma**2), 20))
        peaks = bells[:, 1, :, None] * bells[:, 0, None, :]
        target = peaks.max(axis=0, initial=0)

        label = np.full((side, side), NO_CLASS, np.int64)
        if (example.label[near] != NO_CLASS).any():
            core = target > _CLASS_CORE
            label[core] = example.label[near][peaks[:, core].argmax(axis=0)]
        if example.taught is not None:
            target = _warp_map(example.taught, view, cv2.INTER_LINEAR) / 255
        known = np.ones((side, side), np.float32)
        if example.known is not None:
            known = _warp_map(example.known, view, cv2.INTER_NEAREST)
        return Batch(inputs, target, known, label)


def _warp_map(
    values: NDArray[np.uint8], view: NDArray[np.float64], how: int
) -> NDArray[np.float32]:
    """The part of an example's map that a crop covers, in the heat map's pixels."""
    crop = cv2.warpAffine(values, view, (CROP, CROP), flags=how).astype(np.float32)
    side = CROP // HEAT_STRIDE
    return np.asarray(cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA), np.float32)
