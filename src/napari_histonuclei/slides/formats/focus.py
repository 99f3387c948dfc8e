"""Find the sharpest plane of a focus stack, and tell such a stack from a pile of pictures."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ..source import Source

_SIDE = 256
#: Of a grid of windows this many across, those with most contrast are compared.
_GRID, _WINDOWS = 5, 3
#: The middle plane is where the scanner focused, so another must be clearly sharper.
_CLEARLY_SHARPER = 1.1
#: Reduced this many times, the planes of one field correlate at least so well.
_REDUCTION, _SAME_FIELD = 16, 0.7

Sample = NDArray[np.float32]


def sample_planes(count: int, open_plane: Callable[[int], Source]) -> list[Sample]:
    """For each plane, the green of the same few windows of tissue, one below the other."""
    middle = open_plane(count // 2)
    full_width, full_height = middle.levels[0][:2]
    width, height = min(_SIDE, full_width), min(_SIDE, full_height)

    def green(source: Source, corner: tuple[int, int]) -> Sample:
        return source.window(0, *corner, width, height).rgb[..., 1].astype(np.float32)

    def starts(full: int, side: int) -> list[int]:
        return sorted({int(full * (i + 0.5) / _GRID) // side * side for i in range(_GRID)})

    corners = [
        (min(x, full_width - width), min(y, full_height - height))
        for y in starts(full_height, height)
        for x in starts(full_width, width)
    ]
    corners = sorted(corners, key=lambda corner: -green(middle, corner).std())[:_WINDOWS]
    planes = (middle if plane == count // 2 else open_plane(plane) for plane in range(count))
    return [np.vstack([green(source, corner) for corner in corners]) for source in planes]


def sharpest(samples: Sequence[Sample]) -> int:
    """The position of the plane with the most fine detail."""
    detail = []
    for sample in samples:
        smooth = cv2.GaussianBlur(sample, (0, 0), 1)  # noise is no detail
        detail.append(float(cv2.Laplacian(smooth, cv2.CV_32F).std()))
    detail[len(detail) // 2] *= _CLEARLY_SHARPER
    return int(np.argmax(detail)) if max(detail) else len(detail) // 2


def show_one_field(first: Sample, second: Sample) -> bool:
    """Whether two planes show the same tissue, however they are focused."""
    size = [max(1, side // _REDUCTION) for side in first.shape[::-1]]
    a, b = (cv2.resize(one, size, interpolation=cv2.INTER_AREA).ravel() for one in (first, second))
    if not a.std() or not b.std():
        return bool(a.std() == b.std())
    return bool(np.corrcoef(a, b)[0, 1] >= _SAME_FIELD)
