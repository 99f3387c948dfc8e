"""Where the tissue is, as opposed to glass, dirt and pen marks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.geometry import grid_index
from ..core.warnings import ResultWarning
from ..stains.density import density_table
from .slide import Slide

DEFAULT_SENSITIVITY = 0.5
#: Gaps narrower than this, and enclosed spaces up to the size of a few fat cells, are tissue.
_GAP_UM = 40.0
_HOLE_UM2 = 40_000.0
#: A lone piece smaller than a cell is dust.
_DUST_UM2 = 200.0
#: Pen strokes are wider than this; nuclei of a similar colour are not.
_INK_UM = 30.0


@dataclass(frozen=True)
class TissueMask:
    mask: NDArray[np.bool_]
    scale: int  # level-0 pixels per mask pixel
    warnings: tuple[ResultWarning, ...] = ()

    def _squares(self, position: NDArray[np.float64], axis: int) -> NDArray[np.intp]:
        """Mask rows (axis 0) or columns (axis 1) for level-0 positions."""
        return grid_index(position, self.scale).clip(0, self.mask.shape[axis] - 1)

    def on_grid(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.bool_]:
        return self.mask[self._squares(y, 0)].take(self._squares(x, 1), axis=1)

    def contains(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        return self.mask[self._squares(xy[:, 1], 0), self._squares(xy[:, 0], 1)]


#: Detecting view after view asks for the same mask each time.
_latest: WeakKeyDictionary[Slide, tuple[tuple[float, bool], TissueMask]] = WeakKeyDictionary()


def find_tissue(
    slide: Slide, *, sensitivity: float = DEFAULT_SENSITIVITY, exclude_ink: bool = True
) -> TissueMask:
    """Find tissue in the slide's overview.

    ``sensitivity`` runs from 0 (only strongly stained tissue) to 1 (the faintest trace).
    """
    slide.require_brightfield()
    settings, tissue = _latest.get(slide, (None, None))
    if tissue is None or settings != (sensitivity, exclude_ink):
        tissue = _find(slide, sensitivity, exclude_ink)
        tissue.mask.flags.writeable = False
        _latest[slide] = ((sensitivity, exclude_ink), tissue)
    return tissue


def _find(slide: Slide, sensitivity: float, exclude_ink: bool) -> TissueMask:
    overview = slide.overview
    microns = (slide.mpp or 0.5) * overview.scale

    def disc(diameter: float) -> cv2.typing.MatLike:
        side = 2 * max(1, round(diameter / microns / 2)) + 1
        return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))

    tables = density_table(overview.white).T.copy()
    red, green, blue = map(cv2.LUT, cv2.split(overview.rgb), tables)
    most = np.maximum(np.maximum(red, green), blue)
    least = np.minimum(np.minimum(red, green), blue)
    faintest = 0.03 * 5 ** (1 - 2 * sensitivity)
    # Shadows, dust and the coverslip's edge are grey, while any stain has a colour.
    stained = (most > faintest) & (most - least > np.maximum(0.5 * faintest, 0.1 * most))

    excluded = overview.gaps > 0
    if exclude_ink:
        # No stain is green, so even the thin ink on a specimen's margin can go.
        green_ink = (red > 0.15) & (red > 1.3 * green) & (blue > 0.8 * green)
        inky = green_ink | _other_ink(red, green, blue, most, least)
        strokes = cv2.morphologyEx(inky.view(np.uint8), cv2.MORPH_OPEN, disc(_INK_UM))
        excluded |= green_ink | (cv2.dilate(strokes, disc(_INK_UM)) > 0)

    tissue = cv2.morphologyEx((stained & ~excluded).view(np.uint8), cv2.MORPH_CLOSE, disc(_GAP_UM))
    _, pieces, statistics, _ = cv2.connectedComponentsWithStats(tissue)
    dust = statistics[:, cv2.CC_STAT_AREA] < min(_DUST_UM2 / microns**2, tissue.size / 8)
    tissue[dust[np.asarray(pieces, np.int32)]] = 0
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(1 - tissue, connectivity=4)
    spaces = np.asarray(labels, np.int32)
    largest = np.full(count, _HOLE_UM2 / microns**2)
    # A space that reaches the image's edge is as likely to be the glass around the section.
    on_edge = np.concatenate([spaces[0], spaces[-1], spaces[:, 0], spaces[:, -1]])
    largest[on_edge] = min(largest[0] / 8, tissue.size / 8)
    small = statistics[:, cv2.CC_STAT_AREA] < largest
    small[0] = True  # label 0 is the tissue itself
    return TissueMask(small[spaces] & ~excluded, overview.scale)


def _other_ink(red: Any, green: Any, blue: Any, most: Any, least: Any) -> NDArray[np.bool_]:
    """Blue, black and red pen, from the optical densities and their extremes."""
    # A counterstain can be as blue as a pale pen, but nuclei make it grainy.
    even = cv2.morphologyEx(red, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < 0.2 * red
    bluish = (red > 1.35 * green) | ((red > 0.98 * green) & (blue < 0.25 * red))
    blue_ink = bluish & ((red > 0.75) | ((red > 0.2) & even))
    black_ink = (least > 0.5) & (least > 0.85 * most)
    red_ink = (green > 0.5) & (blue > 0.8 * green) & (red < 0.25 * green)
    return np.asarray(blue_ink | black_ink | red_ink)
