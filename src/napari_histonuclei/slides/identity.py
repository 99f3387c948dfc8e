"""Recognise a slide again after it has been moved or renamed. Saved work depends on these."""

from __future__ import annotations

import hashlib
from pathlib import Path

from .source import Source

_BLOCK, _BLOCKS = 1 << 16, 128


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
    for y in range(0, height, max(256, height // 8)):
        for x in range(0, width, max(256, width // 8)):
            digest.update(source.window(level, x, y, 256, 256).rgb.tobytes())
    return digest.hexdigest()
