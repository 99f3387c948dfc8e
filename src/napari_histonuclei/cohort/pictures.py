"""A slide at low power with its tissue outlined, beside the same with a result painted on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.classes import as_rgb, map_colours
from ..slides.slide import Slide
from ..slides.source import UNREADABLE
from ..slides.tissue import TissueMask

TISSUE, UNREAD = "#0091ff", "#000000"
_SIDE = 480
_DENSITY_COLOURS = ("#2c3e9c", "#21a585", "#fde725", "#e8401c")
#: The same on every slide, so that their pictures can be compared.
_DENSITY_STOPS = (0, 4000, 8000, 12_000)
_DENSITY_UM = 20


class Picture:
    def __init__(self, slide: Slide, tissue: TissueMask) -> None:
        overview = slide.overview
        #: Level-0 pixels for each of the picture's.
        self._step = max(1, max(slide.width, slide.height) / _SIDE)
        self._size = tuple(max(1, round(side / self._step)) for side in (slide.width, slide.height))
        self._mpp = slide.mpp
        self.plain = self._shrink(overview.rgb)
        self.painted = self.plain.copy()
        self._tissue = self._sample(tissue.mask, tissue.scale)
        self._unread = self._sample(overview.gaps == UNREADABLE, overview.scale, grow=True)
        self.legend = {"tissue": TISSUE}

    def _shrink(self, image: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(cv2.resize(image, self._size, interpolation=cv2.INTER_AREA))

    def _sample(
        self, grid: NDArray[Any], step: float, origin: Sequence[float] = (0, 0), grow: bool = False
    ) -> NDArray[Any]:
        """A grid of cells ``step`` level-0 pixels wide, in the picture's pixels; 0 outside it."""
        if grow:  # so that no part is too small to show
            return (
                self._shrink(grid.astype(np.float32)) > 0
                if grid.any()
                else np.zeros(self._size[::-1], bool)
            )
        x, y = (
            ((np.arange(count) + 0.5) * self._step - start) // step
            for count, start in zip(self._size, origin, strict=True)
        )
        inside = ((y >= 0) & (y < grid.shape[0]))[:, None] & (x >= 0) & (x < grid.shape[1])
        rows = grid.take(y.astype(int), axis=0, mode="clip")
        return rows.take(x.astype(int), axis=1, mode="clip") * inside

    def _tint(self, colours: NDArray[np.uint8], where: NDArray[np.bool_]) -> None:
        blend = cv2.addWeighted(self.plain, 0.3, colours, 0.7, 0)
        cv2.copyTo(blend, where.view(np.uint8), self.painted)

    def paint_classes(
        self,
        labels: NDArray[np.uint8],
        classes: Sequence[str],
        step: float,
        origin: Sequence[float] = (0, 0),
    ) -> None:
        colours, shown = map_colours(classes), self._sample(labels, step, origin)
        self._tint(
            np.array([[0, 0, 0], *map(as_rgb, colours)], np.uint8).take(shown, axis=0), shown > 0
        )
        self.legend |= dict(zip(classes, colours, strict=True))

    def paint_density(self, xy: NDArray[np.float64]) -> None:
        assert self._mpp
        (width, height), microns = self._size, self._step * self._mpp
        x, y = ((xy + 0.5) // self._step).astype(int).clip(0, [width - 1, height - 1]).T
        counts = np.bincount(y * width + x, minlength=width * height).reshape(height, width)
        # Smoothed at a coarser size, since a wide blur of a small image is slow.
        shrink = min(1, 2 * microns / _DENSITY_UM)
        small = (max(1, round(width * shrink)), max(1, round(height * shrink)))
        density = cv2.resize(counts.astype(np.float32), small, interpolation=cv2.INTER_AREA)
        density = cv2.GaussianBlur(density, (0, 0), max(1, shrink * _DENSITY_UM / microns))
        per_mm2 = cv2.resize(density, self._size) * (1000 / microns) ** 2
        levels = np.minimum(per_mm2 * 255 / _DENSITY_STOPS[-1], 255).astype(np.uint8)
        stops, ramp = (
            np.linspace(0, _DENSITY_STOPS[-1], 256),
            np.array([*map(as_rgb, _DENSITY_COLOURS)]),
        )
        table = np.column_stack([np.interp(stops, _DENSITY_STOPS, part) for part in ramp.T])
        self._tint(table.astype(np.uint8).take(levels, axis=0), self._tissue & (per_mm2 > 10))
        names = ["few nuclei", *(f"{stop:,} per mm²" for stop in _DENSITY_STOPS[1:])]
        self.legend |= dict(zip(names, _DENSITY_COLOURS, strict=True))

    def mark_unread(self, xy: NDArray[np.float64], side: float) -> None:
        """Add squares of ``side`` level-0 pixels that could not be read at full resolution."""
        x, y = ((xy + 0.5) // self._step).astype(int).clip(0, np.subtract(self._size, 1)).T
        centres = np.zeros(self._unread.shape, np.uint8)
        centres[y, x] = 1
        self._unread |= cv2.dilate(centres, np.ones((math.ceil(side / self._step),) * 2)) > 0

    def finish(self) -> NDArray[np.uint8]:
        outlined, painted = self.plain.copy(), self.painted.copy()
        rim = cv2.morphologyEx(self._tissue.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2)))
        outlined[rim > 0] = as_rgb(TISSUE)
        if self._unread.any():
            outlined[self._unread] = painted[self._unread] = as_rgb(UNREAD)
            self.legend["could not be read"] = UNREAD
        return np.hstack([outlined, np.full_like(painted[:, :1], 255).repeat(8, axis=1), painted])
