"""Cut the tissue into tiles on a grid that is fixed to the slide."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely.geometry.base import BaseGeometry

from ..core.errors import HistonucleiError
from ..models.detection.architecture import GRID
from ..slides.tissue import TissueMask

TILE_SIZE = 1024


class Tile(NamedTuple):
    """A rectangle in the model's pixels, cropped from one cell of the grid to what is wanted."""

    column: int
    row: int
    x: int
    y: int
    width: int
    height: int

    def bounds(self, scale: float) -> tuple[float, float, float, float]:
        """Left, top, right and bottom in level-0 pixels."""
        left, top = self.x * scale - 0.5, self.y * scale - 0.5
        return left, top, left + self.width * scale, top + self.height * scale


def plan_tiles(tissue: TissueMask, region: BaseGeometry, scale: float, size: int) -> list[Tile]:
    """The tiles that hold tissue within ``region``, row by row.

    ``scale`` is level-0 pixels per model pixel. ``size`` is rounded up to the network's grid.
    """
    if not 1 <= size <= 8192:
        raise HistonucleiError("The tile size must be between 1 and 8192 pixels.")
    size = GRID * math.ceil(size / GRID)
    per_cell = tissue.scale / scale
    left, top, right, bottom = ((edge + 0.5) / scale for edge in region.bounds)

    def cells(start: float, stop: float) -> slice:
        return slice(int(start / per_cell), math.ceil(stop / per_cell))

    def crop(start: float, stop: float, occupied: ArrayLike) -> tuple[int, int]:
        first, last = np.flatnonzero(occupied)[[0, -1]] + cells(start, stop).start
        low = GRID * int(max(start, first * per_cell) / GRID)
        return low, GRID * math.ceil(min(stop, (last + 1) * per_cell) / GRID) - low

    tiles = []
    for row in range(int(top / size), math.ceil(bottom / size)):
        along_y = (max(top, row * size), min(bottom, (row + 1) * size))
        for column in range(int(left / size), math.ceil(right / size)):
            along_x = (max(left, column * size), min(right, (column + 1) * size))
            part = tissue.mask[cells(*along_y), cells(*along_x)]
            if part.any():
                x, width = crop(*along_x, part.any(axis=0))
                y, height = crop(*along_y, part.any(axis=1))
                tiles.append(Tile(column, row, x, y, width, height))
    return [tile for tile, kept in zip(tiles, touching(tiles, region, scale), strict=True) if kept]


def touching(tiles: list[Tile], shape: BaseGeometry, scale: float) -> list[bool]:
    boxes = shapely.box(*np.reshape([tile.bounds(scale) for tile in tiles], (-1, 4)).T)
    return list(shapely.intersects(boxes, shape))
