"""Samples of any depth and channel count become 8-bit RGB."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .source import UNSCANNED, Pixels

GREYSCALE = "it is a greyscale image"
FLUORESCENCE = "it is a fluorescence or multichannel image"


def channel_problem(channels: int) -> str | None:
    return None if channels in (3, 4) else GREYSCALE if channels == 1 else FLUORESCENCE


def full_scale(samples: Iterable[NDArray[Any]]) -> float:
    """The value that stands for full brightness: cameras store 8 to 16 bits in 16."""
    brightest = max((float(np.nanmax(sample[..., :3])) for sample in samples), default=0.0)
    return next((top for top in (1.5, 255, 1023, 4095, 16383) if brightest <= top), 65535) // 1


def to_pixels(samples: NDArray[Any], top: float) -> Pixels:
    """Convert (H, W, channels) samples. A fourth channel is alpha, and clear means unscanned."""
    alpha = samples[..., 3] if samples.shape[2] == 4 else None
    colour = samples[..., :3] if samples.shape[2] >= 3 else samples[..., [0, 0, 0]]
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
    """Recognise greyscale and fluorescence that were saved as RGB, from (N, 3) pixels."""
    if not len(rgb):
        return None
    high, low = rgb.max(axis=1), rgb.min(axis=1)
    top = np.percentile(high, 99.5)
    midtones = np.mean((high > 0.2 * top) & (high < 0.9 * top))
    if np.mean(high - low > 1) < 0.001 and midtones > 0.05 and high.std() > 4:
        return GREYSCALE
    # Fluorescence is mostly dark, and its bright parts are pure colours, not glass or pink.
    lit = high > 0.4 * top
    if lit.any() and np.median(low) < 0.1 * top and np.median(low[lit] / high[lit]) < 0.25:
        return FLUORESCENCE
    return None
