"""Repaint an image in optical density: as an immunostain, with coarse chromatin, or artefacts."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from ...stains.vectors import H_AND_E, H_DAB

_HEMATOXYLIN, _DAB = np.array(H_DAB.vectors, np.float32)
_HUE_SD = 0.06
#: Ranges for an image: the counterstain's strength, what is left of the cytoplasm, and DAB's.
_COUNTERSTAIN = (0.3, 1.0)
_BACKGROUND = (0.05, 0.35)
_DAB_STRENGTH = (0.3, 2.2)

#: Chromatin is mottled at these sizes in pixels, within a rim. Strengths are natural logarithms.
_CLUMP_SIZES, _RIM_PIXELS = (2, 4, 9), 1.5
_CLUMP_SD, _CLEARING = (0, 0.3), (-0.5, 0.1)

#: The red, green and blue optical density of each artefact, and the range of its radius in pixels.
_CARBON = ((1.25, 1.25, 1.25), (1.5, 8))
_ARTEFACTS = (
    *[_CARBON] * 6,
    ((1.2, 0.45, 0.8), (3, 14)),  # green ink
    ((1.3, 0.6, 0.1), (3, 14)),  # blue ink
    ((0.1, 1.0, 1.0), (3, 14)),  # red ink
    (tuple(0.9 * np.array(H_AND_E.vectors[1])), (3, 12)),  # keratin, which takes up only eosin
)
_ARTEFACT_CORNERS = 12
_OPACITY = (0.7, 1.0)
#: Carbon lies mostly as heaps of grains, in macrophages.
_GRANULAR_SHARE, _GRAIN_RADII = 0.7, (0.3, 1.6)


def _blurred(mask: NDArray[np.float32], sigma: float) -> NDArray[np.float32]:
    return np.asarray(cv2.GaussianBlur(mask, (5, 5), sigma), np.float32)


def restain_as_h_dab(
    rng: np.random.Generator, density: NDArray[np.float32], labels: NDArray[np.uint16]
) -> NDArray[np.float32]:
    """Make H&E look like a nuclear immunostain: no eosin, and DAB in some of the nuclei."""
    count = int(labels.max()) + 1
    is_positive = rng.random(count) < rng.uniform(0.1, 0.8)
    strengths = (is_positive * rng.uniform(*_DAB_STRENGTH, count)).astype(np.float32)
    strengths[0] = 0
    chromatin = density[..., 0]  # eosin absorbs next to no red
    in_nucleus = _blurred((labels > 0).astype(np.float32), 1)
    counterstain = rng.uniform(*_COUNTERSTAIN) * chromatin * (1 + 0.5 * in_nucleus)
    counterstain += rng.uniform(*_BACKGROUND) * density[..., 1]
    dab = _blurred(strengths[labels], 0.8) * (chromatin + rng.uniform(0, 0.3))
    hues = np.array([_HEMATOXYLIN, _DAB]) + rng.normal(0, _HUE_SD, (2, 3))
    return np.asarray(cv2.transform(cv2.merge([counterstain, dab]), hues.T), np.float32)


def coarsen_chromatin(
    rng: np.random.Generator, density: NDArray[np.float32], labels: NDArray[np.uint16]
) -> None:
    """Give nuclei the clumps and clearings of a high-grade tumour's, in place."""
    depth = cv2.distanceTransform((labels > 0).astype(np.uint8), cv2.DIST_L2, 3)
    within_rim = np.clip(depth / _RIM_PIXELS - 1, 0, 1)
    log_gain = np.full(labels.shape, rng.uniform(*_CLEARING), np.float32)
    for size in _CLUMP_SIZES:
        coarse = rng.normal(0, rng.uniform(*_CLUMP_SD), np.array(labels.shape) // size + 2)
        log_gain += cv2.resize(coarse, labels.shape[::-1], interpolation=cv2.INTER_CUBIC)
    density *= np.exp(log_gain * within_rim)[..., None]


def paint_artefacts(
    rng: np.random.Generator, density: NDArray[np.float32], xy: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Paint specks of one artefact at (N, 2) points, in place. Returns the pixels covered."""
    colour, radii = _ARTEFACTS[rng.integers(len(_ARTEFACTS))]
    is_granular = colour == _CARBON[0] and rng.random() < _GRANULAR_SHARE
    turn = np.linspace(0, 2 * np.pi, _ARTEFACT_CORNERS, endpoint=False)
    circle = np.column_stack([np.cos(turn), np.sin(turn)])
    mask = np.zeros(density.shape[:2], np.float32)
    for centre in xy:
        if is_granular:
            for grain in centre + rng.normal(0, rng.uniform(1, 4), (rng.integers(4, 25), 2)):
                radius = round(16 * rng.uniform(*_GRAIN_RADII))
                cv2.circle(
                    mask, np.rint(16 * grain).astype(int).tolist(), radius, (1,), -1, shift=4
                )
            continue
        ragged = np.exp(rng.normal(0, rng.uniform(0, 0.3), (_ARTEFACT_CORNERS, 1)))
        corners = centre + circle * ragged * rng.uniform(*radii) * rng.uniform(0.7, 1.2, 2)
        cv2.fillPoly(mask, [np.rint(corners).astype(np.int32)], (1,))
    opacity = _blurred(mask, rng.uniform(0.3, 1.0))[..., None] * np.float32(rng.uniform(*_OPACITY))
    paint = np.multiply(colour, rng.uniform(0.7, 1.05) * rng.normal(1, 0.04, 3), dtype=np.float32)
    density += opacity * (paint - density)
    mask[tuple(np.rint(xy).astype(int).T[::-1])] = 1  # a point between grains is on the speck too
    return mask > 0
