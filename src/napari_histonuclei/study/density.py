"""The density map: nuclei per mm² of the tissue that was searched."""

from __future__ import annotations

import copy
from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ..analyses.detection.detections import Detections
from ..core.grid import Key
from ..core.maps import SlideMap
from ..core.raster import rasterise

#: The side of a bin of the map.
BIN_UM = 32.0
#: A bin with less searched tissue than this shows no density.
_LEAST_SEARCHED = 0.1


class SearchedBins:
    """How much of each bin was searched, kept up to date tile by tile."""

    def __init__(self) -> None:
        #: For each block of the detections: its bins' shares, and its searched and unread mm².
        self._blocks: dict[Key, tuple[NDArray[np.uint8], tuple[float, float]]] = {}
        self._block_side = 1.0

    def copy(self) -> SearchedBins:
        other = copy.copy(self)
        other._blocks = dict(self._blocks)
        return other

    def update(self, detections: Detections, keys: Iterable[Key], excluded: BaseGeometry) -> None:
        self._block_side = detections.tile_size * detections.scale
        across = max(1, round(self._block_side * detections.mpp / BIN_UM))
        for key in keys:
            searched, unread = detections.coverage_without(key, excluded)
            levels = searched.view(np.uint8) * np.uint8(255)
            shares = cv2.resize(levels, (across, across), interpolation=cv2.INTER_AREA)
            searched_mm2 = np.count_nonzero(searched) * detections.sample_mm2
            unread_mm2 = np.count_nonzero(unread) * detections.sample_mm2
            self._blocks[key] = (np.asarray(shares, np.uint8), (searched_mm2, unread_mm2))

    def areas_mm2(self) -> tuple[float, float]:
        """Measure the tissue that was searched, and the tissue that could not be read."""
        areas = [areas for _, areas in self._blocks.values()]
        return float(sum(one[0] for one in areas)), float(sum(one[1] for one in areas))

    def shares(
        self, size: tuple[int, int], step: float, excluded: BaseGeometry
    ) -> NDArray[np.float32]:
        """Give the searched share of each bin, on a grid of ``size`` rows and columns.

        Points that were imported or placed by hand have no searched area, so all bins count.
        """
        if not self.areas_mm2()[0]:
            return np.asarray(~rasterise(excluded, step, (0, 0), size), np.float32)
        across = len(next(iter(self._blocks.values()))[0])
        columns, rows = np.max(list(self._blocks), axis=0) + 1
        mosaic = np.zeros((rows, across, columns, across), np.uint8)
        for (column, row), (shares, _) in self._blocks.items():
            mosaic[row, :, column] = shares
        zoom = self._block_side / across / step
        to_bins = np.array([[zoom, 0, (zoom - 1) / 2], [0, zoom, (zoom - 1) / 2]])
        levels = cv2.warpAffine(mosaic.reshape(rows * across, -1), to_bins, size[::-1])
        return np.asarray(levels / np.float32(255), np.float32)


def density_map(
    counts: NDArray[np.float32], searched: NDArray[np.float32], size: tuple[int, int], mpp: float
) -> SlideMap:
    """Divide smoothed counts by the smoothed area searched. The rest of the map is NaN.

    So the edge of a section or of an excluded area is no cold spot.
    """
    nuclei = cv2.GaussianBlur(counts * (searched > 0), (0, 0), 1)
    mm2 = cv2.GaussianBlur(searched, (0, 0), 1) * np.float32((BIN_UM / 1000) ** 2)
    density = np.full(counts.shape, np.nan, np.float32)
    np.divide(nuclei, mm2, out=density, where=searched >= _LEAST_SEARCHED)
    return SlideMap(values=density, step=BIN_UM / mpp, slide_size=size, mpp=mpp)
