"""PNG, JPEG and BMP, which can only be decoded whole."""

from __future__ import annotations

import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, Image, ImageFile, JpegImagePlugin, PngImagePlugin

from ...core.errors import HistonucleiError
from .. import colour
from ..pixel_size import declared_pixel_size
from ..source import UNREADABLE, Level, Pixels, Source
from .tiff import MAX_FLAT_PIXELS, too_large

_CHUNK = 512


def _open(path: Path) -> ImageFile.ImageFile:
    # Image.open has a lower size limit than ours, which can only be changed process-wide.
    for kind in (
        JpegImagePlugin.JpegImageFile,
        PngImagePlugin.PngImageFile,
        BmpImagePlugin.BmpImageFile,
    ):
        with suppress(SyntaxError):
            return kind(path)
    raise HistonucleiError(f"{path.name} is not a slide or image in a known format, or is damaged.")


class PictureSource(Source):
    def __init__(self, path: Path) -> None:
        with _open(path) as header:
            width, height = header.size
            if width * height > MAX_FLAT_PIXELS:
                raise too_large(path, width, height)
            super().__init__(header.format or "image", [Level(width, height, _CHUNK, _CHUNK)])
            if min(dpi := header.info.get("dpi", (0, 0))) > 0:
                self.pixel_size = declared_pixel_size(
                    1 / dpi[0], 1 / dpi[1], "in", "the image's dpi"
                )
            if Image.getmodebase(header.mode) == "L":
                self.unsuitable = colour.GREYSCALE
        self._path = path
        self._lock = threading.Lock()
        self._loaded: tuple[Image.Image, int] | None = None

    def _load(self) -> tuple[Image.Image, int]:
        """The image, and how many of its rows were decoded."""
        with self._lock:
            if self._loaded is None:
                with _open(self._path) as image:
                    rows = image.height
                    image.load_prepare()  # Pillow keeps a partial image only if it did not make it
                    try:
                        image.load()
                    except OSError:
                        # Pillow leaves the rows past a truncation black.
                        image.tile = []
                        rows = (image.getbbox() or (0, 0, 0, 0))[3]
                    self._loaded = (image, rows)
            return self._loaded

    def decode(self, level: int, column: int, row: int) -> Pixels:
        image, rows = self._load()
        x, y = column * _CHUNK, row * _CHUNK
        part = image.crop((x, y, min(x + _CHUNK, image.width), min(y + _CHUNK, image.height)))
        if image.mode.startswith("I"):
            return colour.to_pixels(np.asarray(part)[..., None], 65535)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        pixels = colour.to_pixels(np.asarray(part.convert(mode)), 255)
        if y + part.height <= rows:
            return pixels
        gaps = np.zeros(pixels.rgb.shape[:2], np.uint8) if pixels.gaps is None else pixels.gaps
        gaps[max(rows - y, 0) :] = UNREADABLE
        return Pixels(pixels.rgb, gaps)
