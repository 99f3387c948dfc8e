"""Labelled patches, cut from nucleus outlines, from images of one class, or from strokes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from ...analyses.stains.fit import sample_tissue
from ...core.classes import find_class
from ...core.errors import HistonucleiError
from ...core.geometry import from_grid, grid_index
from ...core.grid import group_by_square
from ...models.card import TrainingData
from ...models.patches.sdae import PATCH, colour_table
from ...slides.slide import Slide
from ...slides.tissue import find_tissue
from ...study.strokes import Strokes
from ..datasets import LabelledImage, files_by_stem

NUCLEUS_CLASSES = ("other", "nucleus")
UNLABELLED = -1
#: How the name starts of an image's patient, if none was given.
ANONYMOUS = "image "
#: The share of a patch that is nuclear: at least the first in a nucleus patch, at most the second
#: in any other. Patches in between are neither.
_NUCLEAR, _NOT_NUCLEAR = 0.6, 0.2
_REACH = PATCH // 2
#: Patches are read in squares of this many model pixels, and from at most so many squares.
_SQUARE, _MOST_SQUARES = 96, 48
_PER_STROKE_CLASS = 4000
_UNLABELLED_PER_SLIDE = 12_000


@dataclass(frozen=True, eq=False)
class Patches:
    """Those of one image or slide."""

    dataset: str
    patient: str
    pixels: NDArray[np.uint8]  # (N, 3, 15, 15)
    labels: NDArray[np.int64]


def describe_patches(sets: Sequence[Patches]) -> tuple[TrainingData, ...]:
    return tuple(
        TrainingData(
            name=name,
            images=sum(one.dataset == name for one in sets),
            patches=sum(int((one.labels >= 0).sum()) for one in sets if one.dataset == name),
        )
        for name in dict.fromkeys(one.dataset for one in sets)
    )


def cut_patches(slide: Slide, xy: NDArray[np.intp], scale: float) -> NDArray[np.uint8]:
    """The patches centred on (N, 2) pixels that are ``scale`` level-0 pixels wide."""
    patches = np.empty((len(xy), 3, PATCH, PATCH), np.uint8)
    for _, group in group_by_square(xy[:, 0].astype(float), xy[:, 1].astype(float), 4 * _SQUARE):
        corner = xy[group].min(axis=0)
        x, y = (xy[group] - corner).T
        size = [int(x.max()) + PATCH, int(y.max()) + PATCH]
        rgb = slide.read(*(corner - _REACH).tolist(), *size, scale=scale).rgb
        patches[group] = sliding_window_view(rgb, (PATCH, PATCH), axis=(0, 1))[y, x]
    return patches


def _outlines(image: LabelledImage, slide: Slide) -> NDArray[np.bool_]:
    assert isinstance(image.picture, Path)
    folder = image.picture.parents[1] / "labels"
    file = files_by_stem(folder, frozenset([".png", ".tif", ".tiff"])).get(image.id)
    if file is None:
        raise HistonucleiError(
            f"{folder} has no file for '{image.id}'. Patches are labelled from nucleus outlines: "
            "an image in which each nucleus has its own number, and the rest is 0."
        )
    with Image.open(file) as labels:
        if labels.size != (slide.width, slide.height):
            raise HistonucleiError(f"{file} is not the same size as its image.")
        return np.atleast_3d(np.asarray(labels))[..., :3].max(axis=2) > 0


def nucleus_patches(
    image: LabelledImage, mpp: float, most: int, *, standardised: bool = True, seed: int = 0
) -> Patches:
    """Up to ``most`` patches, at random among those that are clearly of a nucleus or not."""
    slide = image.open()
    scale = mpp / slide.require_mpp()
    nuclear = _outlines(image, slide).astype(np.float32)
    cover = cv2.resize(nuclear, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA)
    share, inside = cv2.blur(cover, (PATCH, PATCH)), cover >= 0.5
    clear = np.where(inside, share >= _NUCLEAR - 1e-6, share <= _NOT_NUCLEAR + 1e-6)
    places = np.argwhere(clear[_REACH:-_REACH, _REACH:-_REACH]) + _REACH
    y, x = np.random.default_rng(seed).choice(places, min(most, len(places)), replace=False).T
    pixels = cut_patches(slide, np.column_stack([x, y]), scale)
    table = colour_table(sample_tissue(slide) if standardised else None)[:, 0]
    for channel in range(3):
        pixels[:, channel] = table[:, channel][pixels[:, channel]]
    return Patches(image.dataset, image.patient, pixels, inside[y, x].astype(np.int64))


def _sample_places(
    centres: NDArray[np.float64], side: int, scale: float, count: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Model pixels within squares of ``side`` level-0 pixels, close enough to be quick to read."""
    centres = rng.choice(centres, min(len(centres), 50_000), replace=False)
    groups = [group for _, group in group_by_square(centres[:, 0], centres[:, 1], _SQUARE * scale)]
    kept = np.concatenate([groups[i] for i in rng.permutation(len(groups))[:_MOST_SQUARES]])
    places = centres[rng.choice(kept, count)] + rng.uniform(-side / 2, side / 2, (count, 2))
    return np.unique(grid_index(places, scale), axis=0)


def tissue_patches(slide: Slide, mpp: float, count: int, seed: int = 0) -> NDArray[np.uint8]:
    """Up to ``count`` patches from all over a slide's tissue."""
    tissue, scale = find_tissue(slide), mpp / slide.require_mpp()
    if not tissue.mask.any():
        return np.empty((0, 3, PATCH, PATCH), np.uint8)
    centres = from_grid(np.argwhere(tissue.mask)[:, ::-1], tissue.scale)
    places = _sample_places(centres, tissue.scale, scale, count, np.random.default_rng(seed))
    return cut_patches(slide, places, scale)


def image_patches(slide: Slide, mpp: float, count: int, seed: int) -> NDArray[np.uint8]:
    """Up to ``count`` patches: from anywhere in a small image, or from a large one's tissue."""
    scale = mpp / slide.require_mpp()
    height, width = (int(side / scale) - 2 * _REACH for side in (slide.height, slide.width))
    if min(height, width) < 1:
        raise HistonucleiError(f"{slide.name} is smaller than a patch of {PATCH * mpp:.3g} µm.")
    if max(height, width) > 4 * _SQUARE:
        return tissue_patches(slide, mpp, count, seed)
    places = np.random.default_rng(seed).choice(height * width, min(count, height * width), False)
    return cut_patches(slide, np.column_stack(np.divmod(places, height)) + _REACH, scale)


def stroke_patches(
    slide: Slide, strokes: Strokes, classes: Sequence[str], mpp: float, seed: int = 0
) -> Patches:
    """Patches under the strokes, labelled as in ``classes``, and unlabelled ones from the rest."""
    rng, scale = np.random.default_rng(seed), mpp / slide.require_mpp()
    centres, painted = strokes.painted()
    pixels = [tissue_patches(slide, mpp, _UNLABELLED_PER_SLIDE, seed)]
    labels = [np.full(len(pixels[0]), UNLABELLED)]
    for label in np.unique(painted).tolist():
        own = centres[painted == label]
        places = _sample_places(own, strokes.scale, scale, _PER_STROKE_CLASS, rng)
        pixels.append(cut_patches(slide, places, scale))
        labels.append(np.full(len(places), find_class(classes, strokes.classes[label - 1])))
    patient = f"slide-{slide.fingerprint[:12]}"
    return Patches("strokes", patient, np.concatenate(pixels), np.concatenate(labels))
