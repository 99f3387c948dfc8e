"""The strokes that a person paints to teach a patch classifier, as one small image of labels."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ..core.geometry import from_grid
from ..core.grid import Key
from ..core.raster import rasterise

#: Strokes are compared and saved in squares of this side.
CHUNK = 256
#: napari's brush is quick on a layer up to this size.
_MOST_PIXELS, _LONGEST = 20_000_000, 16_384


def stroke_scale(width: int, height: int) -> int:
    """Level-0 pixels for each pixel of a slide's strokes. Saved strokes depend on this."""
    scale = 1
    while width * height / scale**2 > _MOST_PIXELS or max(width, height) / scale > _LONGEST:
        scale *= 2
    return scale


@dataclass
class Strokes:
    width: int
    height: int
    classes: list[str] = field(default_factory=list)
    #: Squares that hold paint: 0 is none, and 1 the first class.
    chunks: dict[Key, NDArray[np.uint8]] = field(default_factory=dict)

    @property
    def scale(self) -> int:
        return stroke_scale(self.width, self.height)

    @property
    def shape(self) -> tuple[int, int]:
        return -(-self.height // self.scale), -(-self.width // self.scale)

    def image(self) -> NDArray[np.uint8]:
        image = np.zeros(self.shape, np.uint8)
        for key, window in _windows(image):
            if key in self.chunks:
                window[:] = self.chunks[key][: window.shape[0], : window.shape[1]]
        return image

    def changes(self, image: NDArray[np.uint8]) -> dict[Key, NDArray[np.uint8]]:
        """The squares in which ``image`` differs."""
        changed = {}
        for key, window in _windows(image):
            if key in self.chunks or window.any():
                chunk = np.pad(window, [(0, CHUNK - side) for side in window.shape])
                if key not in self.chunks or not np.array_equal(chunk, self.chunks[key]):
                    changed[key] = chunk
        return changed

    def apply(self, changes: Mapping[Key, NDArray[np.uint8]]) -> None:
        self.chunks = {key: part for key, part in {**self.chunks, **changes}.items() if part.any()}

    def used_classes(self) -> list[str]:
        labels = {label for chunk in self.chunks.values() for label in np.unique(chunk).tolist()}
        return [self.classes[label - 1] for label in sorted(labels - {0})]

    def copy(self) -> Strokes:
        return Strokes(self.width, self.height, list(self.classes), dict(self.chunks))

    def without(self, excluded: BaseGeometry) -> Strokes:
        """Make a copy that has no paint in an excluded area, for training."""
        other = self.copy()
        for (column, row), chunk in self.chunks.items():
            inside = rasterise(excluded, self.scale, (column * CHUNK, row * CHUNK), (CHUNK, CHUNK))
            other.apply({(column, row): chunk * ~inside})
        return other

    def painted(self) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
        """The (N, 2) level-0 centres of the painted pixels, and their labels."""
        places, labels = [np.empty((0, 2), int)], [np.empty(0, np.uint8)]
        for key, chunk in sorted(self.chunks.items()):
            places.append(np.argwhere(chunk)[:, ::-1] + np.multiply(key, CHUNK))
            labels.append(chunk[chunk > 0])
        return from_grid(np.concatenate(places), self.scale), np.concatenate(labels)


def _windows(image: NDArray[np.uint8]) -> Iterator[tuple[Key, NDArray[np.uint8]]]:
    for top in range(0, image.shape[0], CHUNK):
        for left in range(0, image.shape[1], CHUNK):
            yield (left // CHUNK, top // CHUNK), image[top : top + CHUNK, left : left + CHUNK]


def pack_chunk(chunk: NDArray[np.uint8]) -> bytes:
    return zlib.compress(chunk.tobytes(), 1)


def unpack_chunk(blob: bytes) -> NDArray[np.uint8]:
    raw = zlib.decompressobj().decompress(blob, CHUNK * CHUNK + 1)
    return np.frombuffer(raw, np.uint8).reshape(CHUNK, CHUNK)
