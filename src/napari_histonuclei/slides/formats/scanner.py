"""NDPI, SCN, MRXS, DICOM and the other scanner formats that OpenSlide reads."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import openslide

from .. import colour
from ..pixel_size import declared_pixel_size
from ..source import Level, Pixels, Source, measure_downsample

_CHUNK = 512


class OpenSlideSource(Source):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._handle = handle = openslide.OpenSlide(path)
        properties = handle.properties
        super().__init__(
            f"{properties.get('openslide.vendor', 'scanner')} (OpenSlide)",
            [
                Level(*size, _CHUNK, _CHUNK, measure_downsample(handle.dimensions, size))
                for size in handle.level_dimensions
            ],
        )
        self._steps = handle.level_downsamples
        self.pixel_size = declared_pixel_size(
            properties.get("openslide.mpp-x"),
            properties.get("openslide.mpp-y"),
            "µm",
            "the scanner",
        )
        x, y = (int(float(properties.get(f"openslide.bounds-{axis}", 0))) for axis in "xy")
        self.bounds_origin = (x, y)
        self.scan_id = properties.get("openslide.quickhash-1")
        if "FLUORESCENCE" in properties.get("mirax.GENERAL.SLIDE_TYPE", ""):
            self.unsuitable = colour.FLUORESCENCE

    def decode(self, level: int, column: int, row: int) -> Pixels:
        step = _CHUNK * self._steps[level]
        request = ((round(column * step), round(row * step)), level, (_CHUNK, _CHUNK))
        try:
            image = self._handle.read_region(*request)
        except openslide.OpenSlideError:
            # One bad tile spoils a handle for good, perhaps from another thread. Ask again on a
            # handle of our own, and share it only if it is sound.
            fresh = openslide.OpenSlide(self._path)
            image = fresh.read_region(*request)
            self._handle = fresh
        return colour.to_pixels(np.asarray(image), 255)
