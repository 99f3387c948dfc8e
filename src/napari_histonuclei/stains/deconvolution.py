"""Colour deconvolution (Ruifrok and Johnston, 2001) and stain normalisation."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.errors import HistonucleiError
from .density import optical_density, transmitted_light
from .vectors import H_DAB, Stains

#: How normalised H&E looks when no reference is given.
_STANDARD_H_AND_E = Stains(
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


def require_same_stains(stains: Stains, reference: Stains) -> None:
    """Refuse a reference that would repaint DAB as eosin, or eosin as DAB."""
    if stains.is_h_dab != reference.is_h_dab:
        raise HistonucleiError(
            f"The slide is stained with {' and '.join(stains.names)}, but the reference with "
            f"{' and '.join(reference.names)}. Choose a reference with the same stains."
        )


def normalise(
    rgb: NDArray[np.uint8], stains: Stains, reference: Stains | None = None
) -> NDArray[np.uint8]:
    """Repaint (H, W, 3) RGB with a reference's colours, strengths and glass, or standard ones."""
    reference = reference or (H_DAB if stains.is_h_dab else _STANDARD_H_AND_E)
    require_same_stains(stains, reference)
    gains = np.divide(reference.strengths, stains.strengths)
    if stains.is_h_dab:
        gains[1] = 1  # the amount of DAB is the result of the assay
    light = transmitted_light(mix(rgb, stains, reference.matrix * np.append(gains, 0)[:, None]))
    if min(reference.white) == 255:
        return light
    return np.asarray(cv2.transform(light, np.diag(reference.white) / 255), np.uint8)
