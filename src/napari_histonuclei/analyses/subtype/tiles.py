"""Where a subtype model's tiles lie, in training and in use alike."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ...core.geometry import covers, grid_index, to_corner_coordinates
from ...core.grid import Bounds
from ...models.subtype.model import FIELD_TILES, Geometry
from ...slides.slide import Slide
from ...slides.source import UNREADABLE
from ...slides.tissue import TissueMask

#: A tile is wanted if this much of it is tissue, or failing any such, if it has the most there is.
_MOSTLY, _LEAST = 0.5, 0.15
#: Samples along each side of a box, on a slide and in a single field.
_SAMPLES, _FIELD_SAMPLES = 4, 16
#: Boxes grow by up to this share of one box, rather than leave a sliver for another.
_STRETCH = 0.15
#: Tiles that go through a network at once.
BATCH = 16


def tile_scale(slide: Slide, geometry: Geometry, usual_mpp: float) -> float:
    """Level-0 pixels for each pixel of a tile.

    A model that learned several magnifications takes its usual one, unless the image is coarser
    or would not fill a tile there.
    """
    unknown = slide.mpp is None and geometry.ignores_pixel_size(slide.width, slide.height)
    if geometry.resolutions is None or unknown:
        return 1.0
    mpp = slide.require_mpp()
    filling = mpp * min(slide.width, slide.height) / geometry.tile
    return float(np.clip(max(mpp, min(usual_mpp, filling)), *geometry.resolutions)) / mpp


def _spread_evenly(columns: NDArray[np.intp], rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """An order in which every beginning is an even sample: golden steps along a Z curve."""
    curve = np.zeros(len(columns), np.int64)
    for bit in range(30):
        curve |= (columns >> bit & 1) << 2 * bit | (rows >> bit & 1) << 2 * bit + 1
    along = np.argsort(curve)
    # The golden ratio's multiples never fall in step with the curve's own pattern.
    turn = np.argsort(np.argsort(np.arange(len(columns)) * 0.6180339887498949 % 1))
    return along[turn]


def plan_boxes(shape: BaseGeometry, tissue: TissueMask | None, side: float) -> NDArray[np.float64]:
    """Give the (N, 4) left, top, right and bottom of boxes about ``side`` level-0 pixels wide.

    They divide the shape's bounds evenly. Without ``tissue``, all of the shape counts.
    """
    if shape.is_empty:
        return np.empty((0, 4))
    left, top, right, bottom = shape.bounds
    columns = max(1, math.ceil((right - left) / side - _STRETCH))
    rows = max(1, math.ceil((bottom - top) / side - _STRETCH))
    x_edges, y_edges = np.linspace(left, right, columns + 1), np.linspace(top, bottom, rows + 1)

    samples = _FIELD_SAMPLES if max(columns, rows) <= FIELD_TILES else _SAMPLES
    x = np.linspace(left, right, 2 * samples * columns + 1)[1::2]
    y = np.linspace(top, bottom, 2 * samples * rows + 1)[1::2]
    inside = covers(shape, x, y[:, None])

    def share_of_each_box(mask: NDArray[np.bool_]) -> NDArray[np.float64]:
        return mask.reshape(rows, samples, columns, samples).mean(axis=(1, 3))

    shares = share_of_each_box(inside & tissue.on_grid(x, y) if tissue else inside)
    shares *= share_of_each_box(inside) >= _MOSTLY  # or it would be judged on what lies outside
    row, column = np.nonzero(shares >= np.clip(shares.max(), _LEAST, _MOSTLY))
    boxes = np.column_stack([x_edges[column], y_edges[row], x_edges[column + 1], y_edges[row + 1]])
    return boxes[_spread_evenly(column, row)]


def read_tile(
    slide: Slide, box: NDArray[np.float64], side: int, scale: float, within: Bounds | None = None
) -> NDArray[np.uint8] | None:
    """The (side, side, 3) tile around a box, or None if part of it cannot be read.

    It is moved to lie ``within`` those bounds, or the slide, and mirrored where they are small.
    """
    edges = to_corner_coordinates(within) if within else np.array([0, 0, slide.width, slide.height])
    start = grid_index(edges[:2] / scale, 1)
    extent = np.maximum(np.floor(edges[2:] / scale + 1e-6) - start, 1)
    size = np.minimum(side, extent).astype(int)
    centre = to_corner_coordinates((box[:2] + box[2:]) / 2) / scale
    corner = np.rint(centre - size / 2).clip(start, start + extent - size).astype(int)
    rgb, gaps = slide.read(*corner.tolist(), *size.tolist(), scale=scale)
    if gaps is not None and (gaps == UNREADABLE).any():
        return None
    right, bottom = (side - size).tolist()
    return np.asarray(cv2.copyMakeBorder(rgb, 0, bottom, 0, right, cv2.BORDER_REFLECT), np.uint8)
