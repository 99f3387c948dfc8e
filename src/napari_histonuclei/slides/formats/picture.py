"""PNG, JPEG and BMP, which can only be decoded whole."""

from __future__ import annotations

import io
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
from PIL import BmpImagePlugin, Image, ImageFile, JpegImagePlugin, PngImagePlugin

from ...core.errors import HistonucleiError
from .. import colour
from ..pixel_size import adopt_pixel_size, declared_pixel_size, jpeg_density_overflowed
from ..source import UNREADABLE, Level, Pixels, Source
from .refusals import MAX_FLAT_PIXELS, too_large
from .tile_codecs import decode_jpeg

_CHUNK = 512
_KINDS = (JpegImagePlugin.JpegImageFile, PngImagePlugin.PngImageFile, BmpImagePlugin.BmpImageFile)
#: A broken copy leaves at least a disk sector of zeros.
_EMPTY_SECTOR = bytes(512)
#: In JFIF, the unit that is dots per inch.
_PER_INCH = 1


def _header(path: Path, file: IO[bytes]) -> ImageFile.ImageFile:
    # Image.open has a lower size limit than ours, which can only be changed process-wide.
    for kind in _KINDS:
        file.seek(0)
        with suppress(SyntaxError):
            return kind(file)
    raise HistonucleiError(f"{path.name} is not a slide or image in a known format, or is damaged.")


class PictureSource(Source):
    """A picture, which is decoded when it is first read."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            header = _header(path, file)
        width, height = header.size
        if width * height > MAX_FLAT_PIXELS:
            raise too_large(path, width, height)
        super().__init__(header.format or "image", [Level(width, height, _CHUNK, _CHUNK)])
        if min(dpi := header.info.get("dpi", (0, 0))) > 0:
            size = declared_pixel_size(1 / dpi[0], 1 / dpi[1], "in", "the image's dpi")
            if (
                size
                and header.info.get("jfif_unit") == _PER_INCH
                and jpeg_density_overflowed(dpi[0])
            ):
                self.rejected_pixel_size = (
                    f"its dpi means {size.mpp:.3g} µm, but a JPEG cannot hold the dpi of a 40x "
                    "scan, and stores a wrong number instead"
                )
            else:
                adopt_pixel_size(self, size)
        if Image.getmodebase(header.mode) == "L":
            self.unsuitable = colour.GREYSCALE
        self._path = path
        self._lock = threading.Lock()
        self._loaded: tuple[Image.Image, int] | None = None

    def decode(self, level: int, column: int, row: int) -> Pixels:
        with self._lock:
            image, rows = self._loaded = self._loaded or _load(self._path)
        x, y = column * _CHUNK, row * _CHUNK
        part = image.crop((x, y, min(x + _CHUNK, image.width), min(y + _CHUNK, image.height)))
        if image.mode.startswith("I"):
            return colour.to_pixels(np.asarray(part)[..., None], 65535)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        converted = part if part.mode == mode else part.convert(mode)  # which always copies
        pixels = colour.to_pixels(np.asarray(converted), 255)
        if y + part.height <= rows:
            return pixels
        gaps = np.zeros(pixels.rgb.shape[:2], np.uint8) if pixels.gaps is None else pixels.gaps
        gaps[max(rows - y, 0) :] = UNREADABLE
        return Pixels(pixels.rgb, gaps)

    def close(self) -> None:
        with self._lock:
            self._loaded = None
        super().close()


def _load(path: Path) -> tuple[Image.Image, int]:
    """The image in 8 bits, and how many of its rows could be decoded."""
    with path.open("rb") as file:
        is_compressed = _header(path, file).format != "BMP"
        data_start = file.tell()
        file.seek(0)
        sound = io.BytesIO(_without_zeros(file.read(), data_start)) if is_compressed else file
        header = _header(path, sound)
        layout = header.tile[0].args
        rows = _decode(header)
        image: Image.Image = header
        # Pillow keeps the high byte of 16-bit colour, which is nearly empty for a 12-bit camera.
        if layout in ("RGB;16B", "RGBA;16B") and _brightest(image) < 64:
            low = _header(path, sound)
            low.tile = [low.tile[0]._replace(args=str(layout).replace(";16B", ";16L"))]
            rows = max(rows, _decode(low))
            image = _join_bytes(image, low)
    if image.mode == "RGBA" and not image.getchannel("A").getbbox() and _brightest(image):
        image = image.convert("RGB")  # the writer left alpha empty
    return image, rows


def _without_zeros(data: bytes, start: int) -> bytes:
    """A JPEG or PNG up to where a broken copy left zeros, which would decode as a picture."""
    if not data.startswith(b"\xff\xd8"):
        return data.rstrip(b"\0")
    if (hole := data.find(_EMPTY_SECTOR, start)) < 0:
        return data.rstrip(b"\0")
    try:  # blank glass can compress to zeros too
        decode_jpeg(data, shrink=8)
    except ValueError:
        return data[:hole]
    return data


def _decode(image: ImageFile.ImageFile) -> int:
    """Decode as much of an image as there is, and return the number of rows."""
    image.load_prepare()  # Pillow keeps a partial image only if it did not make it
    try:
        image.load()
    except (OSError, SyntaxError) as error:
        if getattr(error, "errno", None):  # the drive failed, and not the file
            raise
        image.tile = []
        # Pillow leaves the rows past a truncation black.
        return (image.getbbox(alpha_only=False) or (0, 0, 0, 0))[3]
    return image.height


def _brightest(image: Image.Image) -> int:
    return int(np.asarray(image.getextrema())[:3, 1].max())


def _join_bytes(high: Image.Image, low: Image.Image) -> Image.Image:
    """An 8-bit image from the two bytes of one whose samples use fewer than 16 bits."""
    brightest = _brightest(high) * 256 + 255 if _brightest(high) else 255
    spare_bits = int(colour.full_scale([np.full((1, 1, 1), brightest)])).bit_length() - 8
    samples = (np.asarray(high).astype(np.uint16) << 8 | np.asarray(low)) >> spare_bits
    return Image.fromarray(samples.clip(max=255).astype(np.uint8))
