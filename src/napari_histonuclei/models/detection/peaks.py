"""Local maxima of a response map, placed to a fraction of a pixel."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from .detector import LOWEST_SCORE

#: In heat-map pixels: the least distance between peaks, and a blur that merges ragged ones.
HEAT_PEAK_RADIUS = 2
_SMOOTHING = 0.5


def heat_peaks(logits: NDArray[np.float32]) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """The peaks of a network's map of log odds, with scores from 0 to 1."""
    heat = 1 / (1 + np.exp(-np.maximum(logits, -30)))
    smooth = np.asarray(cv2.GaussianBlur(heat, (3, 3), _SMOOTHING), np.float32)
    return find_peaks(smooth, floor=LOWEST_SCORE, radius=HEAT_PEAK_RADIUS)


@cache
def _disc(radius: float) -> NDArray[np.uint8]:
    y, x = np.ogrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1]
    return np.asarray(x * x + y * y <= radius * radius, np.uint8)


def find_peaks(
    response: NDArray[np.float32], *, floor: float, radius: float
) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Return the (N, 2) x, y and the N heights of maxima of at least ``floor``.

    A maximum is the highest pixel within ``radius`` pixels. The outermost pixels hold none.
    """
    disc = _disc(max(radius, 1.5))
    is_peak = response >= np.maximum(cv2.dilate(response, disc), floor)
    is_peak[[0, -1]] = is_peak[:, [0, -1]] = False
    y, x = np.divmod(np.flatnonzero(is_peak), response.shape[1])
    height = response[y, x]

    # Of equal pixels within reach only the first counts, so a flat top is one peak.
    dy, dx = (np.argwhere(disc) - len(disc) // 2)[: disc.sum() // 2].T
    earlier = response[
        np.maximum(y[:, None] + dy, 0), np.clip(x[:, None] + dx, 0, response.shape[1] - 1)
    ]
    first = (earlier < height[:, None]).all(axis=1)
    y, x, height = y[first], x[first], height[first]

    def vertex(before: NDArray[np.float32], after: NDArray[np.float32]) -> NDArray[np.float32]:
        return (after - before) / np.maximum(2 * (2 * height - before - after), 1e-12)

    xy = np.column_stack(
        [
            x + vertex(response[y, x - 1], response[y, x + 1]),
            y + vertex(response[y - 1, x], response[y + 1, x]),
        ]
    )
    return xy, height
