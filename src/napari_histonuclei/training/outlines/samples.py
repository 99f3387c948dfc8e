"""Training samples: the rays around points on a rescaled and restained image, and their truth."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.rays import DIRECTIONS, RAYS
from ...models.outlines.architecture import LONGEST_RAY_UM, MPP
from ...models.outlines.sampling import DENSITY_STEP, FLARE, sample_rays, with_points_marked
from ...stains.density import optical_density
from ..detection.augment import vary_optics, vary_stains
from .examples import OutlinedImage
from .repainting import coarsen_chromatin, paint_artefacts, restain_as_h_dab

#: Natural logarithms of the zoom. Some images are enlarged to stand in for pleomorphic nuclei.
_ZOOM, _LARGE_ZOOM, _STRETCH = (-0.2, 0.3), (0.35, 1.3), 0.15
_FINE_MPP = 0.3
#: The share of images that get each treatment.
_ENLARGED, _H_DAB, _WITH_ARTEFACTS, _DETECTED, _UNMARKED = 0.45, 0.15, 0.25, 0.55, 0.12
#: The standard deviation of a point from its centroid, as a share of the nucleus's radius.
_JITTER = (0.05, 0.35)
#: Nuclei that have no point, as when a detector misses them.
_MISSED_SHARE = 0.06
#: The side of a crop, in the network's pixels, and the most samples that are taken from one.
_CROP, _MOST_SAMPLES = 288, 120
_SPECKS, _STRAY_CLICKS = 12, 1
#: A detection that misses a nucleus by no more than this is neither right nor wrong.
_NEAR_MISS_UM = 1.5
_TRUTH_STEP_UM = 0.2


class Samples(NamedTuple):
    inputs: NDArray[np.uint8]
    #: (N, RAYS) true lengths in µm, or zero where the point has no outline to learn.
    lengths: NDArray[np.float32]
    is_nucleus: NDArray[np.bool_]

    @staticmethod
    def join(parts: list[Samples]) -> Samples:
        return Samples(*map(np.concatenate, zip(*parts, strict=True)))


def draw_samples(rng: np.random.Generator, image: OutlinedImage) -> Samples:
    """Take samples from one random crop of an image."""
    # Only a fine scan stays sharp when it is enlarged.
    is_enlarged = image.mpp <= _FINE_MPP and rng.random() < _ENLARGED
    log_zoom = rng.uniform(*(_LARGE_ZOOM if is_enlarged else _ZOOM))
    zoom = image.mpp / MPP * np.exp(log_zoom + rng.uniform(-_STRETCH, _STRETCH, 2))
    full_size = np.array(image.labels.shape[::-1])
    size = np.minimum(full_size, (_CROP / zoom).astype(int))
    corner = rng.integers(full_size - size + 1)
    crop = np.s_[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]]
    new_size = np.rint(size * zoom).astype(int)
    zoom = new_size / size

    shrinks = zoom.max() < 1
    rgb = cv2.resize(
        image.rgb[crop], new_size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    )
    labels = np.asarray(
        cv2.resize(image.labels[crop], new_size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint16
    )
    density = optical_density(vary_optics(rng, np.asarray(rgb, np.uint8)), image.white, flare=FLARE)
    if is_enlarged and rng.random() < 0.5:
        coarsen_chromatin(rng, density, labels)
    if rng.random() < _H_DAB:
        density = restain_as_h_dab(rng, density, labels)
    else:
        density = vary_stains(rng, density, 1.0)

    xy = (_choose_points(rng, image) - corner + 0.5) * zoom - 0.5
    xy = xy[((xy >= 0) & (xy <= new_size - 1)).all(axis=1)]
    xy = np.vstack([xy, rng.uniform(0, new_size - 1, (_STRAY_CLICKS, 2))])
    painted = np.zeros(labels.shape, bool)
    if rng.random() < _WITH_ARTEFACTS:
        specks = rng.uniform(0, new_size - 1, (_SPECKS, 2))
        specks = specks[labels[tuple(np.rint(specks).astype(int).T[::-1])] == 0]
        painted = paint_artefacts(rng, density, specks)
        xy = np.vstack([xy, specks])

    column, row = np.rint(xy).astype(int).T
    own = np.where(painted[row, column], 0, labels[row, column])
    reach = np.ones((2 * round(_NEAR_MISS_UM / MPP) + 1,) * 2, np.uint8)
    near_miss = (own == 0) & (cv2.dilate(labels, reach)[row, column] > 0) & ~painted[row, column]
    marked = xy[: 0 if rng.random() < _UNMARKED else None]
    # Two marks in one nucleus tell the network to divide it, for which there is no truth.
    has_outline = image.is_single[own] & ((np.bincount(own)[own] == 1) | (len(marked) == 0))

    chosen = rng.permutation(len(xy))[:_MOST_SAMPLES]
    density_bytes = np.asarray(
        cv2.convertScaleAbs(density.clip(0), alpha=1 / DENSITY_STEP), np.uint8
    )
    inputs = sample_rays(with_points_marked(density_bytes, marked), xy[chosen])
    lengths = true_lengths(image.labels[crop], (xy[chosen] + 0.5) / zoom - 0.5, own[chosen], zoom)
    lengths[~has_outline[chosen]] = 0
    clear = ~near_miss[chosen]
    return Samples(inputs[clear], lengths[clear], own[chosen][clear] > 0)


def _choose_points(rng: np.random.Generator, image: OutlinedImage) -> NDArray[np.float64]:
    """Give the detector's points, or the true centres as a person might click them."""
    if rng.random() < _DETECTED:
        return image.detected + rng.normal(0, 0.2 / image.mpp, image.detected.shape)
    jitter = rng.normal(0, rng.uniform(*_JITTER), image.centres.shape) * image.radii[:, None]
    return np.asarray((image.centres + jitter)[rng.random(len(jitter)) > _MISSED_SHARE])


def true_lengths(
    labels: NDArray[np.uint16],
    xy: NDArray[np.float64],
    own: NDArray[np.uint16],
    zoom: NDArray[np.float64],
) -> NDArray[np.float32]:
    """Measure how far each ray runs within its point's ``own`` label, in µm after zooming."""
    distances = np.arange(_TRUTH_STEP_UM / 2, LONGEST_RAY_UM, _TRUTH_STEP_UM) / MPP
    offsets = ((DIRECTIONS / zoom).T[:, :, None] * distances).reshape(2, -1).astype(np.float32)
    centres = xy.astype(np.float32)
    x, y = centres[:, :1] + offsets[0], centres[:, 1:] + offsets[1]
    inside = cv2.remap(labels, x, y, cv2.INTER_NEAREST) == own[:, None]
    steps = inside.reshape(len(xy), RAYS, -1).sum(axis=2, dtype=np.uint8)
    return np.asarray(np.maximum(steps, 1) * _TRUTH_STEP_UM, np.float32)
