"""Recognise the images that we wrote as results, whatever they are now called."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import tifffile
from PIL import JpegImagePlugin

from .tiff_metadata import ome_images

OUR_RESULT = "it is a result of an earlier analysis"
#: The comment in every JPEG that we write.
JPEG_COMMENT = b"napari-histonuclei"

#: The description of a map of classes or probabilities holds at least these.
_MAP_FIELDS = {"labels", "origin", "version"}
#: Overviews without the comment are two panels of at most this size, with a white band between.
_PANEL_SIDE, _BAND = 480, 8
#: The start of the luminance table at their JPEG quality of 85.
_QUALITY_85 = [5, 3, 3, 5, 7, 12, 15, 18]


def is_our_tiff(file: tifffile.TiffFile) -> bool:
    """Whether a TIFF holds separated stains, or a map of classes or probabilities."""
    page = file.pages.first
    images = ome_images(file) if page.samplesperpixel == 1 else []
    if len(images) != 1:
        return False
    names = [channel.get("Name") for channel in images[0].findall("{*}Pixels/{*}Channel")]
    if page.dtype == np.float32 and names[2:] == ["residual"]:
        return True
    with suppress(ValueError, TypeError):
        return set(json.loads(images[0].findtext("{*}Description", ""))) >= _MAP_FIELDS
    return False


def is_our_jpeg(path: Path) -> bool:
    """Whether a JPEG is the overview of a result."""
    with JpegImagePlugin.JpegImageFile(path) as image:
        if JPEG_COMMENT in image.info.get("comment", b""):
            return True
        panel, odd = divmod(image.width - _BAND, 2)
        if odd or panel < 1 or max(panel, image.height) > _PANEL_SIDE:
            return False
        if list(image.quantization[0][:8]) != _QUALITY_85:
            return False
        green = np.asarray(image.convert("RGB"))[..., 1]
    band = green[:, panel + 2 : panel + _BAND - 2]
    beside = green[:, [panel - 1, panel + _BAND]]
    # A photograph may be white down the middle, but then hardly has this very shape too.
    full_size = max(panel, len(green)) == _PANEL_SIDE
    return bool(band.mean() > 248 and (full_size or beside.mean() < band.mean() - 5))
