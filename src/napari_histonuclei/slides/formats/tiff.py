"""SVS, OME-TIFF and plain TIFF, decoded tile by tile: several times faster than OpenSlide."""

from __future__ import annotations

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import tifffile

from ...core.errors import HistonucleiError
from .. import colour
from ..resample import read_scaled
from ..source import UNREADABLE, UNSCANNED, Level, Pixels, Source, gap, measure_downsample
from .channels import channel_problem, colour_order
from .refusals import MAX_FLAT_PIXELS, too_large, unsupported
from .scenes import names_a_preview
from .tiff_level import TiffLevel
from .tiff_metadata import ImageFacts, image_name

_PHOTOMETRIC = tifffile.PHOTOMETRIC
#: JPEG decodes at a half, a quarter or an eighth for less work: these are free levels.
_JPEG_SHRINKS = (2, 4, 8)
_SMALLEST_SHRUNK = 64


class OpenTiff:
    """A file that closes with its last reference, although tifffile's objects form cycles."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = tifffile.TiffFile(path)
        self.file.filehandle.set_lock(True)

    def close(self) -> None:
        with self.file.filehandle.lock:
            self.file.close()

    def __del__(self) -> None:
        with suppress(AttributeError):  # the file never opened
            self.close()


class TiffSource(Source):
    """One plane of one of a TIFF's images, with its reduced levels."""

    def __init__(
        self, tiff: OpenTiff, series: tifffile.TiffPageSeries, facts: ImageFacts, plane: int = 0
    ) -> None:
        self._tiff = tiff
        base = TiffLevel(series, plane)
        _require_readable(tiff.path, base)
        # tifffile takes a label for a level if it happens to have the scan's proportions.
        reduced = [
            TiffLevel(level, plane)
            for level in series.levels[1:]
            if not names_a_preview(image_name(level))
        ]
        stored = [base, *(level for level in reduced if level.lists_enough_data())]
        self._decoders = [(level, 1) for level in stored]
        self._decoders += [(one, by) for by in _JPEG_SHRINKS for one in stored if _shrinks(one, by)]
        self._is_svs = bool(tiff.file.is_svs)
        super().__init__(
            "Aperio SVS" if self._is_svs else "OME-TIFF" if tiff.file.is_ome else "TIFF",
            [_level(base, one, shrink) for one, shrink in self._decoders],
        )
        self.stored_levels = self.levels[: len(stored)]
        self.unsuitable = _channel_problem(base, facts)
        self._order = colour_order(facts.channels)
        self._top = 255 if base.key.dtype == np.uint8 else colour.full_scale(stored[-1].spread())
        self._use_alpha = base.channels != 4 or colour.alpha_is_used(stored[-1].spread())
        if base.key.is_tiled and not self._is_svs and not tiff.file.is_ome:
            self.bounds_origin = _first_stored_corner(base)

    def decode(self, level: int, column: int, row: int) -> Pixels:
        stored, shrink = self._decoders[level]
        samples = stored.samples(column, row, shrink)
        if samples is None:
            return self._empty_chunk(level, column, row)
        return colour.to_pixels(samples, self._top, self._order, use_alpha=self._use_alpha)

    def _empty_chunk(self, level: int, column: int, row: int) -> Pixels:
        """A chunk with no data was not scanned, unless another level shows that it was lost."""
        info, base = self.levels[level], self._decoders[0][0]
        width, height = info.chunk_width, info.chunk_height
        x, y = column * width, row * height
        stored = self._decoders[level][0]
        if stored is base:
            lost = self._is_svs and self._coarsest_shows_tissue(column, row)
            return gap(height, width, UNREADABLE if lost else UNSCANNED)
        across, down = info.downsample
        columns = _chunk_span(x * across, width * across, base.level.chunk_width)
        rows = _chunk_span(y * down, height * down, base.level.chunk_height)
        if not base.stored[rows, columns].any():
            return gap(height, width, UNSCANNED)
        finer = self._decoders.index((stored, 1)) - 1
        pixels = read_scaled(self, finer, x, y, width, height, across)
        if pixels.gaps is not None and (pixels.gaps == UNREADABLE).all():
            raise ValueError("the finer level is damaged too")
        return pixels

    def _coarsest_shows_tissue(self, column: int, row: int) -> bool:
        """Whether the coarsest level has detail in the middle of a level-0 chunk."""
        base, last = self.levels[0], len(self.stored_levels) - 1
        coarsest, info = self._decoders[last][0], self.levels[last]
        width = base.chunk_width / info.downsample[0]
        height = base.chunk_height / info.downsample[1]
        across, left = divmod(int((column + 0.25) * width), info.chunk_width)
        down, top = divmod(int((row + 0.25) * height), info.chunk_height)
        if not last or across >= coarsest.across or down >= coarsest.down:
            return False
        # Not through the cache, where an empty coarse chunk would wait for this one.
        samples = coarsest.samples(across, down)
        middle = np.s_[top : top + math.ceil(height / 2), left : left + math.ceil(width / 2)]
        return samples is not None and colour.shows_detail(samples[middle])

    def stored_digest(self) -> bytes:
        return self._decoders[0][0].digest()

    def close(self) -> None:
        self._tiff.close()
        super().close()


def _require_readable(path: Path, base: TiffLevel) -> None:
    width, height, chunk_width, chunk_height = base.level[:4]
    if not base.lists_enough_data():
        raise HistonucleiError(
            f"{path.name} is damaged or incomplete: its header claims {width:,} × {height:,} "
            "pixels, and the data for them is not there."
        )
    if chunk_width * chunk_height > MAX_FLAT_PIXELS:
        raise too_large(path, width, height)
    if base.key.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise unsupported(path, "TIFF with this compression")
    if base.key.photometric in (_PHOTOMETRIC.SEPARATED, _PHOTOMETRIC.CIELAB):
        raise HistonucleiError(f"{path.name} is in CMYK or Lab colour. Save it as RGB.")


def _shrinks(stored: TiffLevel, shrink: int) -> bool:
    """Whether a level can be decoded at a fraction of its size."""
    width, height, across, down = stored.level[:4]
    divides = (stored.across == 1 or across % shrink == 0) and down % shrink == 0
    return stored.plain_jpeg and divides and min(width, height) >= _SMALLEST_SHRUNK


def _level(base: TiffLevel, stored: TiffLevel, shrink: int) -> Level:
    width, height, across, down = stored.level[:4]
    x, y = measure_downsample(base.level[:2], (width, height))
    size = (width // shrink, height // shrink, -(-across // shrink), down // shrink)
    return Level(*size, (x * shrink, y * shrink), shrink)


def _channel_problem(base: TiffLevel, facts: ImageFacts) -> str | None:
    if base.key.photometric == _PHOTOMETRIC.PALETTE and base.channels == 1:
        return None
    is_colour = base.key.photometric in (_PHOTOMETRIC.RGB, _PHOTOMETRIC.YCBCR)
    if base.channels == 4 and not is_colour:  # a fourth marker, and not alpha
        return colour.FLUORESCENCE
    return channel_problem(base.channels, facts.channels)


def _first_stored_corner(base: TiffLevel) -> tuple[int, int]:
    """Where the stored tiles of a sparse TIFF start, which OpenSlide gives as its bounds."""
    column, row = (int(base.stored.any(axis=axis).argmax()) for axis in (0, 1))
    return column * base.level.chunk_width, row * base.level.chunk_height


def _chunk_span(start: float, length: float, chunk: int) -> slice:
    return slice(int(start // chunk), math.ceil((start + length) / chunk))
