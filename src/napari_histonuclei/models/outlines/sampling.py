"""The outline network's input: an image sampled along rays from each point."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.rays import DIRECTIONS, RAYS
from ...stains.density import density_table
from .architecture import CHANNELS, LONGEST_RAY_UM, MPP, STEPS

#: Stray light, which bounds the optical density.
FLARE = 0.06
#: The optical density of one step of an input byte.
DENSITY_STEP = float(np.log10((1 + FLARE) / FLARE)) / 255

#: Positions are rounded to this fraction of a pixel, which is exact in float32 in any window.
_SUBPIXELS = 32
#: Each point is marked by a square of this radius in pixels, too wide to slip between near rays.
_MARK_RADIUS = 1
_MARK_LEVEL = 192
#: Samples start this far apart and then spread, since most nuclei are small.
_FIRST_STEP_UM = 0.42

#: No pixel or other point that is further from a point than this changes its samples.
REACH_UM = LONGEST_RAY_UM + (_MARK_RADIUS + 3) * MPP


def _snapped(positions: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.rint(positions * _SUBPIXELS) / _SUBPIXELS)


def _sample_offsets() -> NDArray[np.float32]:
    """Give the (2, RAYS * STEPS) x and y of the samples around a point, in pixels."""
    step = np.arange(1, STEPS + 1)
    spread = (LONGEST_RAY_UM - _FIRST_STEP_UM * STEPS) * (step / STEPS) ** 3
    distances = (_FIRST_STEP_UM * step + spread) / MPP
    return _snapped(DIRECTIONS.T[:, :, None] * distances).reshape(2, -1).astype(np.float32)


_OFFSETS = _sample_offsets()


def density_bytes(rgb: NDArray[np.uint8], white: Sequence[float]) -> NDArray[np.uint8]:
    """Convert (H, W, 3) RGB to optical density, in steps of ``DENSITY_STEP``."""
    table = np.rint(density_table(white, flare=FLARE) / DENSITY_STEP).astype(np.uint8)
    return np.asarray(cv2.LUT(rgb, table.reshape(256, 1, 3)), np.uint8)


def with_points_marked(density: NDArray[np.uint8], xy: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Add a fourth channel that marks (N, 2) points, so that each nucleus knows its neighbours."""
    image = np.asarray(cv2.cvtColor(density, cv2.COLOR_RGB2RGBA), np.uint8)
    image[..., -1] = 0
    height, width = image.shape[:2]
    square = np.argwhere(np.ones((2 * _MARK_RADIUS + 1,) * 2)) - _MARK_RADIUS
    centres = np.floor(_snapped(xy) + 0.5).astype(np.intp)
    x, y = (centres[:, None] + square).reshape(-1, 2).T
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    image[y[inside], x[inside], -1] = _MARK_LEVEL
    return image


def sample_rays(image: NDArray[np.uint8], xy: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Sample a marked image around 1 to 32,766 points: (N, RAYS, STEPS * CHANNELS).

    Whatever lies beyond the image reads as glass.
    """
    centres = _snapped(xy).astype(np.float32)
    x, y = centres[:, :1] + _OFFSETS[0], centres[:, 1:] + _OFFSETS[1]
    samples = np.asarray(cv2.remap(image, x, y, cv2.INTER_LINEAR), np.uint8)
    return samples.reshape(len(xy), RAYS, STEPS * CHANNELS)
