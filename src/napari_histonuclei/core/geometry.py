"""Positions and areas on a slide, and the half pixel between its two kinds of coordinate.

Everything is in level-0 pixels, with whole numbers at pixel centres. Other programs, and grids of
any other step, count from the corner of the first pixel, which is at -0.5.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely.geometry.base import BaseGeometry

from .errors import HistonucleiError

#: A shape, or x, y, width and height.
RegionLike = BaseGeometry | Sequence[float]
#: Moves a point off an edge, so that it belongs to the area right of it or below it. It differs
#: in x and y, or a point on a diagonal would only slide along it and belong to neither side.
EDGE_NUDGE = (1e-6, 0.618e-6)
#: The µm per pixel of a 20x scan, for rough sizes on an image that states none.
USUAL_MPP = 0.5
_HALF_PIXEL = 0.5


class Extent(Protocol):
    """What geometry needs to know of a slide."""

    @property
    def name(self) -> str: ...
    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...


def to_corner_coordinates(positions: ArrayLike) -> NDArray[np.float64]:
    """Convert our positions to ones that count from the slide's corner."""
    return np.asarray(positions, np.float64) + _HALF_PIXEL


def from_corner_coordinates(positions: ArrayLike) -> NDArray[np.float64]:
    """Convert positions that count from the slide's corner to ours."""
    return np.asarray(positions, np.float64) - _HALF_PIXEL


def to_grid(positions: ArrayLike, step: float) -> NDArray[np.float64]:
    """Convert level-0 positions to the pixels of an image that are ``step`` times as wide."""
    return from_corner_coordinates(to_corner_coordinates(positions) / step)


def from_grid(positions: ArrayLike, step: float) -> NDArray[np.float64]:
    """Convert positions in pixels that are ``step`` level-0 pixels wide to level 0."""
    return from_corner_coordinates(to_corner_coordinates(positions) * step)


def grid_index(positions: ArrayLike, step: float) -> NDArray[np.intp]:
    """Find the square of side ``step`` that holds each level-0 position."""
    return np.floor(to_corner_coordinates(positions) / step).astype(np.intp)


def pixel_box(x: float, y: float, width: float, height: float) -> BaseGeometry:
    """Make the area of a block of pixels, whose edges lie half a pixel from the centres."""
    return shapely.box(*from_corner_coordinates([x, y, x + width, y + height]))


def whole_slide(slide: Extent) -> BaseGeometry:
    """Make the area of all of a slide's pixels."""
    return pixel_box(0, 0, slide.width, slide.height)


def valid_area(shape: BaseGeometry) -> BaseGeometry:
    """Mend a shape that crosses itself, and drop any lines and points from it."""
    mended = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    if mended.geom_type in ("Polygon", "MultiPolygon"):
        return mended
    pieces = [piece for piece in shapely.get_parts(mended) if piece.area]
    return join_areas(pieces)


def join_areas(shapes: Sequence[BaseGeometry]) -> BaseGeometry:
    """Join shapes into one area, which is empty if there are none."""
    return shapely.union_all(shapes) if len(shapes) else shapely.Polygon()


def as_shape(region: RegionLike) -> BaseGeometry:
    """Turn x, y, width and height into a shape. A shape is mended if need be."""
    if isinstance(region, BaseGeometry):
        return valid_area(region)
    is_four_numbers = np.shape(region) == (4,) and np.asarray(region).dtype.kind in "iuf"
    if not is_four_numbers or not np.isfinite(region).all() or min(region[2:]) <= 0:
        raise HistonucleiError("A region is x, y, width and height, with a positive size.")
    return pixel_box(*region)


def resolve_region(slide: Extent, region: RegionLike | None) -> BaseGeometry:
    """Give the part of ``region`` that is on the slide, or the whole slide for None."""
    if region is None:
        return whole_slide(slide)
    inside = valid_area(as_shape(region) & whole_slide(slide))
    if inside.area == 0:
        raise HistonucleiError(
            f"The region lies outside {slide.name}, which is {slide.width} × {slide.height} pixels."
        )
    return inside


def covers(region: BaseGeometry, x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.bool_]:
    """Tell which points lie in ``region``; ``x`` and ``y`` broadcast against each other.

    A point on the edge between two regions belongs to the one right of it or below it.
    """
    x, y = x + EDGE_NUDGE[0], y + EDGE_NUDGE[1]
    left, top, right, bottom = region.bounds
    inside = ((x >= left) & (x < right)) & ((y >= top) & (y < bottom))
    is_rectangle = region.area >= (right - left) * (bottom - top) * (1 - 1e-12)
    if is_rectangle or not inside.any():
        return inside
    # Clipping also makes a private copy, and GEOS geometry is not safe to share between threads.
    near = shapely.clip_by_rect(region, x.min() - 1, y.min() - 1, x.max() + 1, y.max() + 1)
    shapely.prepare(near)
    return np.asarray(shapely.contains_xy(near, x, y))
