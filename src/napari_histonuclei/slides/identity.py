"""Recognise a slide again after it has been moved or renamed. Saved work depends on these."""

from __future__ import annotations

import hashlib
import math
from pathlib import Path

import numpy as np

from .colour import shows_detail
from .source import Source

_BLOCK, _BLOCKS = 1 << 16, 128
_PIXELS = 70_000_000
#: An image of up to this many pixels is quick to decode whole.
_SMALL_PIXELS = 2_000_000
_WINDOWS_ACROSS, _WINDOW = 6, 128


def file_identity(path: Path) -> str:
    """From the size and from blocks spread over the file: all of it, if it is small."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in [*range(0, size, max(_BLOCK, size // _BLOCKS)), max(0, size - _BLOCK)]:
            file.seek(start)
            digest.update(file.read(_BLOCK))
    return digest.hexdigest()


def pixel_identity(source: Source) -> str:
    """From the size and from windows spread over the coarsest level: all of it, if it is small."""
    digest = hashlib.sha256(str(source.levels[0][:2]).encode())
    level = len(source.stored_levels) - 1
    width, height = source.levels[level][:2]
    step = 512 * math.ceil(math.sqrt(width * height / _PIXELS))
    for y in range(0, height, step):
        for x in range(0, width, step):
            digest.update(source.window(level, x, y, 512, 512).rgb.tobytes())
    return digest.hexdigest()


def quick_pixel_identity(source: Source) -> str:
    """From a sample of the pixel data, and from nothing that anonymising a file changes."""
    width, height = source.levels[0][:2]
    digest = hashlib.sha256(str((width, height)).encode())
    if width * height <= _SMALL_PIXELS:
        digest.update(source.window(0, 0, 0, width, height).rgb.tobytes())
    else:
        digest.update(source.stored_digest() or _sample_of_tissue(source))
    return digest.hexdigest()


def _sample_of_tissue(source: Source) -> bytes:
    """Windows spread over the coarsest level, or a fuller digest if they show only glass."""
    level = len(source.stored_levels) - 1
    width, height = source.levels[level][:2]
    if width * height <= _SMALL_PIXELS:
        return source.window(level, 0, 0, width, height).rgb.tobytes()

    def starts(length: int) -> list[int]:
        centres = (np.arange(_WINDOWS_ACROSS) + 0.5) * length / _WINDOWS_ACROSS
        return [int(centre) // _WINDOW * _WINDOW for centre in centres]

    windows = [
        source.window(level, x, y, _WINDOW, _WINDOW).rgb
        for y in starts(height)
        for x in starts(width)
    ]
    if any(map(shows_detail, windows)):
        return b"".join(window.tobytes() for window in windows)
    return pixel_identity(source).encode()
