"""Where the tissue is, as opposed to glass, dirt and pen marks."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ..stains.density import optical_density
from .slide import Slide

DEFAULT_SENSITIVITY = 0.5
#: Gaps narrower than this, and enclosed spaces up to the size of a few fat cells, are tissue.
_GAP_UM = 40.0
_HOLE_UM2 = 40_000.0
#: Pen strokes are wider than this; nuclei of a similar colour are not.
_INK_UM = 30.0


@dataclass(frozen=True)
class TissueMask:
    mask: NDArray[np.bool_]
    scale: int  # level-0 pixels per mask pixel

    def cells(self, position: NDArray[np.float64], axis: int) -> NDArray[np.intp]:
        """Mask rows (axis 0) or columns (axis 1) for level-0 positions."""
        return np.clip((position + 0.5) // self.scale, 0, self.mask.shape[axis] - 1).astype(np.intp)

    def on_grid(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.bool_]:
        return self.mask[self.cells(y, 0)].take(self.cells(x, 1), axis=1)

    def contains(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        return self.mask[self.cells(xy[:, 1], 0), self.cells(xy[:, 0], 1)]


def find_tissue(
    slide: Slide, *, sensitivity: float = DEFAULT_SENSITIVITY, exclude_ink: bool = True
) -> TissueMask:
    """Find tissue in the slide's overview.

    ``sensitivity`` runs from 0 (only strongly stained tissue) to 1 (the faintest trace).
    """
    slide.require_brightfield()
    overview = slide.overview
    microns = (slide.mpp or 0.5) * overview.scale

    def disc(diameter: float) -> cv2.typing.MatLike:
        side = 2 * max(1, round(diameter / microns / 2)) + 1
        return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))

    red, green, blue = cv2.split(optical_density(overview.rgb, overview.white))
    most = np.maximum(np.maximum(red, green), blue)
    least = np.minimum(np.minimum(red, green), blue)
    faintest = 0.03 * 5 ** (1 - 2 * sensitivity)
    # Shadows, dust and the coverslip's edge are grey, while any stain has a colour.
    stained = (most > faintest) & (most - least > np.maximum(0.5 * faintest, 0.1 * most))

    excluded = overview.gaps > 0
    if exclude_ink:
        ink = cv2.morphologyEx(
            _ink_coloured(red, green, blue).view(np.uint8), cv2.MORPH_OPEN, disc(_INK_UM)
        )
        excluded |= cv2.dilate(ink, disc(_INK_UM)) > 0

    tissue = cv2.morphologyEx((stained & ~excluded).view(np.uint8), cv2.MORPH_CLOSE, disc(_GAP_UM))
    count, spaces, statistics, _ = cv2.connectedComponentsWithStats(1 - tissue, connectivity=4)
    largest = np.full(count, _HOLE_UM2 / microns**2)
    # A space that reaches the image's edge is as likely to be the glass around the section.
    on_edge = np.concatenate([spaces[0], spaces[-1], spaces[:, 0], spaces[:, -1]])
    largest[on_edge] = min(largest[0] / 8, tissue.size / 8)
    small = statistics[:, cv2.CC_STAT_AREA] < largest
    small[0] = True  # label 0 is the tissue itself
    return TissueMask(small[spaces] & ~excluded, overview.scale)


def _ink_coloured(
    red: cv2.typing.MatLike, green: cv2.typing.MatLike, blue: cv2.typing.MatLike
) -> NDArray[np.bool_]:
    """Colours that no mixture of hematoxylin, eosin and DAB gives, from optical densities."""
    green_ink = (red > 0.15) & (red > 1.3 * green) & (blue > 0.8 * green)
    blue_ink = (red > 0.3) & ((red > 1.35 * green) | ((red > 0.98 * green) & (blue < 0.25 * red)))
    dark = np.minimum(np.minimum(red, green), blue)
    black_ink = (dark > 0.5) & (dark > 0.85 * np.maximum(np.maximum(red, green), blue))
    red_ink = (green > 0.5) & (blue > 0.8 * green) & (red < 0.25 * green)
    return np.asarray(green_ink | blue_ink | black_ink | red_ink)
