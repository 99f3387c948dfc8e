"""SVS, OME-TIFF and plain TIFF, decoded tile by tile: several times faster than OpenSlide."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg
import tifffile
from numpy.typing import NDArray

from ...core.errors import HistonucleiError
from .. import colour
from ..pixel_size import declared_pixel_size
from ..source import UNSCANNED, Level, Pixels, PixelSize, Source, gap, measure_downsample
from .scenes import StoredImage, find_scans, require_scene, scene_names

#: The most pixels that a file may force us to decode in one piece.
MAX_FLAT_PIXELS = 400_000_000
_RAW_ROWS = 64
#: Tells libjpeg that the components are R, G and B, as they are in Aperio's tiles.
_ADOBE_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
#: None, LZW, Deflate, PackBits and Zstandard. Image codecs convert to RGB themselves.
_KEEPS_YCBCR = (1, 5, 8, 32946, 32773, 50000)
_PHOTOMETRIC = tifffile.PHOTOMETRIC


class _StoredLevel:
    """One resolution of the image: a page, or one page for each channel."""

    def __init__(self, series: tifffile.TiffPageSeries) -> None:
        self.key = key = series.keyframe
        self.pages = _middle_plane_pages(series)
        self.channels = len(self.pages) * key.samplesperpixel
        self.planes = key.samplesperpixel if key.planarconfig == 2 else 1
        # Uncompressed images are often one huge strip, which can be cut anywhere.
        self.raw = bool(key.is_final) and not key.is_tiled
        rows = _RAW_ROWS if self.raw else key.tilelength or key.rowsperstrip
        self.level = Level(key.imagewidth, key.imagelength, key.tilewidth or key.imagewidth, rows)
        self.across = math.ceil(self.level.width / self.level.chunk_width)
        self.down = math.ceil(self.level.height / self.level.chunk_height)
        self.plain_jpeg = (
            key.compression == tifffile.COMPRESSION.JPEG
            and key.photometric in (_PHOTOMETRIC.RGB, _PHOTOMETRIC.YCBCR)
            and (self.channels, self.planes, key.bitspersample) == (3, 1, 8)
        )
        self._jpeg_head = (
            b"\xff\xd8"
            + (_ADOBE_RGB if key.photometric == _PHOTOMETRIC.RGB else b"")
            + (key.jpegtables or b"")[2:-2]
        )

    def samples(self, column: int, row: int, shrink: int = 1) -> NDArray[Any] | None:
        """A chunk as (H, W, channels), or None where the scanner stored nothing."""
        parts = []
        for page in self.pages:
            for plane in range(self.planes):
                if self.raw:
                    parts.append(self._raw_rows(page, plane, row))
                    continue
                index = (plane * self.down + row) * self.across + column
                if not page.databytecounts[index]:
                    return None
                data = _read(page, page.dataoffsets[index], page.databytecounts[index])
                if self.plain_jpeg:
                    return self._decode_jpeg(data, shrink)
                decoded = self.key.decode(data, index, jpegtables=self.key.jpegtables)[0]
                assert decoded is not None
                parts.append(decoded[0])
        samples = parts[0] if len(parts) == 1 else np.dstack(parts)
        if self.key.extrasamples == (tifffile.EXTRASAMPLE.UNSPECIFIED,):
            samples = samples[..., :3]  # padding, not alpha
        if self.key.photometric == _PHOTOMETRIC.YCBCR and self.key.compression in _KEEPS_YCBCR:
            return cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
        if self.key.photometric == _PHOTOMETRIC.PALETTE and self.key.colormap is not None:
            palette = self.key.colormap.T
            return np.asarray(palette >> (8 if palette.max() > 255 else 0), np.uint8)[
                samples[..., 0]
            ]
        return samples

    def _raw_rows(self, page: Any, plane: int, row: int) -> NDArray[Any]:
        assert self.key.dtype is not None
        dtype = self.key.dtype.newbyteorder(page.parent.byteorder)
        depth = self.key.samplesperpixel // self.planes
        line = self.level.width * depth * dtype.itemsize
        rows = min(_RAW_ROWS, self.level.height - row * _RAW_ROWS)
        start = page.dataoffsets[0] + (plane * self.level.height + row * _RAW_ROWS) * line
        return np.frombuffer(_read(page, start, rows * line), dtype).reshape(rows, -1, depth)

    def _decode_jpeg(self, data: bytes, shrink: int) -> NDArray[np.uint8]:
        stream = self._jpeg_head + data[2:]
        height, width = simplejpeg.decode_jpeg_header(stream)[:2]
        rgb = simplejpeg.decode_jpeg(
            stream,
            min_height=-(-height // shrink),
            min_width=-(-width // shrink),
            min_factor=shrink,
        )
        return np.asarray(rgb, np.uint8)


def _read(page: Any, offset: int, count: int) -> bytes:
    file = page.parent.filehandle
    if offset + count > file.size:
        raise EOFError
    with file.lock:
        file.open()  # tifffile closes the other files of a multi-file OME-TIFF
        file.seek(offset)
        return bytes(file.read(count))


def _middle_plane_pages(series: tifffile.TiffPageSeries) -> list[Any]:
    """The pages of one plane: every channel, the middle focus, the first of anything else."""
    stacked = series.ndim - len(series.keyframe.shape)
    axes, shape = series.axes[:stacked], series.shape[:stacked]
    grey_planes = series.keyframe.samplesperpixel == 1 and shape == (3,) and axes in "QIS"
    choice = tuple(
        slice(None) if axis in "CS" or grey_planes else size // 2 if axis == "Z" else 0
        for axis, size in zip(axes, shape, strict=True)
    )
    indices = np.arange(math.prod(shape)).reshape(shape)[choice].ravel()
    if series.keyframe.samplesperpixel >= 3:
        indices = indices[:1]
    return [series[int(index)] for index in indices]


class TiffSource(Source):
    def __init__(self, path: Path, scene: int | None = None) -> None:
        self._file = file = tifffile.TiffFile(path)
        file.filehandle.set_lock(True)
        images = [
            StoredImage(one.name or "", one.keyframe.imagewidth, one.keyframe.imagelength, None)
            for one in file.series
        ]
        scans = find_scans(path, images)
        require_scene(path.name, scene, len(scans))
        self.scene_names = scene_names([images[i].name for i in scans])
        largest = max(scans, key=lambda i: images[i].width * images[i].height)
        self.default_scene = scans.index(largest) + 1
        self.scene = scene or self.default_scene
        series = file.series[scans[self.scene - 1]]
        stored = [_StoredLevel(level) for level in series.levels]
        base = stored[0]
        if base.level.chunk_width * base.level.chunk_height > MAX_FLAT_PIXELS:
            raise too_large(path, base.level.width, base.level.height)
        if base.key.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise HistonucleiError(f"{path.name} uses a compression that cannot be read.")
        if base.key.photometric in (_PHOTOMETRIC.SEPARATED, _PHOTOMETRIC.CIELAB):
            raise HistonucleiError(f"{path.name} is in CMYK or Lab colour. Save it as RGB.")

        # JPEG decodes at a half, a quarter or an eighth for less work: these are free levels.
        self._decoders: list[tuple[_StoredLevel, int]] = []
        levels = []
        for shrink in (1, 2, 4, 8):
            for one in stored:
                width, height, across, down = one.level[:4]
                x, y = measure_downsample(base.level[:2], (width, height))
                divides = (one.across == 1 or across % shrink == 0) and down % shrink == 0
                if shrink == 1 or (one.plain_jpeg and divides and min(width, height) >= 64):
                    size = (width // shrink, height // shrink, -(-across // shrink), down // shrink)
                    levels.append(Level(*size, (x * shrink, y * shrink), shrink))
                    self._decoders.append((one, shrink))
        super().__init__(
            "Aperio SVS" if file.is_svs else "OME-TIFF" if file.is_ome else "TIFF", levels
        )
        self.stored_levels = self.levels[: len(stored)]

        pixels = _ome_pixels(file, series)
        self.pixel_size = _pixel_size(file, base.key, pixels)
        if base.key.photometric != _PHOTOMETRIC.PALETTE:
            self.unsuitable = colour.channel_problem(base.channels)
        if base.key.samplesperpixel == 1 and base.channels > 1:
            names_a_dye = any(
                "EmissionWavelength" in channel or "Fluor" in channel
                for channel in _as_list(pixels.get("Channel", []))
            )
            if names_a_dye or base.channels != 3:
                self.unsuitable = colour.FLUORESCENCE
        self._top = 255 if base.key.dtype == np.uint8 else colour.full_scale(_spread(stored[-1]))

    def decode(self, level: int, column: int, row: int) -> Pixels:
        stored, shrink = self._decoders[level]
        samples = stored.samples(column, row, shrink)
        if samples is None:
            return gap(self.levels[level].chunk_height, self.levels[level].chunk_width, UNSCANNED)
        return colour.to_pixels(samples, self._top)

    def close(self) -> None:
        with self._file.filehandle.lock:
            self._file.close()
        super().close()


def too_large(path: Path, width: int, height: int) -> HistonucleiError:
    return HistonucleiError(
        f"{path.name} holds {width:,} × {height:,} pixels in one piece, and the limit is "
        f"{MAX_FLAT_PIXELS // 10**6} million. Save it as a tiled TIFF."
    )


def _spread(stored: _StoredLevel) -> Iterator[NDArray[Any]]:
    for index in np.unique(np.linspace(0, stored.across * stored.down - 1, 37).astype(int)):
        with suppress(Exception):  # damage is reported when the chunk is read for use
            if (
                samples := stored.samples(index % stored.across, index // stored.across)
            ) is not None:
                yield samples


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _ome_pixels(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> dict[str, Any]:
    if series.kind != "ome" or not file.ome_metadata:
        return {}
    images = _as_list(tifffile.xml2dict(file.ome_metadata)["OME"]["Image"])
    width = series.keyframe.imagewidth
    return next((i["Pixels"] for i in images if i["Pixels"].get("SizeX") == width), {})


def _pixel_size(file: tifffile.TiffFile, page: Any, ome: dict[str, Any]) -> PixelSize | None:
    if "PhysicalSizeX" in ome:
        unit = ome.get("PhysicalSizeXUnit", "µm")
        return declared_pixel_size(
            ome["PhysicalSizeX"], ome.get("PhysicalSizeY"), unit, "OME metadata"
        )
    if file.is_svs:
        fields = dict(
            part.partition("=")[::2] for part in page.description.replace(" ", "").split("|")
        )
        if "MPP" in fields:
            return declared_pixel_size(fields["MPP"], None, "µm", "the scanner")
    across, down = page.resolution
    if not across or not down:
        return None
    unit = (file.imagej_metadata or {}).get("unit") or {2: "in", 3: "cm", 4: "mm", 5: "µm"}.get(
        page.resolutionunit
    )
    return declared_pixel_size(1 / across, 1 / down, unit, "the TIFF resolution tags")
