"""The ``log`` detector: multi-scale Laplacian of Gaussian on the hematoxylin channel."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.classes import NO_CLASS
from ...core.errors import HistonucleiError
from ...stains.deconvolution import mix
from ...stains.vectors import Stains
from ..card import ModelCard
from .architecture import GRID
from .detector import LARGEST_TILE, LOWEST_SCORE, Candidates
from .peaks import find_peaks

SMALLEST_UM, LARGEST_UM = 4.5, 8.5
_MPP = 0.5
_SCALES = 3
#: A little of the stain itself lifts nuclei whose neighbours flatten the Laplacian.
_STAIN_SHARE = 0.18
#: Gives scores about the same range as the network's.
_GAIN = 2.0


def nuclear_channel(rgb: NDArray[np.uint8], stains: Stains) -> NDArray[np.float32]:
    """The (H, W) amount of nuclear stain, which is about 1 in the slide's darkest nuclei."""
    weights = np.array([1 / stains.strengths[0], 0, 0])
    if stains.is_h_dab:
        # A counterstain is faint but its background clear, so it can be amplified more.
        # Where a nuclear marker is positive, DAB hides it.
        weights[:2] = 1.4 * weights[0], 1 / max(stains.strengths)
    return np.maximum(mix(rgb, stains, weights), 0)


class LogDetector:
    """Finds dark blobs with diameters around ``smallest_um`` to ``largest_um``.

    The scales are averaged. Taking their maximum lets the finest fire on chromatin.

    Parameters
    ----------
    smallest_um, largest_um
        Diameters of nuclei, from 2 to 40 µm.

    Examples
    --------
    >>> nuclei = detect_nuclei("case.svs", model=LogDetector(6, 12))  # doctest: +SKIP
    """

    uses_stain_vectors = True
    largest_tile = LARGEST_TILE

    def __init__(self, smallest_um: float = SMALLEST_UM, largest_um: float = LARGEST_UM) -> None:
        if not 2 <= smallest_um <= largest_um <= 40:
            raise HistonucleiError("Nucleus sizes must be between 2 and 40 µm, the smaller first.")
        # A disc answers most strongly to a Gaussian of its radius over the root of two.
        self._sigmas = np.geomspace(smallest_um, largest_um, _SCALES) / (2 * math.sqrt(2) * _MPP)
        self._radii = [math.ceil(3.5 * sigma) for sigma in self._sigmas]
        self._spacing = 1.5 * float(self._sigmas[0])
        self.halo = GRID * math.ceil((self._radii[-1] + self._spacing + 3) / GRID)
        self.fingerprint = f"log {smallest_um} {largest_um}"
        self.card = ModelCard(
            name="log",
            kind="log",
            description=(
                f"Laplacian of Gaussian on hematoxylin, for nuclei of about {smallest_um:g} to "
                f"{largest_um:g} µm. A filter with no learned weights."
            ),
            mpp=_MPP,
            threshold=0.29,
            licence="BSD-3-Clause",
        )

    def detect(self, rgb: NDArray[np.uint8], stains: Stains, device: str = "cpu") -> Candidates:
        nuclear = nuclear_channel(rgb, stains)
        response = np.zeros_like(nuclear)
        for sigma, radius in zip(self._sigmas.tolist(), self._radii, strict=True):
            blurred = cv2.GaussianBlur(nuclear, (2 * radius + 1,) * 2, sigma)
            kernel = sigma**2 * np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]])
            kernel[1, 1] += _STAIN_SHARE
            response += cv2.filter2D(blurred, -1, kernel * _GAIN / _SCALES)
        xy, height = find_peaks(response, floor=LOWEST_SCORE, radius=self._spacing)
        return Candidates(xy, np.minimum(height, 1), np.full(len(xy), NO_CLASS, np.int16))
