"""Repaint what would mislead a nucleus detector: a dark surround, and a green counterstain."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.geometry import from_grid
from ..stains.vectors import H_AND_E
from .morphology import dilate, fill
from .slide import Slide
from .surround import find_surround
from .tissue import TissueMask, overview_mpp, tissue_densities

#: Methyl green absorbs six times as much red as green, and the bluest hematoxylin under twice.
_GREEN_RATIO = 2.5
#: A green counterstain covers at least this share of the stained tissue, and DAB may the rest.
_GREEN_SHARE = 0.25
_LEAST_DENSITY = 0.1
#: At a surround's edge, it is the pixels that pass less than this share of the light.
_EDGE_LIGHT = 0.2


@dataclass(frozen=True)
class Retouch:
    """What to repaint in every tile of one slide. Most slides need nothing."""

    white: tuple[int, int, int]
    #: The surround, and the same with the overview pixels that it only partly covers.
    surround: tuple[TissueMask, TissueMask] | None
    green_counterstain: bool

    def apply(self, rgb: NDArray[np.uint8], x: int, y: int, scale: float) -> NDArray[np.uint8]:
        """Repaint the result of ``slide.read(x, y, ..., scale=scale)``, leaving that unchanged."""
        if self.surround:
            height, width = rgb.shape[:2]
            at_x = from_grid(np.arange(x, x + width), scale)
            at_y = from_grid(np.arange(y, y + height), scale)
            wholly, partly = (mask.on_grid(at_x, at_y) for mask in self.surround)
            if partly.any():
                dark = cv2.inRange(rgb, np.zeros(3), np.multiply(self.white, _EDGE_LIGHT)) > 0
                rgb = rgb.copy()
                fill(rgb, wholly | (partly & dark), self.white)
        if self.green_counterstain:
            rgb = _as_hematoxylin(rgb, self.white)
        return rgb


def plan_retouch(slide: Slide, tissue: TissueMask) -> Retouch:
    """Decide, once for a slide, what its tiles need."""
    overview = slide.overview
    dark = find_surround(overview, overview_mpp(slide))
    surround = None
    if dark.any():
        surround = (TissueMask(dark, overview.scale), TissueMask(dilate(dark, 1), overview.scale))
    return Retouch(overview.white, surround, _has_green_counterstain(slide, tissue))


def _has_green_counterstain(slide: Slide, tissue: TissueMask) -> bool:
    channels = np.ascontiguousarray(tissue_densities(slide, tissue).T)
    red, green, _ = channels.compress(channels.max(axis=0) > _LEAST_DENSITY, axis=1)
    return bool(np.count_nonzero(red > _GREEN_RATIO * green) > _GREEN_SHARE * len(red))


def _as_hematoxylin(rgb: NDArray[np.uint8], white: tuple[int, int, int]) -> NDArray[np.uint8]:
    """Darken green and blue to what hematoxylin of the same red would leave. DAB is unchanged."""
    hematoxylin = np.array(H_AND_E.vectors[0])
    red_share = np.minimum(np.arange(256) / white[0], 1)[:, None]
    table = np.rint(white * red_share ** (hematoxylin / hematoxylin[0])).astype(np.uint8)
    return np.minimum(rgb, table[rgb[..., 0]])
