"""Samples of any depth and channel count become 8-bit RGB."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .source import UNSCANNED, Pixels

GREYSCALE = "it is a greyscale image"
FLUORESCENCE = "it is a fluorescence or multichannel image"

#: The brightest value at each bit depth in use. Floats that overshoot 1 a little still mean 1.
_FULL_SCALES = (1.5, *(2**bits - 1 for bits in (8, 10, 12, 14, 16, 20, 24, 31, 32, 63, 64)))
#: Grey levels vary by more than this (their standard deviation) in tissue, and less in glass.
_DETAIL = 8
#: Shares of an image's brightest value: below these a pixel is black or dark, and above it is lit.
_BLACK, _DARK, _LIT = 0.1, 0.25, 0.4
#: A colour's weakest channel over its strongest is below these if it is pure, or clearly coloured.
_PURE, _COLOURED = 0.25, 0.6
#: Through a stain, the channels correlate this well, and bright parts are this many times paler.
_STAIN_CORRELATION, _STAIN_FADING = 0.45, 1.2


def full_scale(samples: Iterable[NDArray[Any]]) -> float:
    """The value that stands for full brightness: cameras store 8 to 16 bits in 16."""
    colours = (sample[..., :3] for sample in samples)
    brightest = max(
        (float(one.max(initial=0, where=np.isfinite(one))) for one in colours), default=0
    )
    return next((top for top in _FULL_SCALES if brightest <= top), brightest) // 1


def shows_detail(rgb: NDArray[Any]) -> bool:
    """Whether an 8-bit window holds more than bare glass."""
    return bool(rgb[..., 1].std() > _DETAIL)


def alpha_is_used(samples: Iterable[NDArray[Any]]) -> bool:
    """False if a writer left the fourth channel at zero throughout a picture."""
    hides_a_picture = False
    for sample in samples:
        if sample[..., 3:].any():
            return True
        hides_a_picture |= bool(np.ptp(sample[..., 1]))
    return not hides_a_picture


def to_pixels(
    samples: NDArray[Any], top: float, order: Sequence[int] = (0, 1, 2), *, use_alpha: bool = True
) -> Pixels:
    """Convert (H, W, channels) samples, whose red, green and blue are at ``order``.

    A fourth channel is alpha, and clear means unscanned.
    """
    alpha = samples[..., 3] if samples.shape[2] == 4 and use_alpha else None
    colour = samples[..., :3] if samples.shape[2] >= 3 else samples[..., [0, 0, 0]]
    if tuple(order) != (0, 1, 2):
        colour = colour[..., list(order)]
    if colour.dtype != np.uint8:
        # For integers this equals dropping the low bits.
        scaled = (
            colour * np.float32(255) + 0.5 if top == 1 else colour * np.float32(256 / (top + 1))
        )
        colour = np.nan_to_num(scaled, nan=255).clip(0, 255).astype(np.uint8)
    gaps = None
    if alpha is not None and (clear := alpha == 0).any():
        gaps = clear * np.uint8(UNSCANNED)
    return Pixels(np.ascontiguousarray(colour), gaps)


def content_problem(rgb: NDArray[np.uint8]) -> str | None:
    """Recognise greyscale and fluorescence that were saved as RGB, from (N, 3) pixels in rows."""
    if not len(rgb):
        return None
    channels = np.ascontiguousarray(rgb.T)  # NumPy is slow to reduce rows of three
    high, low = channels.max(axis=0), channels.min(axis=0)
    top = np.percentile(high, 99.5)
    midtones = np.mean((high > 0.2 * top) & (high < 0.9 * top))
    if np.mean(high - low > 1) < 0.001 and midtones > 0.05 and high.std() > 4:
        return GREYSCALE
    if _glows_in_the_dark(high / max(top, 1), low / max(top, 1)) and not _absorbs(rgb, top):
        return FLUORESCENCE
    return None


def _glows_in_the_dark(high: NDArray[np.floating], low: NDArray[np.floating]) -> bool:
    """Whether an image is dark with bright parts, from its pixels' extreme channels (0 to 1)."""
    lit = high > _LIT
    if not lit.any():
        return False
    paleness = np.median(low[lit] / high[lit])
    if np.median(low) < _BLACK and paleness < _PURE:
        return True
    # Mixed colours count if the dark lies between the cells, and not around the picture.
    dark = high < _DARK
    is_interleaved = np.count_nonzero(np.diff(dark)) > 0.1 * np.count_nonzero(~dark)
    return bool(is_interleaved and dark.mean() > 0.15 and paleness < _COLOURED)


def _absorbs(rgb: NDArray[np.uint8], top: float) -> bool:
    """Whether the colours are those of light through a stain, however dark the stain is.

    A stain dims all three channels together, and its colour fades towards the glass. Markers
    glow independently, and keep their colour as they brighten.
    """
    seen = rgb[rgb.max(axis=1) > _BLACK * top].astype(np.float32)
    if not seen.std(axis=0).all() or np.corrcoef(seen.T).min() < _STAIN_CORRELATION:
        return False
    high = seen.max(axis=1)
    paleness = seen.min(axis=1) / high
    dim, bright = np.percentile(high, (50, 90))
    among_bright, among_dim = np.median(paleness[high >= bright]), np.median(paleness[high <= dim])
    return bool(among_bright > _STAIN_FADING * among_dim)
