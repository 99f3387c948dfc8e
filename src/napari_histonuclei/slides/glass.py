"""The colour of bare glass, which is the zero of optical density."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from .morphology import pixels_in

#: Scanners pad unscanned areas with white; values from here up count as that fill.
_FILL = 254
#: Tissue is never quite as bright as the light behind it.
_HEADROOM = 1.08
_MAX_SAMPLES = 250_000


def white_point(overview: NDArray[np.uint8], scanned: NDArray[np.bool_]) -> tuple[int, int, int]:
    """Estimate the RGB of glass from a low-power (H, W, 3) image and its scanned pixels.

    Glass is flat, close to neutral and among the brightest things in the image. Where there
    is none, the result is a neutral grey a little above the brightest tissue.
    """
    green = cv2.extractChannel(overview, 1)
    spread = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    step = max(1, int(np.sqrt(green.size / _MAX_SAMPLES)))
    sampled = scanned[::step, ::step]
    pixels = pixels_in(overview[::step, ::step], sampled)
    if not len(pixels):
        return (255, 255, 255)
    flat = spread[::step, ::step][sampled] <= 8

    # Channel by channel, since NumPy is slow to reduce rows of three.
    red, middle, blue = channels = pixels.T.astype(np.float32, order="C")
    peak, lowest = channels.max(axis=0), channels.min(axis=0)
    # A lamp's tint runs from red to blue, while both stains absorb green most.
    neutral = ((red + blue) / 2 - middle < 0.03 * peak) & (peak - lowest < 0.25 * peak)
    fill = lowest >= _FILL
    if fill.all():
        return (255, 255, 255)
    brightest = np.percentile(peak[~fill], 99.5)
    glass = flat & neutral & ~fill & (peak > 0.88 * brightest) & (peak > 60)
    # Beside a white fill, real glass is a sizeable area; beside overexposed glass it is a rim.
    if glass.sum() >= max(0.003 * len(pixels), 0.05 * fill.sum(), 4):
        r, g, b = (int(value) for value in np.median(channels.compress(glass, axis=1), axis=1))
        return (r, g, b)
    level = 255 if fill.mean() > 0.003 else int(np.clip(brightest * _HEADROOM, 60, 255))
    return (level, level, level)
