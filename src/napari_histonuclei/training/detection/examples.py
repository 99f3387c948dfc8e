"""Labelled images at a model's resolution, ready to train on or to compare models on."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.affinity import translate
from shapely.geometry.base import BaseGeometry

from ...core.classes import NO_CLASS, find_class
from ...core.errors import HistonucleiError
from ...core.geometry import covers, pixel_box, to_grid
from ...models.detection.architecture import GRID
from ...models.detection.detector import Candidates, Detector
from ...stains.macenko import fit_macenko
from ...stains.vectors import H_AND_E, Stains
from ..datasets import NOT_NUCLEUS, NUCLEUS, LabelledImage

MAX_EXAMPLE_PIXELS = 64_000_000
#: A field cut from a slide is this many pixels wide, within a margin as wide as the network sees.
FIELD_PIXELS = 256
FIELD_MARGIN = 40
#: An edit outside a checked field speaks only for a disc of this radius, in µm.
_EDIT_RADIUS_UM = {NUCLEUS: 3.0, NOT_NUCLEUS: 2.0}
#: A nucleus just outside a checked field is unmarked, so the field's rim teaches nothing.
_RIM_UM = 1.5
#: The centre of a nucleus that the image's edge cuts may lie this many pixels outside it.
_OVERHANG = 8
_PIXELS_FOR_STAINS = 100_000


@dataclass(frozen=True, eq=False)
class Example:
    """A labelled image at the model's resolution. Positions and areas are in its pixels."""

    dataset: str
    rgb: NDArray[np.uint8]
    white: tuple[int, int, int]
    #: Every nucleus, with its class, and whether a person vouches for it.
    xy: NDArray[np.float64]
    label: NDArray[np.int16]
    vouched: NDArray[np.bool_]
    #: Where a person deleted a point.
    deleted: NDArray[np.float64]
    #: The part that it speaks for. The rest is context, and may belong to another example.
    core: BaseGeometry
    #: Where the nuclei are complete.
    checked: BaseGeometry
    #: 1 where the truth is known, in ``checked`` or around an edit. None is everywhere.
    known: NDArray[np.uint8] | None = None
    #: A larger network's heat map, out of 255, which is learned in place of the points.
    taught: NDArray[np.uint8] | None = None

    @cached_property
    def stains(self) -> Stains:
        step = max(1, round((self.pixels / _PIXELS_FOR_STAINS) ** 0.5))
        return fit_macenko(self.rgb[::step, ::step].reshape(-1, 3), self.white)

    @property
    def pixels(self) -> int:
        return int(self.rgb.shape[0] * self.rgb.shape[1])

    @property
    def is_marked(self) -> bool:
        """Whether a person has said anything about it."""
        return bool(self.checked.area or self.vouched.any() or len(self.deleted))

    def in_core(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        return covers(self.core, *xy.T)

    def is_checked(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        return covers(self.checked, *xy.T) if self.checked.area else np.zeros(len(xy), bool)

    def is_known(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        if self.known is None:
            return np.ones(len(xy), bool)
        last_pixel = np.subtract(self.known.shape[::-1], 1)
        x, y = np.rint(xy).astype(int).clip(0, last_pixel).T
        return np.asarray(self.known[y, x] > 0)

    def pieces(self, side: int) -> Iterator[Example]:
        """Cut it into examples of at most ``side`` pixels, whose cores do not overlap."""
        height, width = self.rgb.shape[:2]
        if max(height, width) <= side:
            yield self
            return
        step = side - 2 * FIELD_MARGIN
        for x, y in itertools.product(range(0, width, step), range(0, height, step)):
            core = pixel_box(x, y, step, step) & self.core
            left, top = max(0, x - FIELD_MARGIN), max(0, y - FIELD_MARGIN)
            part = np.s_[top : y + step + FIELD_MARGIN, left : x + step + FIELD_MARGIN]
            if not core.area:
                continue
            near = covers(pixel_box(left, top, side, side), *self.xy.T)
            yield Example(
                self.dataset,
                self.rgb[part],
                self.white,
                xy=self.xy[near] - (left, top),
                label=self.label[near],
                vouched=self.vouched[near],
                deleted=self.deleted[covers(core, *self.deleted.T)] - (left, top),
                core=translate(core, -left, -top),
                checked=translate(self.checked & core, -left, -top),
                known=None if self.known is None else self.known[part],
            )


def load_example(image: LabelledImage, mpp: float, classes: Sequence[str]) -> Example:
    """Resample an image to ``mpp``, and turn its class names into indices into ``classes``."""
    slide = image.open()
    if image.white is None:
        slide.require_brightfield()
    scale = mpp / slide.require_mpp()
    height, width = slide.shape_at(scale)
    if height * width > MAX_EXAMPLE_PIXELS:
        raise HistonucleiError(f"{image.id} is too large to train on. Cut it into labelled fields.")
    furthest = np.add([slide.width, slide.height], _OVERHANG)
    outside = ((image.xy < -_OVERHANG) | (image.xy > furthest)).any(axis=1)
    if outside.any():
        raise HistonucleiError(
            f"{outside.sum()} points of {image.id} lie outside its image. Points must be "
            "x, y in pixels."
        )

    xy = to_grid(image.xy, scale)
    core: BaseGeometry = pixel_box(0, 0, width, height)
    if image.white and height == width == FIELD_PIXELS + 2 * FIELD_MARGIN:
        core = pixel_box(FIELD_MARGIN, FIELD_MARGIN, FIELD_PIXELS, FIELD_PIXELS)
    checked, known = core, None
    if image.checked is not None:
        checked = shapely.transform(image.checked, lambda corners: to_grid(corners, scale))
        known = _known_pixels((height, width), checked, xy, image.status, mpp)

    label = np.array([find_class(classes, name) for name in image.classes], np.int16)
    label[image.status != NUCLEUS] = NO_CLASS
    deleted = image.status == NOT_NUCLEUS
    return Example(
        image.dataset,
        slide.read(0, 0, width, height, scale=scale).rgb,
        image.white or slide.overview.white,
        xy=xy[~deleted],
        label=label[~deleted],
        vouched=image.status[~deleted] == NUCLEUS,
        deleted=xy[deleted],
        core=core,
        checked=checked,
        known=known,
    )


def _known_pixels(
    shape: tuple[int, int],
    checked: BaseGeometry,
    xy: NDArray[np.float64],
    status: NDArray[np.str_],
    mpp: float,
) -> NDArray[np.uint8]:
    known = np.zeros(shape, np.uint8)
    inner = checked.buffer(-_RIM_UM / mpp)
    if inner.area:
        y, x = (np.arange(side, dtype=float) for side in shape)
        known[:] = covers(inner, x, y[:, None])
    for edit, radius_um in _EDIT_RADIUS_UM.items():
        for centre in np.rint(xy[status == edit]).astype(int).tolist():
            cv2.circle(known, centre, round(radius_um / mpp), 1, cv2.FILLED)
    return known


def on_glass(rgb: NDArray[np.uint8], white: tuple[int, int, int], rim: int) -> NDArray[np.uint8]:
    """Surround an image with ``rim`` pixels of glass, and fill its sides up to the grid."""
    below, right = (rim + -side % GRID for side in rgb.shape[:2])
    padded = cv2.copyMakeBorder(rgb, rim, below, rim, right, cv2.BORDER_CONSTANT, value=white)
    return np.asarray(padded, np.uint8)


def detect_in(
    detector: Detector, example: Example, part: NDArray[np.uint8] | None = None
) -> Candidates:
    """Find the nuclei of an example, or of a ``part`` of its pixels, at the card's threshold."""
    rgb = on_glass(example.rgb if part is None else part, example.white, detector.halo)
    stains = example.stains if detector.uses_stain_vectors else H_AND_E.replace(white=example.white)
    found = detector.detect(rgb, stains)
    found = found.select(found.score >= detector.card.threshold)
    return found._replace(xy=found.xy - detector.halo)
