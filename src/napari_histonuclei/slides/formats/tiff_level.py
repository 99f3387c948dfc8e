"""One resolution of a TIFF image, read chunk by chunk."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from ..source import Level
from .tile_codecs import decode_jpeg, jpeg2000_leaves_ycbcr, jpeg_head, ycbcr_to_rgb

_RAW_ROWS = 64
_COMPRESSION, _PHOTOMETRIC = tifffile.COMPRESSION, tifffile.PHOTOMETRIC
#: None, LZW, Deflate, PackBits and Zstandard. Image codecs convert to RGB themselves.
_KEEPS_YCBCR = (1, 5, 8, 32946, 32773, 50000)
_APERIO_YCBCR = _COMPRESSION.APERIO_JP2000_YCBC
_JPEG_2000 = (_APERIO_YCBCR, _COMPRESSION.APERIO_JP2000_RGB, _COMPRESSION.JPEG2000)
_SPREAD_CHUNKS = 37
#: A digest reads this many blocks of this many bytes, or more blocks if nothing is compressed.
_DIGEST_BLOCKS, _DIGEST_BLOCKS_UNCOMPRESSED, _DIGEST_BYTES = 16, 1024, 4096


def _stack(series: tifffile.TiffPageSeries) -> list[tuple[str, int]]:
    """The name and length of each axis along which pages are stacked."""
    count = series.ndim - len(series.keyframe.shape)
    stack = list(zip(series.axes[:count], series.shape[:count], strict=True))
    # Three grey pages along an axis with no name are red, green and blue.
    if series.keyframe.samplesperpixel == 1 and stack in ([(axis, 3)] for axis in "QIS"):
        return [("C", 3)]
    return stack


def _planes(series: tifffile.TiffPageSeries) -> NDArray[np.intp]:
    """Page numbers, with a row for each plane and a column for each channel."""
    stack = _stack(series)
    lengths = [length for _, length in stack]
    pages = np.arange(math.prod(lengths)).reshape(lengths)
    channel_axes = [at for at, (axis, _) in enumerate(stack) if axis in "CS"]
    channels = math.prod(lengths[at] for at in channel_axes)
    table = np.moveaxis(pages, channel_axes, range(-len(channel_axes), 0)).reshape(-1, channels)
    return table[:, :1] if series.keyframe.samplesperpixel >= 3 else table


def count_planes(series: tifffile.TiffPageSeries) -> int:
    """How many pictures a series holds, such as the planes of a focus stack."""
    return len(_planes(series))


def is_focus_stack(series: tifffile.TiffPageSeries) -> bool:
    """Whether the file says that its planes differ in focus alone."""
    axes = {axis for axis, length in _stack(series) if length > 1} - set("CS")
    # ImageJ calls any pile of pictures Z.
    return axes == {"Z"} and series.kind != "imagej"


class TiffLevel:
    """One plane at one resolution: a page, or one page for each channel."""

    def __init__(self, series: tifffile.TiffPageSeries, plane: int) -> None:
        self.key = key = series.keyframe
        planes = _planes(series)
        self.pages: list[Any] = [series[int(i)] for i in planes[min(plane, len(planes) - 1)]]
        self.channels = len(self.pages) * key.samplesperpixel
        self._sample_planes = key.samplesperpixel if key.planarconfig == 2 else 1
        # Uncompressed images are often one huge strip, which can be cut anywhere.
        self._raw = bool(key.is_final) and not key.is_tiled
        rows = _RAW_ROWS if self._raw else key.tilelength or key.rowsperstrip
        self.level = Level(key.imagewidth, key.imagelength, key.tilewidth or key.imagewidth, rows)
        self.across = math.ceil(self.level.width / self.level.chunk_width)
        self.down = math.ceil(self.level.height / self.level.chunk_height)
        self.plain_jpeg = (
            key.compression == _COMPRESSION.JPEG
            and key.photometric in (_PHOTOMETRIC.RGB, _PHOTOMETRIC.YCBCR)
            and (self.channels, self._sample_planes, key.bitspersample) == (3, 1, 8)
        )
        self._jpeg_head = jpeg_head(key.jpegtables, is_rgb=key.photometric == _PHOTOMETRIC.RGB)
        # Bio-Formats writes RGB under the same number.
        self._aperio_ycbcr = key.compression == _APERIO_YCBCR and bool(key.parent.is_svs)

    def lists_enough_data(self) -> bool:
        """Whether the header lists the tiles or bytes that an image of its size needs."""
        if None in self.pages:  # a file of a multi-file OME-TIFF is missing
            return False
        counts = self.pages[0].databytecounts
        if self.key.compression == _COMPRESSION.NONE and not self.key.is_tiled and all(counts):
            # Subsampled chroma takes half the room.
            return bool(2 * 8 * sum(counts) >= self.key.size * self.key.bitspersample)
        return len(counts) >= self.across * self.down * self._sample_planes

    @cached_property
    def stored(self) -> NDArray[np.bool_]:
        """For each chunk, by row and column, whether the file holds data for it."""
        if self._raw:
            return np.ones((self.down, self.across), bool)
        counts = np.asarray(self.pages[0].databytecounts[: self.down * self.across])
        return counts.reshape(self.down, self.across) > 0

    def samples(self, column: int, row: int, shrink: int = 1) -> NDArray[Any] | None:
        """A chunk as (H, W, channels), or None where the scanner stored nothing."""
        parts, data = [], b""
        for page in self.pages:
            for plane in range(self._sample_planes):
                if self._raw:
                    parts.append(self._raw_rows(page, plane, row))
                    continue
                index = (plane * self.down + row) * self.across + column
                if not page.databytecounts[index]:
                    return None
                data = _read(page, page.dataoffsets[index], page.databytecounts[index])
                if self.plain_jpeg:
                    return decode_jpeg(self._jpeg_head + data[2:], shrink)
                decoded = self.key.decode(data, index, jpegtables=self.key.jpegtables)[0]
                assert decoded is not None
                parts.append(decoded[0])
        samples = parts[0] if len(parts) == 1 else np.dstack(parts)
        if self.key.extrasamples == (tifffile.EXTRASAMPLE.UNSPECIFIED,):
            samples = samples[..., :3]  # padding, not alpha
        if self._is_still_ycbcr(data):
            return ycbcr_to_rgb(samples)
        if self.key.photometric == _PHOTOMETRIC.PALETTE and self.key.colormap is not None:
            palette = self.key.colormap.T
            spare_bits = 8 if palette.max() > 255 else 0
            return np.asarray(palette >> spare_bits, np.uint8)[samples[..., 0]]
        return samples

    def _is_still_ycbcr(self, data: bytes) -> bool:
        tagged = self._aperio_ycbcr or self.key.photometric == _PHOTOMETRIC.YCBCR
        if tagged and self.key.compression in _JPEG_2000:
            return jpeg2000_leaves_ycbcr(data, is_aperio=self._aperio_ycbcr)
        return tagged and self.key.compression in _KEEPS_YCBCR

    def _raw_rows(self, page: Any, plane: int, row: int) -> NDArray[Any]:
        assert self.key.dtype is not None
        dtype = self.key.dtype.newbyteorder(page.parent.byteorder)
        depth = self.key.samplesperpixel // self._sample_planes
        line = self.level.width * depth * dtype.itemsize
        rows = min(_RAW_ROWS, self.level.height - row * _RAW_ROWS)
        start = page.dataoffsets[0] + (plane * self.level.height + row * _RAW_ROWS) * line
        return np.frombuffer(_read(page, start, rows * line), dtype).reshape(rows, -1, depth)

    def spread(self) -> Iterator[NDArray[Any]]:
        """The samples of some chunks from all over the level."""
        rows, columns = np.nonzero(self.stored)
        for at in np.linspace(0, len(rows) - 1, min(len(rows), _SPREAD_CHUNKS)).astype(int):
            with suppress(Exception):  # damage is reported when the chunk is read for use
                if (samples := self.samples(int(columns[at]), int(rows[at]))) is not None:
                    yield samples

    def digest(self) -> bytes:
        """A digest of the stored data, wherever in the file it lies.

        The length of every compressed tile follows its content, so glass cannot hide the tissue.
        """
        page = self.pages[0]
        counts = np.asarray(page.databytecounts, "<i8")
        ends = np.cumsum(counts)
        digest = hashlib.sha256(counts.tobytes())
        compressed = self.key.compression != _COMPRESSION.NONE
        blocks = _DIGEST_BLOCKS if compressed else _DIGEST_BLOCKS_UNCOMPRESSED
        # Steps of the golden ratio never fall into step with rows of tiles.
        places = np.sort(np.arange(blocks) * (math.sqrt(5) - 1) / 2 % 1) * ends[-1]
        for place in places.astype(np.int64) if ends[-1] else ():
            index = np.searchsorted(ends, place, "right")
            left = int(ends[index] - place)
            start = page.dataoffsets[index] + int(counts[index]) - left
            with suppress(EOFError):
                digest.update(_read(page, start, min(left, _DIGEST_BYTES)))
        return digest.digest()


def _read(page: Any, offset: int, count: int) -> bytes:
    file = page.parent.filehandle
    if offset + count > file.size:
        raise EOFError
    with file.lock:
        try:
            file.open()  # it may have been closed, by us or by tifffile
            file.seek(offset)
            return bytes(file.read(count))
        except OSError:
            file.close()  # a network drive's handle stays stale, so the next try needs a new one
            raise
