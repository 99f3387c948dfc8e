"""Cut the tissue into tiles on a grid that is fixed to the slide."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely.geometry.base import BaseGeometry

from ..core.errors import HistonucleiError
from ..core.geometry import from_corner_coordinates, to_corner_coordinates
from ..models.detection.architecture import GRID
from ..slides.tissue import TissueMask

TILE_SIZE = 1024
_LARGEST_TILE = 8192


class Tile(NamedTuple):
    """A rectangle in the model's pixels, cropped from one square of the grid to what is wanted."""

    column: int
    row: int
    x: int
    y: int
    width: int
    height: int

    def bounds(self, scale: float) -> tuple[float, float, float, float]:
        """Give the left, top, right and bottom in level-0 pixels."""
        left, top = from_corner_coordinates([self.x * scale, self.y * scale]).tolist()
        return left, top, left + self.width * scale, top + self.height * scale


def grid_side(size: int) -> int:
    """Round a tile's size up to the network's grid."""
    if not 1 <= size <= _LARGEST_TILE:
        raise HistonucleiError(f"The tile size must be between 1 and {_LARGEST_TILE} pixels.")
    return GRID * math.ceil(size / GRID)


def plan_tiles(tissue: TissueMask, area: BaseGeometry, scale: float, size: int) -> list[Tile]:
    """List the tiles that hold tissue within ``area``, row by row.

    ``scale`` is level-0 pixels per model pixel.
    """
    size = grid_side(size)
    mask_pixel = tissue.scale / scale
    left, top, right, bottom = (to_corner_coordinates(area.bounds) / scale).tolist()

    def in_mask(start: float, stop: float) -> slice:
        return slice(int(start / mask_pixel), math.ceil(stop / mask_pixel))

    def crop(start: float, stop: float, occupied: ArrayLike) -> tuple[int, int]:
        """Give the start and length of the part of a side that holds tissue."""
        first, last = np.flatnonzero(occupied)[[0, -1]] + in_mask(start, stop).start
        low = GRID * int(max(start, first * mask_pixel) / GRID)
        high = GRID * math.ceil(min(stop, (last + 1) * mask_pixel) / GRID)
        return low, high - low

    tiles = []
    for row in range(int(top / size), math.ceil(bottom / size)):
        along_y = (max(top, row * size), min(bottom, (row + 1) * size))
        for column in range(int(left / size), math.ceil(right / size)):
            along_x = (max(left, column * size), min(right, (column + 1) * size))
            part = tissue.mask[in_mask(*along_y), in_mask(*along_x)]
            if part.any():
                x, width = crop(*along_x, part.any(axis=0))
                y, height = crop(*along_y, part.any(axis=1))
                tiles.append(Tile(column, row, x, y, width, height))
    return touching(tiles, area, scale)


def touching(tiles: list[Tile], shape: BaseGeometry, scale: float) -> list[Tile]:
    """List the tiles that ``shape`` reaches."""
    boxes = shapely.box(*np.reshape([tile.bounds(scale) for tile in tiles], (-1, 4)).T)
    reached = np.sort(shapely.STRtree(boxes).query(shape, predicate="intersects"))
    return [tiles[index] for index in reached]
