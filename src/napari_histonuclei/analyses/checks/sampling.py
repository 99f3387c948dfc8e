"""Choose a few patches of tissue from all over an area, and have the network judge them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ...core.geometry import covers
from ...slides.slide import Slide
from ...slides.tissue import TissueMask
from .network import BEST_MPP, PATCH, Judgement, judge_patches

MOST_PATCHES = 64
#: Tissue is looked for on a grid of at most this many points each way.
_GRID_POINTS = 300
#: A patch with less tissue than this shows mostly the edge of a section or of a pen mark.
_LEAST_TISSUE = 0.7
#: The x and y, in a patch, of the six by six points at which that share is measured.
_PROBES = (np.indices((6, 6)).reshape(2, -1).T + 0.5) * PATCH / 6
#: One read is quicker than many while it holds at most this many times the patches' pixels.
_MOST_WASTE = 3
_NO_PATCHES = np.empty((0, PATCH, PATCH, 3), np.uint8)


class Sample(NamedTuple):
    """Patches that stand for an area of tissue."""

    judgement: Judgement
    #: Level-0 pixels per patch pixel.
    scale: float
    #: The area of all of that tissue, in level-0 pixels.
    tissue_area: float


def best_scale(slide: Slide, mpp: float) -> float:
    """Find the reduction that suits the network, if ``mpp`` is right and the image has room."""
    return max(1.0, min(BEST_MPP / mpp, slide.width / PATCH, slide.height / PATCH))


def sample_area(slide: Slide, tissue: TissueMask, area: BaseGeometry, scale: float) -> Sample:
    """Judge patches of the tissue in ``area``, read at ``scale``."""
    left, top, right, bottom = area.bounds
    x, y = _spread(left, right, PATCH * scale), _spread(top, bottom, PATCH * scale)
    rows, columns = np.nonzero(tissue.on_grid(x, y))
    centres = np.column_stack([x[columns], y[rows]])
    centres = centres[covers(area, *centres.T)]
    tissue_area = (right - left) * (bottom - top) * len(centres) / (len(x) * len(y))
    return Sample(judge_around(slide, tissue, centres, scale), scale, tissue_area)


def judge_around(
    slide: Slide, tissue: TissueMask, centres: NDArray[np.float64], scale: float
) -> Judgement:
    """Judge patches around some of the (N, 2) level-0 ``centres``, the same ones every time."""
    last_corner = np.floor(np.array([slide.width, slide.height]) / scale + 1e-6) - PATCH
    if last_corner.min() < 0:
        return judge_patches(_NO_PATCHES)
    tries = min(len(centres), 4 * MOST_PATCHES)
    chosen = np.random.default_rng(0).choice(centres, tries, replace=False)
    corners = np.rint(chosen / scale - PATCH / 2).clip(0, last_corner).astype(int)
    probes = (corners[:, None] + _PROBES) * scale
    on_tissue = tissue.contains(probes.reshape(-1, 2)).reshape(probes.shape[:2])
    corners = corners[on_tissue.mean(axis=1) >= _LEAST_TISSUE][:MOST_PATCHES]
    return judge_patches(_read_patches(slide, corners, scale))


def _read_patches(slide: Slide, corners: NDArray[np.int_], scale: float) -> NDArray[np.uint8]:
    """Read the patches at (N, 2) corners: in one piece if they lie close, as in a snapshot."""
    if not len(corners):
        return _NO_PATCHES
    left, top = first = corners.min(axis=0).tolist()
    width, height = (np.ptp(corners, axis=0) + PATCH).tolist()
    if width * height > _MOST_WASTE * len(corners) * PATCH**2:
        return np.array(
            [slide.read(x, y, PATCH, PATCH, scale=scale).rgb for x, y in corners.tolist()]
        )
    rgb = slide.read(left, top, width, height, scale=scale).rgb
    return np.array([rgb[y : y + PATCH, x : x + PATCH] for x, y in (corners - first).tolist()])


def _spread(start: float, stop: float, step: float) -> NDArray[np.float64]:
    """Divide a range into equal parts of at most ``step``, and return their middles."""
    count = min(max(math.ceil((stop - start) / step - 0.05), 1), _GRID_POINTS)
    return start + (np.arange(count) + 0.5) * (stop - start) / count
