"""Stain vectors from a sample of tissue (Macenko et al., ISBI 2009)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .density import optical_density
from .vectors import H_AND_E, H_DAB, Stains, angle_between

#: The hue of fainter pixels is mostly noise.
_MIN_DENSITY = 0.15
_EXTREME_PERCENT = 1.0
_MIN_PIXELS = 200
_MIN_SEPARATION = 10.0


def stained_densities(rgb: NDArray[np.uint8], white: Sequence[float]) -> NDArray[np.float32]:
    """The (M, 3) densities of those (N, 3) pixels that are neither clear nor opaque."""
    if not len(rgb):
        return np.empty((0, 3), np.float32)
    density = optical_density(rgb[None], white)[0]
    return density[(np.linalg.norm(density, axis=1) > _MIN_DENSITY) & (rgb.min(axis=1) > 3)]


def _extremes(density: NDArray[np.float32]) -> NDArray[np.float64]:
    """Mixtures of two stains fan out in a plane, and the pure stains are the fan's edges."""
    plane = np.linalg.eigh(density.T.astype(np.float64) @ density)[1][:, [2, 1]]
    plane[:, 0] *= np.sign(plane[:, 0].sum())
    along, across = (density @ plane).T
    edges = np.percentile(np.arctan2(across, along), [_EXTREME_PERCENT, 100 - _EXTREME_PERCENT])
    vectors = np.maximum(np.column_stack([np.cos(edges), np.sin(edges)]) @ plane.T, 0)
    return np.asarray(vectors[np.argsort(-vectors[:, 0])])  # hematoxylin absorbs more red


def fit_macenko(rgb: NDArray[np.uint8], white: Sequence[float]) -> Stains:
    """Estimate two stains from (N, 3) tissue pixels.

    A degenerate fit gives the standard H&E vectors, and ``origin`` says why.
    """
    density = stained_densities(rgb, white)

    def standard(reason: str) -> Stains:
        return fit_strengths(H_AND_E.replace(origin=f"standard H&E, because {reason}"), rgb, white)

    if len(density) < _MIN_PIXELS:
        return standard("there is too little stained tissue to estimate from")
    hematoxylin, other = _extremes(density)
    # Brown absorbs blue most and red a fair amount; orange saffron absorbs blue and green alike.
    is_dab = other[2] > 1.22 * other[1] and other[0] > 0.25 * other[2]
    if not is_dab:
        # Nothing in H&E is this blue-green, but the ink on a specimen's margin is.
        density = density[density[:, 0] < 1.2 * density[:, 1]]
        if len(density) < _MIN_PIXELS:
            return standard("only one stain was found")
        hematoxylin, other = _extremes(density)
    if angle_between(hematoxylin, other) < _MIN_SEPARATION:
        return standard("only one stain was found")
    # As a counterstain, hematoxylin is much bluer than it is beside eosin.
    if angle_between(hematoxylin, H_AND_E.vectors[0]) > (35 if is_dab else 21):
        return standard("no stain has the colour of hematoxylin")
    stains = (H_DAB if is_dab else H_AND_E).replace(
        vectors=(hematoxylin.tolist(), other.tolist()), origin="estimated by Macenko's method"
    )
    return fit_strengths(stains, rgb, white)


def fit_strengths(stains: Stains, rgb: NDArray[np.uint8], white: Sequence[float]) -> Stains:
    """Keep the vectors, and take the glass colour and the strengths from (N, 3) pixels."""
    density = stained_densities(rgb, white)
    if len(density) < _MIN_PIXELS:
        return stains.replace(white=white)
    amounts = density @ np.linalg.inv(stains.matrix)[:, :2]
    strengths = np.percentile(amounts, 99, axis=0)
    # Dense DAB is nearly black and reads as hematoxylin too, so measure that where DAB is not.
    counterstained = amounts[amounts[:, 1] < 0.1, 0]
    if stains.is_h_dab and len(counterstained) >= _MIN_PIXELS:
        strengths[0] = np.percentile(counterstained, 99)
    # The floor keeps an absent stain's noise from being amplified.
    return stains.replace(white=white, strengths=np.maximum(strengths, 0.2).tolist())
