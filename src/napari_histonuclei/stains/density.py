"""Optical density: how much light each pixel absorbs."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray


def density_table(white: Sequence[float], *, flare: float = 0.0) -> NDArray[np.float32]:
    """The (256, 3) base-10 optical density of every 8-bit value, for glass of colour ``white``.

    ``flare`` is stray light, as a share of white. It keeps noise in the darkest pixels small.
    """
    transmitted = np.maximum(np.arange(256), 1)[:, None] / np.asarray(white, np.float64)
    density = -np.log10((np.minimum(transmitted, 1) + flare) / (1 + flare))
    return np.asarray(density, np.float32)


def optical_density(
    rgb: NDArray[np.uint8], white: Sequence[float], *, flare: float = 0.0
) -> NDArray[np.float32]:
    """Convert (H, W, 3) RGB to optical density of the same shape; glass becomes zero."""
    table = density_table(white, flare=flare)
    return np.asarray(cv2.LUT(rgb, table.reshape(256, 1, 3)), np.float32)


def transmitted_light(density: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Convert (..., 3) optical density to RGB on pure white glass."""
    light = 255 * np.exp(np.maximum(density, 0) * np.float32(-np.log(10)))
    return np.asarray(np.rint(light), np.uint8)
