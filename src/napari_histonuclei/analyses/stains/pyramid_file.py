"""Write one image computed from a slide, such as the normalised slide, as a pyramidal OME-TIFF."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile

from ...core.atomic import atomic_path
from ...core.errors import HistonucleiError
from ...core.progress import Progress
from ...core.warnings import ResultWarning, unread_warning
from ...inference.engine import run_tiles
from ...slides.pyramid import PixelMap, lazy_pyramid
from ...slides.slide import Slide
from ...slides.source import UNREADABLE

_SIDE = 512
_UM_PER_CM = 10_000


def write_pyramid(
    path: Path, slide: Slide, pixel_map: PixelMap | None, progress: Progress | None = None
) -> list[ResultWarning]:
    """Write tile by tile without loss, and warn of whatever could not be read."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise HistonucleiError("A slide is saved as OME-TIFF, so its name must end in .ome.tif.")
    if slide.path and path.exists() and path.samefile(slide.path):
        raise HistonucleiError(f"{path.name} is the slide itself. Choose another name.")
    levels = lazy_pyramid(slide, pixel_map)
    is_rgb = levels[0].ndim == 3
    plans = [
        list(itertools.product(*(range(0, side, _SIDE) for side in level.shape[:2])))
        for level in levels
    ]
    total, done, unread_pixels = sum(map(len, plans)), 0, 0

    def stored(level: int) -> Iterator[bytes]:
        nonlocal done, unread_pixels
        task = partial(_compress, slide, pixel_map, 2**level)
        with closing(run_tiles(task, plans[level])) as results:
            for data, unread in results:
                done += 1
                unread_pixels += unread if level == 0 else 0
                if progress:
                    progress(done, total)
                yield data

    metadata: dict[str, Any] = {"axes": "YXS" if is_rgb else "YX"}
    if slide.mpp:
        metadata |= {"PhysicalSizeX": slide.mpp, "PhysicalSizeY": slide.mpp}
    with atomic_path(path) as scratch, tifffile.TiffWriter(scratch, bigtiff=True, ome=True) as tiff:
        for number, level in enumerate(levels):
            per_cm = _UM_PER_CM / (slide.mpp * 2**number) if slide.mpp else None
            tiff.write(
                stored(number),
                shape=level.shape,
                dtype=level.dtype,
                photometric="rgb" if is_rgb else "minisblack",
                tile=(_SIDE, _SIDE),
                compression="zlib",
                predictor=is_rgb,
                resolution=(per_cm, per_cm) if per_cm else None,
                resolutionunit="CENTIMETER" if per_cm else None,
                subifds=len(levels) - 1 if number == 0 else None,
                subfiletype=int(number > 0),
                metadata=metadata if number == 0 else None,
            )
    unread_mm2 = unread_pixels * ((slide.mpp or 0.5) / 1000) ** 2
    return [unread_warning(unread_mm2)] if unread_pixels else []


def _compress(
    slide: Slide, pixel_map: PixelMap | None, scale: int, corner: tuple[int, ...]
) -> tuple[bytes, int]:
    """Give a tile as the file stores it, and how many of its pixels could not be read."""
    y, x = corner
    rgb, gaps = slide.read(x, y, _SIDE, _SIDE, scale=scale)
    pixels = pixel_map(rgb) if pixel_map else rgb
    if pixels.ndim == 3:
        pixels = imagecodecs.delta_encode(pixels, axis=1)  # TIFF's horizontal predictor
    unread = 0 if gaps is None else int(np.count_nonzero(gaps == UNREADABLE))
    return bytes(imagecodecs.deflate_encode(pixels.tobytes(), level=1)), unread
