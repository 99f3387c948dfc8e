"""Find pen marks of any colour: ink is smooth, where tissue has nuclei.

Smooth pieces are judged first. Their hues then reveal the rest of each stroke, where it is
streaky or lies over tissue.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from .grain import LEVELS, NEIGHBOURHOOD, Texture, grain_close_up, has_closer_look
from .hues import Hues
from .morphology import (
    Mask,
    Piece,
    closing,
    dilate,
    erode,
    image_edge,
    joined_to,
    largest_pieces,
    opening,
    sample,
)
from .slide import Slide

#: Ink has less grain than this, and sharp tissue more. So has tissue that is out of focus, ...
_SMOOTH = 0.03
#: ... so ink of the tissue's own hue must have less than this.
_VERY_SMOOTH = 0.008
#: What is this smooth at low power is worth a closer look.
_FAIRLY_SMOOTH = 0.05
#: Strokes and dots are wider than this; nuclei and capillaries are not.
_STROKE_UM = 40.0
_FEWEST_PIXELS = 15
#: A stroke's smooth middle comes at least this near to the glass.
_SOFT_EDGE_UM = 40.0
#: An overview this coarse does not show nuclei.
_LOW_POWER_MPP = 6.0
#: Only the largest pieces are judged, since each may need reading at high power.
_MOST_PIECES = 24
#: A piece stands free, as a stroke on glass does, if this share of its outline is near glass.
_FREE_SHARE = 0.3
#: Eosin absorbs less blue than this for its green; red ink absorbs more.
_EOSIN_BLUE = 0.75
#: In every channel, black ink is denser than this.
_BLACK = 0.45 * LEVELS
#: Denser than this in red and green, ink hides the nuclei of the tissue under it.
_OPAQUE = round(0.75 * LEVELS)
#: A clear space narrower than this is a crack or a cell's vacuole, and not the open glass.
_GLASS_UM = 15.0
#: Green that is more than this share of the tissue is a stain.
_MOST_MARGIN_INK = 0.1
_FAINTEST_GREEN = round(0.14 * LEVELS)
#: Ink over tissue shifts the density from green to red by at least this, over at least this width.
_VEIL_DENSITY = round(0.1 * LEVELS)
_VEIL_UM = 100.0
#: That shift varies by less than this share of itself.
_VEIL_UNEVENNESS = 0.3


class Ink(NamedTuple):
    mask: Mask
    #: How many of its pixels have the grain of tissue.
    grainy_pixels: int


def find_ink(slide: Slide, stained: Mask, surround: Mask, mpp: float) -> Ink:
    """Find ink in a slide's overview, whose pixels are ``mpp`` µm wide.

    ``stained`` is whatever is coloured or dark. A ``surround`` may be the middle of a stroke.
    """
    overview = slide.overview
    texture = Texture(overview.rgb, overview.white, mpp)
    red, green, _ = texture.channels
    most_grain = _FAIRLY_SMOOTH if has_closer_look(slide) else _SMOOTH
    smooth = opening(stained & (texture.grain < most_grain), _STROKE_UM / 2 / mpp)
    bluish = stained & np.greater(cv2.subtract(red, green), _VEIL_DENSITY // 2)
    opaque = np.minimum(red, green) > _OPAQUE
    ink = np.zeros_like(stained)
    if not (smooth.any() or bluish.any() or opaque.any()):
        return Ink(ink, 0)

    grainy = erode(stained & ~dilate(smooth, NEIGHBOURHOOD), 1)
    hues = Hues(texture, grainy)
    foreign = stained & hues.foreign()
    glass = _Glass(stained, surround, mpp)
    pieces = [
        piece
        for candidates in (smooth & foreign, smooth & ~foreign)
        for piece in _wide_pieces(candidates, mpp)
        if _is_ink(slide, piece, texture, hues, glass)
    ]
    if hues.is_pink and bluish.any():
        wide = opening(bluish & foreign & ~smooth, _VEIL_UM / 2 / mpp)
        pieces += [piece for piece in _wide_pieces(wide, mpp) if _is_veil(piece, texture)]
    for piece in pieces:
        ink[piece.window] |= piece.mask

    # Black has no hue to speak of, and dark nuclei or pigment would match it.
    pens = [hues.typical(piece) for piece in pieces if not _is_black(piece, texture)]
    if pens := [pen for pen in pens if hues.is_foreign(pen)]:
        # Ink adds to the tissue's density, unlike pale stroma of much the same hue.
        usual = np.median(sample(green[grainy])) if grainy.any() else 0
        tinted = stained & hues.tinted_by(pens) & (foreign | (green > usual))
        ink |= _smears(slide, tinted & foreign & ~dilate(ink, 1), glass, mpp)
        ink = joined_to(dilate(tinted | ink, 1), ink) & (tinted | ink)
    if opaque.any():
        wide = opening(closing(opaque, _GLASS_UM / 2 / mpp), _VEIL_UM / 2 / mpp)
        for piece in _wide_pieces(wide & ~ink & ~surround, mpp):
            if _grain_of(slide, piece, texture) < _FAIRLY_SMOOTH:
                ink[piece.window] |= piece.mask
    if hues.is_pink and bluish.any():
        ink |= _margin_ink(texture, stained & ~ink)
    return Ink(ink, int(np.count_nonzero(ink & grainy)))


@dataclass
class _Glass:
    """The glass around the sections, as opposed to the spaces within them."""

    stained: Mask
    surround: Mask
    mpp: float

    @cached_property
    def _nearby(self) -> Mask:
        clear = opening(~self.stained, _GLASS_UM / 2 / self.mpp)
        outside = joined_to(clear | self.surround, image_edge(clear.shape))
        side = 2 * max(round(_SOFT_EDGE_UM / self.mpp), NEIGHBOURHOOD + 2) + 1
        return np.greater(cv2.dilate(outside.view(np.uint8), np.ones((side, side), np.uint8)), 0)

    def borders(self, piece: Piece) -> bool:
        """Tell whether a piece stands free of the tissue, as a stroke on glass does."""
        outline = piece.mask & ~erode(piece.mask, 1)
        return bool(outline.any() and self._nearby[piece.window][outline].mean() >= _FREE_SHARE)


def _wide_pieces(mask: Mask, mpp: float) -> Iterator[Piece]:
    least_area = max((_STROKE_UM / mpp) ** 2, _FEWEST_PIXELS)
    return largest_pieces(mask, least_area=least_area, most=_MOST_PIECES)


def _is_ink(slide: Slide, piece: Piece, texture: Texture, hues: Hues, glass: _Glass) -> bool:
    """Judge a smooth piece by its hue, by what surrounds it, and by its grain close up."""
    red, blue = hue = hues.typical(piece)
    green = 1 - red - blue
    like_eosin = red < green and blue < _EOSIN_BLUE * green
    is_foreign = hues.is_foreign(hue)
    # Where nuclei show, a hue that is mostly found among them is a stain's, however rare.
    if glass.mpp < _LOW_POWER_MPP and hues.tissue_area_of(hue) > np.count_nonzero(piece.mask):
        is_foreign = False
    # Colloid, serum and hyaline are smooth too, but they lie within tissue.
    if (like_eosin or not is_foreign) and not glass.borders(piece):
        return False
    return _grain_of(slide, piece, texture) < (_SMOOTH if is_foreign else _VERY_SMOOTH)


def _is_black(piece: Piece, texture: Texture) -> bool:
    return all(np.median(piece.sample(channel)) > _BLACK for channel in texture.channels)


def _grain_of(slide: Slide, piece: Piece, texture: Texture) -> float:
    if has_closer_look(slide):
        return grain_close_up(slide, piece)
    return float(np.median(piece.sample(texture.grain)))


def _smears(slide: Slide, pen_hued: Mask, glass: _Glass, mpp: float) -> Mask:
    """Find where a known pen has left streaks on the glass, which are not smooth at low power."""
    smears = np.zeros_like(pen_hued)
    if mpp < _LOW_POWER_MPP:
        return smears
    for piece in largest_pieces(
        dilate(pen_hued, 1), least_area=2 * _FEWEST_PIXELS, most=2 * _MOST_PIECES
    ):
        if not glass.borders(piece):
            continue
        if not has_closer_look(slide) or grain_close_up(slide, piece) < _FAIRLY_SMOOTH:
            smears[piece.window] |= piece.mask
    return smears & pen_hued


def _is_veil(piece: Piece, texture: Texture) -> bool:
    """Recognise clear blue or green ink over pink tissue, whose nuclei show through it.

    A blue or green stain is the colour of its own grain. Ink only adds an even tint.
    """
    inside = piece._replace(mask=erode(piece.mask, 2))
    if not inside.mask.any():
        return False
    smoothed = np.column_stack([inside.sample(part) for part in texture.channels]).astype(float)
    detail = inside.sample(texture.density) - smoothed
    tint = np.median(smoothed[:, 0] - smoothed[:, 1])
    unevenness = np.median(np.abs(detail[:, 0] - detail[:, 1]))
    red_grain, green_grain, _ = np.abs(detail).mean(axis=0)
    is_even_tint = tint > _VEIL_DENSITY and unevenness < _VEIL_UNEVENNESS * tint
    return bool(is_even_tint and red_grain < green_grain)


def _margin_ink(texture: Texture, tissue: Mask) -> Mask:
    """Find the thin, granular green ink that marks a specimen's margin."""
    red, green, blue = cv2.split(texture.density)
    absorbs_red = np.greater(red, cv2.convertScaleAbs(green, alpha=1.25))
    absorbs_blue = np.greater(blue, cv2.convertScaleAbs(green, alpha=0.8))
    is_green = absorbs_red & absorbs_blue & tissue
    if np.count_nonzero(is_green) > _MOST_MARGIN_INK * np.count_nonzero(tissue):
        return np.zeros_like(tissue)
    return is_green & np.greater(red, _FAINTEST_GREEN)
