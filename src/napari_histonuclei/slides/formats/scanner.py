"""NDPI, SCN, MRXS, DICOM and the other scanner formats that OpenSlide reads."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import openslide

from .. import colour
from ..pixel_size import adopt_pixel_size, declared_pixel_size
from ..source import Level, Pixels, Source, measure_downsample
from .refusals import BY_QUPATH, unsupported

_CHUNK = 512
#: How OpenSlide words its refusal of a sound file, as against a damaged one.
_UNKNOWN_VARIANT = re.compile(
    "support|unrecognized|unexpected|unknown|direction|main image|macro image", re.IGNORECASE
)


def _open(path: Path) -> openslide.OpenSlide:
    try:
        return openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        if not _UNKNOWN_VARIANT.search(str(error)):
            raise
        vendor = (openslide.OpenSlide.detect_format(path) or "scanner").capitalize()
        advice = f'{BY_QUPATH} OpenSlide says: "{error}".'
        raise unsupported(path, f"this kind of {vendor} file", advice) from error


class OpenSlideSource(Source):
    """The scanned area of a slide. OpenSlide places any scenes on one canvas."""

    def __init__(self, path: Path) -> None:
        self._path = path
        handle = _open(path)
        self._handle: openslide.OpenSlide | None = handle
        properties = handle.properties
        super().__init__(
            f"{properties.get('openslide.vendor', 'scanner')} (OpenSlide)",
            [
                Level(*size, _CHUNK, _CHUNK, measure_downsample(handle.dimensions, size))
                for size in handle.level_dimensions
            ],
        )
        self._steps = handle.level_downsamples
        size = declared_pixel_size(
            properties.get("openslide.mpp-x"),
            properties.get("openslide.mpp-y"),
            "µm",
            "the scanner",
        )
        adopt_pixel_size(self, size)
        x, y = (int(float(properties.get(f"openslide.bounds-{axis}", 0))) for axis in "xy")
        self.bounds_origin = (x, y)
        self.scan_id = properties.get("openslide.quickhash-1")
        if "FLUORESCENCE" in properties.get("mirax.GENERAL.SLIDE_TYPE", ""):
            self.unsuitable = colour.FLUORESCENCE

    def decode(self, level: int, column: int, row: int) -> Pixels:
        step = _CHUNK * self._steps[level]
        request = ((round(column * step), round(row * step)), level, (_CHUNK, _CHUNK))
        handle = self._handle = self._handle or openslide.OpenSlide(self._path)
        try:
            image = handle.read_region(*request)
        except openslide.OpenSlideError:
            # One bad tile spoils a handle for good, perhaps from another thread. Ask again on a
            # handle of our own, and share it only if it is sound.
            fresh = openslide.OpenSlide(self._path)
            image = fresh.read_region(*request)
            self._handle = fresh
        return colour.to_pixels(np.asarray(image), 255)

    def close(self) -> None:
        self._handle = None  # it closes once the last thread has finished reading from it
        super().close()
