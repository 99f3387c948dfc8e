"""Grain: the fine texture that nuclei and fibres give to tissue, and that ink lacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..stains.density import density_table
from .morphology import Piece, erode
from .slide import Slide

#: Densities are held in bytes, for speed, with this many levels to a unit of optical density.
LEVELS = 200
#: Stray light, which keeps the noise of nearly black ink from looking like texture.
_FLARE = 0.06
#: Added to the density that grain is relative to, so that noise on glass is not grain either.
_FAINT = round(0.05 * LEVELS)
#: Grain is detail finer than this, which is about a nucleus.
_DETAIL_UM = 10.0
#: The side, in pixels, of the neighbourhood that detail is averaged over.
NEIGHBOURHOOD = 5

#: A close look is a few patches at a power that shows nuclei.
_CLOSE_MPP = 2.0
_CLOSE_PATCHES = 5
_CLOSE_SIDE = 16


class Texture:
    """The colour and grain of (H, W, 3) RGB with pixels of ``mpp`` µm."""

    def __init__(self, rgb: NDArray[np.uint8], white: tuple[int, int, int], mpp: float) -> None:
        table = np.rint(density_table(white, flare=_FLARE) * LEVELS).astype(np.uint8)
        density = cv2.LUT(rgb, table.reshape(256, 1, 3))
        side = 3 if _DETAIL_UM / mpp < 3.5 else 5
        smoothed = cv2.blur(density, (side, side))
        #: The (H, W, 3) density, in ``LEVELS``.
        self.density = np.asarray(density, np.uint8)
        #: The red, green and blue density without its detail.
        self.channels = [np.asarray(part, np.uint8) for part in cv2.split(smoothed)]
        detail = _total(cv2.split(cv2.absdiff(density, smoothed)))
        mean_detail = cv2.boxFilter(detail, cv2.CV_32F, (NEIGHBOURHOOD, NEIGHBOURHOOD))
        #: The density of the three channels together.
        self.total = _total(self.channels)
        #: The mean size of the detail, as a share of the density: 0.05 to 0.3 in most tissue.
        self.grain = np.asarray(mean_detail / (self.total + 3 * _FAINT), np.float32)


def _total(channels: Sequence[Any]) -> NDArray[np.uint16]:
    red, green, blue = channels
    return np.asarray(np.add(red, green, dtype=np.uint16) + blue)


def has_closer_look(slide: Slide) -> bool:
    """Tell whether the slide shows nuclei that its overview is too coarse to show."""
    return slide.mpp is not None and slide.mpp <= 2 * _CLOSE_MPP < slide.mpp * slide.overview.scale


def grain_close_up(slide: Slide, piece: Piece) -> float:
    """Measure the typical grain of a piece of the overview, at a power that shows nuclei.

    At low power, liver or a lake of blood can be as smooth as ink.
    """
    overview, mpp = slide.overview, slide.require_mpp()
    scale = max(1, 2 ** round(np.log2(_CLOSE_MPP / mpp)))
    inside = erode(piece.mask, _CLOSE_SIDE / 2 * scale / overview.scale)
    rows, columns = np.nonzero(inside if inside.any() else piece.mask)
    chosen = ((np.arange(_CLOSE_PATCHES) + 0.5) * len(rows) / _CLOSE_PATCHES).astype(int)
    top, left = (side.start for side in piece.window)
    centres = (np.column_stack([columns[chosen] + left, rows[chosen] + top]) + 0.5) * overview.scale
    grains = []
    for x, y in (centres / scale - _CLOSE_SIDE / 2).astype(int).tolist():
        rgb = slide.read(x, y, _CLOSE_SIDE, _CLOSE_SIDE, scale=scale).rgb
        grains.append(np.median(Texture(rgb, overview.white, mpp * scale).grain))
    return float(np.median(grains))
