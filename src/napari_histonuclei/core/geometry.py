"""Parts of a slide, as shapely geometry in level-0 pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from .errors import HistonucleiError

#: A shape, or x, y, width and height.
RegionLike = BaseGeometry | Sequence[float]


class Extent(Protocol):
    """What geometry needs to know of a slide."""

    name: str
    width: int
    height: int


def pixel_box(x: float, y: float, width: float, height: float) -> BaseGeometry:
    """The area of a block of pixels, whose edges lie half a pixel from the centres."""
    return shapely.box(x - 0.5, y - 0.5, x + width - 0.5, y + height - 0.5)


def resolve_region(slide: Extent, region: RegionLike | None) -> BaseGeometry:
    """The part of ``region`` that is on the slide; the whole slide for None."""
    whole = pixel_box(0, 0, slide.width, slide.height)
    if region is None:
        return whole
    if not isinstance(region, BaseGeometry):
        if len(region) != 4 or not np.isfinite(region).all() or min(region[2:]) <= 0:
            raise HistonucleiError("A region is x, y, width and height, with a positive size.")
        region = pixel_box(*region)
    inside = shapely.make_valid(region, method="structure", keep_collapsed=False) & whole
    if inside.area == 0:
        raise HistonucleiError(
            f"The region lies outside {slide.name}, which is {slide.width} × {slide.height} pixels."
        )
    return inside


def covers(
    region: BaseGeometry, x: NDArray[np.float64], y: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Which points lie in ``region``; ``x`` and ``y`` broadcast against each other.

    A point on the edge between two regions belongs to the one right of it or below it.
    """
    x, y = x + 1e-6, y + 1e-6
    left, top, right, bottom = region.bounds
    inside = ((x >= left) & (x < right)) & ((y >= top) & (y < bottom))
    if not inside.any() or region.area >= (right - left) * (bottom - top) * (1 - 1e-12):
        return inside
    # Clipping also makes a private copy, and GEOS geometry is not safe to share between threads.
    near = shapely.clip_by_rect(region, x.min() - 1, y.min() - 1, x.max() + 1, y.max() + 1)
    shapely.prepare(near)
    return np.asarray(shapely.contains_xy(near, x, y))
