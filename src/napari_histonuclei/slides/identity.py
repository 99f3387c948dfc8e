"""Recognise a slide again after it has been moved or renamed. Saved work depends on these."""

from __future__ import annotations

import hashlib
import math
from pathlib import Path

from .source import Source

_BLOCK, _BLOCKS = 1 << 16, 128
_PIXELS = 70_000_000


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
