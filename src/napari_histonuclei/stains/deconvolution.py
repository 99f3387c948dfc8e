"""Colour deconvolution (Ruifrok and Johnston, 2001) and stain normalisation."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from .density import optical_density, transmitted_light
from .vectors import H_DAB, Stains

#: How normalised H&E looks.
_REFERENCE = Stains(
    names=("hematoxylin", "eosin"),
    vectors=((0.56, 0.72, 0.41), (0.18, 0.88, 0.44)),
    strengths=(0.95, 0.45),
)


def mix(
    rgb: NDArray[np.uint8], stains: Stains, weights: NDArray[np.float64]
) -> NDArray[np.float32]:
    """Weighted sums of the three channels, in one pass. ``weights`` is (3,) or (3, 3)."""
    matrix = np.atleast_2d((np.linalg.inv(stains.matrix) @ weights).T)
    return np.asarray(cv2.transform(optical_density(rgb, stains.white), matrix), np.float32)


def stain_channel(rgb: NDArray[np.uint8], stains: Stains, channel: int) -> NDArray[np.float32]:
    """The (H, W) optical density of the first stain, the second, or the residual."""
    return mix(rgb, stains, np.eye(3)[channel])


def normalise(rgb: NDArray[np.uint8], stains: Stains) -> NDArray[np.uint8]:
    """Repaint (H, W, 3) RGB with standard colours and strengths."""
    reference = H_DAB if stains.is_h_dab else _REFERENCE
    gains = np.divide(reference.strengths, stains.strengths)
    if stains.is_h_dab:
        gains[1] = 1  # the amount of DAB is the result of the assay
    return transmitted_light(mix(rgb, stains, reference.matrix * np.append(gains, 0)[:, None]))
