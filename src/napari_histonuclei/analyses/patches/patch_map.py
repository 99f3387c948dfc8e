"""A slide's patches as a map of classes, filled in tile by tile."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ...core.errors import HistonucleiError
from ...core.geometry import join_areas
from ...core.maps import SlideMap, squares_spanning
from ...core.raster import trace
from ...core.wording import describe_area
from ...inference.tiles import Tile

MAX_MAP_BYTES = 1_000_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class PatchMap(SlideMap):
    """A ``SlideMap`` with one square for each patch, and the area that could not be read."""

    unread_mm2: float = 0.0

    @property
    def stride(self) -> float:
        """The distance between patches, in level-0 pixels."""
        return self.step

    @property
    def tissue_mm2(self) -> float:
        return float(self.class_areas_mm2().sum())


def describe_classes(class_map: SlideMap, *, shares: bool = True) -> str:
    """Say how much tissue a map covers, and each class's share of it."""
    areas = class_map.class_areas_mm2()
    if not areas.any():
        return "No tissue found."
    each = zip(class_map.classes, areas / areas.sum(), strict=True)
    listed = ": " + ", ".join(f"{name} {share:.1%}" for name, share in each)
    return f"{describe_area(areas.sum())} of tissue{listed if shares else ''}."


class PatchTile(NamedTuple):
    #: In squares of the map.
    tile: Tile
    #: (1 + classes, rows, columns): the labels, then each class's probability out of 255.
    planes: NDArray[np.uint8]
    #: (rows, columns): the tissue that could not be read.
    unread: NDArray[np.bool_]

    def cropped_to(
        self, window: tuple[int, int, int, int]
    ) -> tuple[tuple[slice, slice], NDArray[np.uint8]]:
        """Give the rows and columns that it fills in a window of the grid, and its planes there."""
        column, row, columns, rows = window
        x, y = self.tile.x - column, self.tile.y - row
        part = self.planes[:, max(0, -y) : max(0, rows - y), max(0, -x) : max(0, columns - x)]
        top, left = max(0, y), max(0, x)
        return np.s_[top : top + part.shape[1], left : left + part.shape[2]], part


class PatchCollector:
    """The planes of a map that spans ``area``, filled in as its tiles arrive."""

    def __init__(self, classes: int, stride: float, area: BaseGeometry) -> None:
        self.window = squares_spanning(area, stride)
        _, _, columns, rows = self.window
        if (1 + classes) * rows * columns > MAX_MAP_BYTES:
            raise HistonucleiError(
                f"A map of {columns:,} × {rows:,} patches is over the limit of "
                f"{MAX_MAP_BYTES // 10**9} GB. Choose a larger stride or a smaller region."
            )
        self.planes = np.zeros((1 + classes, rows, columns), np.uint8)
        self.finished: set[Tile] = set()
        self._stride = stride
        self._unread: list[BaseGeometry] = []

    def add(self, part: PatchTile) -> None:
        (rows, columns), planes = part.cropped_to(self.window)
        self.planes[:, rows, columns] = planes
        self.finished.add(part.tile)
        if part.unread.any():
            self._unread.append(trace(part.unread, self._stride, (part.tile.x, part.tile.y)))

    def unread_shape(self) -> BaseGeometry:
        """Outline the tissue that could not be read."""
        return join_areas(self._unread)
