"""A slide at low power with its tissue outlined, beside the same with a result painted on it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ..core.classes import ClassColours, as_rgb
from ..core.geometry import from_grid, grid_index, to_grid
from ..core.maps import SlideMap
from ..core.raster import rasterise
from ..core.regions import Region
from ..slides.slide import Slide
from ..slides.source import UNREADABLE
from ..slides.tissue import TissueMask

TISSUE, UNREAD = "#0091ff", "#000000"
_SIDE = 480
_DENSITY_COLOURS = ("#2c3e9c", "#21a585", "#fde725", "#e8401c")
#: The same on every slide, so that their pictures can be compared.
_DENSITY_STOPS = (0, 4000, 8000, 12_000)
_DENSITY_UM = 20
#: Tissue with no more nuclei per mm² than this is left unpainted.
_NO_NUCLEI = 10


@cache
def _density_palette() -> NDArray[np.uint8]:
    """Give 256 RGB colours, from no nuclei to the last stop."""
    densities = np.linspace(0, _DENSITY_STOPS[-1], 256)
    channels = np.transpose([as_rgb(colour) for colour in _DENSITY_COLOURS])
    ramps = [np.interp(densities, _DENSITY_STOPS, channel) for channel in channels]
    return np.column_stack(ramps).astype(np.uint8)


class Picture:
    """Paint any results on it, and then ``finish`` it."""

    def __init__(self, slide: Slide, tissue: TissueMask) -> None:
        overview = slide.overview
        #: Level-0 pixels for each of the picture's.
        self._step = max(1, max(slide.width, slide.height) / _SIDE)
        self._size = tuple(max(1, round(side / self._step)) for side in (slide.width, slide.height))
        self._mpp = slide.mpp
        self._colours = ClassColours()
        self.plain = self._shrink(overview.rgb)
        self.painted = self.plain.copy()
        self._tissue = self._sample(tissue.mask, tissue.scale)
        self._unread = self._touched_by(overview.gaps == UNREADABLE)
        self.legend = {"tissue": TISSUE}

    def _shrink(self, image: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(cv2.resize(image, self._size, interpolation=cv2.INTER_AREA))

    def _sample(
        self, grid: NDArray[Any], step: float, first: tuple[int, int] = (0, 0)
    ) -> NDArray[Any]:
        """Bring a grid of ``step`` level-0 pixels into the picture's pixels; 0 outside it."""
        x, y = (
            grid_index(from_grid(np.arange(count), self._step), step) - start
            for count, start in zip(self._size, first, strict=True)
        )
        inside = ((y >= 0) & (y < grid.shape[0]))[:, None] & (x >= 0) & (x < grid.shape[1])
        return grid.take(y, axis=0, mode="clip").take(x, axis=1, mode="clip") * inside

    def _touched_by(self, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Shrink a mask of the whole slide so that no part of it is too small to show."""
        if not mask.any():
            return np.zeros(self._tissue.shape, bool)
        return self._shrink(mask.astype(np.float32)) > 0

    def _tint(self, colours: NDArray[np.uint8], where: NDArray[np.bool_]) -> None:
        blend = cv2.addWeighted(self.plain, 0.3, colours, 0.7, 0)
        cv2.copyTo(blend, where.view(np.uint8), self.painted)

    def paint_classes(self, class_map: SlideMap) -> None:
        colours = self._colours.of(class_map.classes)
        shown = self._sample(class_map.labels, class_map.step, class_map.first)
        palette = np.array([[0, 0, 0], *map(as_rgb, colours)], np.uint8)
        self._tint(palette.take(shown, axis=0), shown > 0)
        for label in np.unique(shown[shown > 0]).tolist():
            self.legend[class_map.classes[label - 1]] = colours[label - 1]

    def paint_density(self, xy: NDArray[np.float64]) -> None:
        assert self._mpp
        (width, height), microns = self._size, self._step * self._mpp
        x, y = grid_index(xy, self._step).clip(0, [width - 1, height - 1]).T
        counts = np.bincount(y * width + x, minlength=width * height).reshape(height, width)
        # Smoothed at a coarser size, since a wide blur of a small image is slow.
        shrink = min(1, 2 * microns / _DENSITY_UM)
        small = (max(1, round(width * shrink)), max(1, round(height * shrink)))
        density = cv2.resize(counts.astype(np.float32), small, interpolation=cv2.INTER_AREA)
        density = cv2.GaussianBlur(density, (0, 0), max(1, shrink * _DENSITY_UM / microns))
        per_mm2 = cv2.resize(density, self._size) * (1000 / microns) ** 2
        levels = np.minimum(per_mm2 * 255 / _DENSITY_STOPS[-1], 255).astype(np.uint8)
        self._tint(_density_palette().take(levels, axis=0), self._tissue & (per_mm2 > _NO_NUCLEI))
        names = ["few nuclei", *(f"{stop:,} per mm²" for stop in _DENSITY_STOPS[1:])]
        self.legend |= dict(zip(names, _DENSITY_COLOURS, strict=True))

    def mark_unread(self, shape: BaseGeometry) -> None:
        """Add an area that could not be read at full resolution, however small."""
        if not shape.is_empty:
            grown = shape.buffer(self._step, quad_segs=1)
            self._unread |= rasterise(grown, self._step, (0, 0), self._unread.shape[:2])

    def outline_regions(self, regions: Sequence[Region]) -> None:
        for region in regions:
            colour = self._colours[region.region_class]
            rings = shapely.get_rings(shapely.get_parts(region.shape))
            lines = [np.rint(to_grid(ring.coords, self._step)).astype(np.int32) for ring in rings]
            cv2.polylines(self.painted, lines, True, as_rgb(colour), 1, cv2.LINE_AA)
            self.legend.setdefault(f"{region.region_class} region".strip(), colour)

    def finish(self) -> NDArray[np.uint8]:
        outlined, painted = self.plain.copy(), self.painted.copy()
        rim = cv2.morphologyEx(self._tissue.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2)))
        outlined[rim > 0] = as_rgb(TISSUE)
        if self._unread.any():
            outlined[self._unread] = painted[self._unread] = as_rgb(UNREAD)
            self.legend["could not be read"] = UNREAD
        return np.hstack([outlined, np.full_like(painted[:, :1], 255).repeat(8, axis=1), painted])
