"""What JPEG and JPEG 2000 tiles need beyond their libraries' defaults."""

from __future__ import annotations

import re
from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

#: Tells libjpeg that the components are R, G and B, as they are in Aperio's tiles.
_ADOBE_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_START_OF_IMAGE = b"\xff\xd8"
#: Writers pad their data with a few bytes. Damage leaves far more undecoded.
_MOST_PADDING = 64

_CODESTREAM = b"\xff\x4f\xff\x51"
#: Where a JPEG 2000 codestream gives the second component's steps along x and y.
_CHROMA_STEPS = slice(46, 48)
_CODING_STYLE = b"\xff\x52"
#: From that marker to the flag which says that the codec itself transforms the colours.
_TRANSFORM_FLAG = 8


def jpeg_head(tables: bytes | None, *, is_rgb: bool) -> bytes:
    """The start that makes each of a TIFF page's tiles a whole JPEG."""
    return _START_OF_IMAGE + (_ADOBE_RGB if is_rgb else b"") + (tables or b"")[2:-2]


def decode_jpeg(stream: bytes, shrink: int = 1) -> NDArray[np.uint8]:
    """Decode a JPEG at 1/``shrink`` of its size. Raise ValueError if it is damaged."""

    def decode(*, strict: bool) -> NDArray[np.uint8]:
        height, width = simplejpeg.decode_jpeg_header(stream, strict=strict)[:2]
        rgb = simplejpeg.decode_jpeg(
            stream,
            min_height=-(-height // shrink),
            min_width=-(-width // shrink),
            min_factor=shrink,
            strict=strict,
        )
        return np.asarray(rgb, np.uint8)

    try:
        return decode(strict=True)
    except ValueError as complaint:
        if not _is_harmless(str(complaint), stream):
            raise
    return decode(strict=False)


def _is_harmless(complaint: str, stream: bytes) -> bool:
    """Whether libjpeg only complains of padding or of an unusual header."""
    if padding := re.search(r"(\d+) extraneous bytes before marker 0x(..)", complaint):
        count, marker = int(padding[1]), padding[2]
        before_end = stream[: stream.rfind(b"\xff\xd9")][-count:]
        return count <= _MOST_PADDING or (marker == "d9" and _is_zero_padded(before_end, stream))
    return "Invalid SOS parameters" in complaint or "unknown JFIF revision" in complaint


def _is_zero_padded(unused: bytes, stream: bytes) -> bool:
    # If the zeros start well before the unused bytes, they replaced data and were decoded.
    return not any(unused) and bytes(len(unused) + _MOST_PADDING) not in stream


def jpeg2000_leaves_ycbcr(data: bytes, *, is_aperio: bool) -> bool:
    """Whether a tile that is tagged as YCbCr is still in YCbCr once decoded.

    The decoder converts it if its chroma is subsampled, or if a JP2 wrapper names the colours.
    """
    if not data.startswith(_CODESTREAM) or data[_CHROMA_STEPS] != b"\x01\x01":
        return False
    return is_aperio or not data[data.index(_CODING_STYLE, _CHROMA_STEPS.stop) + _TRANSFORM_FLAG]


def ycbcr_to_rgb(samples: NDArray[Any]) -> NDArray[Any]:
    """Convert (H, W, 3) samples of the full range, as JPEG defines it."""
    return np.asarray(cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB))
