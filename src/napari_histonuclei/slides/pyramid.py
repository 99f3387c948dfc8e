"""Lazy pyramids of a slide, or of anything computed from it pixel by pixel."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..core.errors import HistonucleiError
from .slide import Slide

PixelMap = Callable[[NDArray[np.uint8]], NDArray[Any]]

#: napari computes the whole coarsest level when a layer is added.
_COARSEST_SIDE = 768
MAX_READ_PIXELS = 250_000_000


class LazyLevel:
    """An array that reads exactly the window that is sliced, with no task graph in between."""

    def __init__(self, slide: Slide, scale: int, pixel_map: PixelMap | None = None) -> None:
        self.slide, self._scale, self.pixel_map = slide, scale, pixel_map
        example = self._apply(np.full((1, 1, 3), 255, np.uint8))
        self.dtype = example.dtype
        # napari derives a level's scale from its shape, so the nearest size aligns best.
        sides = (max(1, round(side / scale)) for side in (slide.height, slide.width))
        self.shape = (*sides, *example.shape[2:])
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)

    def _apply(self, rgb: NDArray[np.uint8]) -> NDArray[Any]:
        return self.pixel_map(rgb) if self.pixel_map else rgb

    def _read(self, x: int, y: int, width: int, height: int) -> NDArray[np.uint8]:
        if width * height > MAX_READ_PIXELS:
            raise HistonucleiError(
                f"{width:,} × {height:,} pixels are too many to read at once. "
                "Zoom in, or let the resolution follow the zoom."
            )
        if self._scale == 1 or self._scale < self.slide.overview_scale:
            return self.slide.read(x, y, width, height, scale=self._scale).rgb
        return self.slide.overview.window(x, y, width, height, self._scale)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        keys = list(key) if isinstance(key, tuple) else [key]
        for at in [i for i, part in enumerate(keys) if part is Ellipsis]:
            keys[at : at + 1] = [slice(None)] * (self.ndim - len(keys) + 1)
        keys += [slice(None)] * (self.ndim - len(keys))
        spans = []
        for axis in (0, 1):
            picked = range(self.shape[axis])[keys[axis]]
            if isinstance(picked, int):
                spans.append((picked, 1))
                keys[axis] = 0
            else:
                ends = sorted([picked[0], picked[-1]]) if picked else [0, 0]
                spans.append((ends[0], ends[1] - ends[0] + 1))
                keys[axis] = slice(None, None, picked.step) if picked else slice(0)
        (y, height), (x, width) = spans
        return np.asarray(self._apply(self._read(x, y, width, height))[tuple(keys)])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)


def lazy_pyramid(slide: Slide, pixel_map: PixelMap | None = None) -> list[LazyLevel]:
    """Levels at every power of two, whichever of them the file stores."""
    count = 1 + max(0, math.ceil(math.log2(max(slide.width, slide.height) / _COARSEST_SIDE)))
    return [LazyLevel(slide, 2**level, pixel_map) for level in range(count)]
