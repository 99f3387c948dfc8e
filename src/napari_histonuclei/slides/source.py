"""What every file format provides: levels made of chunks that decode on their own."""

from __future__ import annotations

import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import cachetools
import numpy as np
from numpy.typing import NDArray

from ..core.warnings import ResultWarning

#: Values in ``Pixels.gaps``; zero is a pixel that was read.
UNSCANNED, UNREADABLE = 1, 2
_CACHE_BYTES = 192 << 20
#: Seconds to wait before each new try, when the drive fails to deliver a chunk.
_RETRY_PAUSES = (0.0, 0.05, 0.25)
#: A chunk that took over this many seconds to fail is left alone for so many times as long.
_SLOW_FAILURE, _REST_FACTOR = 0.005, 50


class Pixels(NamedTuple):
    rgb: NDArray[np.uint8]  # (H, W, 3)
    gaps: NDArray[np.uint8] | None = None  # (H, W); None where every pixel was read


class Level(NamedTuple):
    width: int
    height: int
    chunk_width: int
    chunk_height: int
    #: Level-0 pixels per pixel, along x and y.
    downsample: tuple[float, float] = (1.0, 1.0)
    #: How much of that comes from decoding a finer stored level at reduced size.
    shrink: int = 1


class PixelSize(NamedTuple):
    mpp: float
    origin: str  # where the value came from, in words

    def describe(self) -> str:
        return f"{self.mpp:.4g} µm, {self.origin}"


def gap(height: int, width: int, kind: int) -> Pixels:
    """Pixels with no data, which take no memory."""
    return Pixels(
        np.broadcast_to(np.uint8(255), (height, width, 3)),
        np.broadcast_to(np.uint8(kind), (height, width)),
    )


def measure_downsample(full: Sequence[int], reduced: Sequence[int]) -> tuple[float, float]:
    """A level's downsample, from its (width, height) and not from what the file declares.

    Scanners reduce by whole factors and round the size, so 2.0005 really is 2.
    """
    ratios = (full[0] / reduced[0], full[1] / reduced[1])
    longest = ratios[int(full[1] > full[0])]
    for whole in (2 ** round(np.log2(longest)), round(longest)):
        if whole and all(abs(f / whole - r) < 1 for f, r in zip(full, reduced, strict=True)):
            return (float(whole), float(whole))
    return ratios


class Source(ABC):
    """Subclasses decode one chunk; this class caches chunks and joins them into windows."""

    #: Why the image is not brightfield colour, if the file itself says so.
    unsuitable: str | None = None
    pixel_size: PixelSize | None = None
    #: The level-0 x, y from which QuPath counts.
    bounds_origin: tuple[int, int] = (0, 0)
    #: A unique name for the scan, where the format has one.
    scan_id: str | None = None
    #: The file's scans, of which this is number ``scene``, counted from 1.
    scene_names: tuple[str, ...] = ("Scene 1",)
    scene: int = 1
    #: The scene that opens when none is asked for.
    default_scene: int = 1
    #: Why the pixel size that the file states is not believed.
    rejected_pixel_size: str | None = None
    #: What the reader could not decide about the file.
    warnings: tuple[ResultWarning, ...] = ()

    def __init__(self, format_name: str, levels: Sequence[Level]) -> None:
        self.format_name = format_name
        self.levels = tuple(levels)
        self.stored_levels = self.levels
        #: How many chunks the drive has failed to deliver, which says nothing of the file.
        self.drive_failures = 0
        self._drive_is_down = False
        base = self.levels[0]
        # Strips span the image, so neighbouring tiles need the same few thousand rows.
        room = max(_CACHE_BYTES, 4 * base.chunk_width * min(base.chunk_height + 2400, base.height))
        self._cache_lock = threading.Condition()
        self._chunks: cachetools.LRUCache[Any, Pixels] = cachetools.LRUCache(
            room, lambda chunk: chunk.rgb.nbytes
        )
        self._damaged_until: dict[tuple[int, int, int], float] = {}
        # Through a weak reference, so that the last strong one frees the cache at once.
        self._cached_chunk = cachetools.cached(self._chunks, condition=self._cache_lock)(
            partial(Source._decode_patiently, weakref.proxy(self))
        )

    @abstractmethod
    def decode(self, level: int, column: int, row: int) -> Pixels:
        """Decode a chunk, which may be padded past the level's edge. Raise if it is damaged."""

    def stored_digest(self) -> bytes | None:
        """A digest of the stored pixel data, where that is quicker than decoding it."""
        return None

    def as_stored(self) -> Source:
        """This image with no choice of channel order or focus, as fingerprints take it."""
        return self

    def close(self) -> None:
        """Free the cached chunks and any open file. A later read opens the file again."""
        with self._cache_lock:
            self._chunks.clear()
            self._damaged_until.clear()

    def _decode_patiently(self, level: int, column: int, row: int) -> Pixels:
        """Decode a chunk, trying again if it fails, as reads from a network drive can."""
        # A drive that has gone must not cost every remaining chunk its pauses.
        for pause in () if self._drive_is_down else _RETRY_PAUSES:
            try:
                return self.decode(level, column, row)
            except OSError:
                time.sleep(pause)
            except Exception:  # some libraries report a failed read as damage
                break
        chunk = self.decode(level, column, row)
        self._drive_is_down = False
        return chunk

    def _chunk(self, level: int, column: int, row: int) -> Pixels:
        """A decoded chunk, or a gap where it cannot be read. Gaps are never cached for good."""
        info, place = self.levels[level], (level, column, row)
        height = min(info.chunk_height, info.height - row * info.chunk_height)
        width = min(info.chunk_width, info.width - column * info.chunk_width)
        started = time.monotonic()
        if self._damaged_until.get(place, 0) > started:
            return gap(height, width, UNREADABLE)
        try:
            chunk = self._cached_chunk(*place)
            if chunk.rgb.shape[0] >= height and chunk.rgb.shape[1] >= width:
                return chunk
        except MemoryError:
            raise
        except OSError:
            self._drive_is_down = True
            self.drive_failures += 1
        except Exception:  # every codec has errors of its own
            if (seconds := time.monotonic() - started) > _SLOW_FAILURE:
                self._damaged_until[place] = started + _REST_FACTOR * seconds
        return gap(height, width, UNREADABLE)

    def window(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        """Read a rectangle in a level's own pixels. What lies outside the level is unscanned."""
        info = self.levels[level]
        left, top = max(x, 0), max(y, 0)
        right, bottom = min(x + width, info.width), min(y + height, info.height)
        if left >= right or top >= bottom:
            return Pixels(*(np.array(part) for part in gap(height, width, UNSCANNED)))
        rgb = np.empty((height, width, 3), np.uint8)
        gaps = None
        if (right - left, bottom - top) != (width, height):
            rgb[:] = 255
            gaps = np.full((height, width), UNSCANNED, np.uint8)
            gaps[top - y : bottom - y, left - x : right - x] = 0
        columns = _spans(left, right, info.chunk_width, x)
        for row, from_y, to_y in _spans(top, bottom, info.chunk_height, y):
            for column, from_x, to_x in columns:
                chunk = self._chunk(level, column, row)
                rgb[to_y, to_x] = chunk.rgb[from_y, from_x]
                if chunk.gaps is not None:
                    if gaps is None:
                        gaps = np.zeros((height, width), np.uint8)
                    gaps[to_y, to_x] = chunk.gaps[from_y, from_x]
        return Pixels(rgb, gaps)

    def __deepcopy__(self, memo: dict[int, Any]) -> Source:
        return self  # read-only, and napari deep-copies layers to duplicate them


def _spans(start: int, stop: int, size: int, origin: int) -> list[tuple[int, slice, slice]]:
    """For each chunk that a range touches: its index, and the overlap in it and in the window."""
    spans = []
    for index in range(start // size, (stop - 1) // size + 1):
        first, last = max(start, index * size), min(stop, (index + 1) * size)
        inside = slice(first - index * size, last - index * size)
        spans.append((index, inside, slice(first - origin, last - origin)))
    return spans
