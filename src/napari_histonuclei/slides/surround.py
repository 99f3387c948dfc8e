"""The dark area around a picture: an eyepiece's rim, or the fill of a crop or a mosaic."""

from __future__ import annotations

import cv2
import numpy as np

from .morphology import Mask, dilate, label, on_edge
from .overview import Overview

#: A surround passes less than this share of the light, ...
_MOST_LIGHT = 0.3
#: ... varies by at most this many 8-bit levels from one pixel to the next, ...
_MOST_NOISE = 4
#: ... and is larger than any clump of pigment.
_LEAST_UM2 = 1000.0


def find_surround(overview: Overview, mpp: float) -> Mask:
    """Find what is dark, even and reaches the edge of an overview with pixels of ``mpp`` µm."""
    darkest = np.multiply(overview.white, _MOST_LIGHT)
    if not (on_edge(overview.rgb) <= darkest).all(axis=1).any():
        return np.zeros(overview.gaps.shape, np.bool_)
    dark = np.greater(cv2.inRange(overview.rgb, np.zeros(3), darkest), 0)
    square = np.ones((3, 3), np.uint8)
    spread = cv2.morphologyEx(cv2.extractChannel(overview.rgb, 1), cv2.MORPH_GRADIENT, square)
    labels, statistics = label(dark & (spread <= _MOST_NOISE))
    chosen = np.zeros(len(statistics), np.bool_)
    chosen[on_edge(labels)] = True
    chosen &= statistics[:, cv2.CC_STAT_AREA] * mpp**2 >= _LEAST_UM2
    chosen[0] = False
    # Its outermost pixels are not even, since they have brighter neighbours.
    return dilate(chosen[labels], 1) & dark
