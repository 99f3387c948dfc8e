"""Where a subtype model's tiles lie, in training and in use alike."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ...core.geometry import covers
from ...core.grid import Bounds
from ...models.subtype.model import FIELD_TILES, Geometry
from ...slides.slide import Slide
from ...slides.source import UNREADABLE
from ...slides.tissue import TissueMask

#: A tile is wanted if this much of it is tissue, or failing any such, if it has the most there is.
_MOSTLY, _LEAST = 0.5, 0.15
_SAMPLES = 4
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


def plan_cells(region: BaseGeometry, tissue: TissueMask | None, side: float) -> NDArray[np.float64]:
    """(N, 4) left, top, right and bottom of cells about ``side`` level-0 pixels wide.

    They divide the region's bounds evenly. Without ``tissue``, all of the region counts.
    """
    left, top, right, bottom = region.bounds
    counts = [max(1, math.ceil(extent / side - 0.15)) for extent in (right - left, bottom - top)]
    edges = [np.linspace(left, right, counts[0] + 1), np.linspace(top, bottom, counts[1] + 1)]
    each = _SAMPLES * (4 if max(counts) <= FIELD_TILES else 1)
    x, y = (np.linspace(e[0], e[-1], 2 * each * (len(e) - 1) + 1)[1::2] for e in edges)
    inside = covers(region, x, y[:, None])
    shares, enclosed = (
        mask.reshape(counts[1], each, counts[0], each).mean(axis=(1, 3))
        for mask in (inside & tissue.on_grid(x, y) if tissue else inside, inside)
    )
    shares *= enclosed >= _MOSTLY  # or it would be judged on what lies outside
    rows, columns = np.nonzero(shares >= np.clip(shares.max(), _LEAST, _MOSTLY))
    cells = [edges[0][columns], edges[1][rows], edges[0][columns + 1], edges[1][rows + 1]]
    return np.column_stack(cells)[_spread_evenly(columns, rows)]


def read_tile(
    slide: Slide, cell: NDArray[np.float64], side: int, scale: float, within: Bounds | None = None
) -> NDArray[np.uint8] | None:
    """The (side, side, 3) tile around a cell, or None if part of it cannot be read.

    It is moved to lie ``within`` those bounds, or the slide, and mirrored where they are small.
    """
    edges = np.add(within, 0.5) if within else np.array([0, 0, slide.width, slide.height])
    start = np.floor(edges[:2] / scale + 0.5)
    extent = np.maximum(np.floor(edges[2:] / scale + 1e-6) - start, 1)
    size = np.minimum(side, extent).astype(int)
    centre = ((cell[:2] + cell[2:]) / 2 + 0.5) / scale
    corner = np.rint(centre - size / 2).clip(start, start + extent - size).astype(int)
    rgb, gaps = slide.read(*corner.tolist(), *size.tolist(), scale=scale)
    if gaps is not None and (gaps == UNREADABLE).any():
        return None
    right, bottom = (side - size).tolist()
    return np.asarray(cv2.copyMakeBorder(rgb, 0, bottom, 0, right, cv2.BORDER_REFLECT), np.uint8)
