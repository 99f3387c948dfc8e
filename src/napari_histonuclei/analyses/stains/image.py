"""Write a slide's stains as a pyramidal OME-TIFF."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import imagecodecs
import numpy as np
import shapely
import tifffile
from shapely.geometry.base import BaseGeometry

from ...core.atomic import atomic_path
from ...core.geometry import RegionLike, resolve_region, to_corner_coordinates
from ...core.raster import trace
from ...inference.checkpoint import Checkpoint
from ...inference.engine import run_tiles
from ...slides.slide import Slide
from ...slides.source import UNREADABLE
from ...stains.deconvolution import mix
from ...stains.vectors import Stains

_SIDE = 512
#: The pyramid ends with the first level that is no longer than this.
_LARGEST_TOP_LEVEL = 2048
#: Unread areas are outlined in steps of this many pixels.
_UNREAD_STEP = 8
#: Densities are stored in steps this fine, which is below 8-bit noise and compresses well.
_STEPS_PER_DENSITY = 512


class _FileTile(NamedTuple):
    scale: int
    x: int
    y: int


def _compress(slide: Slide, stains: Stains, tile: _FileTile) -> tuple[list[bytes], BaseGeometry]:
    """Give the three channels as the file stores them, and the area that could not be read."""
    rgb, gaps = slide.read(tile.x, tile.y, _SIDE, _SIDE, scale=tile.scale)
    density = mix(rgb, stains, _STEPS_PER_DENSITY * np.eye(3))
    np.rint(density, out=density)
    density = density * np.float32(1 / _STEPS_PER_DENSITY) + np.float32(0)  # no negative zeros
    channels = [
        bytes(imagecodecs.deflate_encode(plane.tobytes(), level=1)) for plane in cv2.split(density)
    ]
    if gaps is None:
        return channels, shapely.Polygon()
    unread = gaps[::_UNREAD_STEP, ::_UNREAD_STEP] == UNREADABLE
    first = (tile.x // _UNREAD_STEP, tile.y // _UNREAD_STEP)
    return channels, trace(unread, _UNREAD_STEP * tile.scale, first)


def write_stain_image(
    path: Path,
    slide: Slide,
    stains: Stains,
    *,
    checkpoint: Path,
    region: RegionLike | None = None,
    progress: Callable[[int, int], None] | None = None,
    **engine_options: Any,
) -> BaseGeometry:
    """Write three float32 channels that span the slide or region, and return the unread area.

    The file holds one channel after another, so tiles wait in ``checkpoint``, which the caller
    deletes. An interrupted run resumes from it.
    """
    left, top, right, bottom = (
        np.rint(to_corner_coordinates(resolve_region(slide, region).bounds)).astype(int).tolist()
    )
    scales = [1]
    while max(right - left, bottom - top) / scales[-1] > _LARGEST_TOP_LEVEL:
        scales.append(scales[-1] * 4)
    shapes = [(max(1, (bottom - top) // s), max(1, (right - left) // s)) for s in scales]
    plans = [
        [
            _FileTile(scale, left // scale + x, top // scale + y)
            for y in range(0, height, _SIDE)
            for x in range(0, width, _SIDE)
        ]
        for scale, (height, width) in zip(scales, shapes, strict=True)
    ]
    tiles = [tile for plan in plans for tile in plan]
    unread: list[BaseGeometry] = [shapely.Polygon()]
    metadata: dict[str, Any] = {"axes": "CYX", "Channel": {"Name": list(stains.channel_names)}}
    metadata["Description"] = json.dumps({"origin": [left, top]})
    if slide.mpp:
        metadata |= {"PhysicalSizeX": slide.mpp, "PhysicalSizeY": slide.mpp}

    with Checkpoint(checkpoint, f"{slide.revision()} {stains.model_dump_json()}") as saved:
        # A fourth, empty entry marks a tile as wholly read, so that a damaged one is tried again.
        waiting = [t for t in tiles if any(saved.get((*t, n)) is None for n in (3, 2, 1, 0))]
        task = partial(_compress, slide, stains)
        with closing(run_tiles(task, waiting, **engine_options)) as results:
            for done, (tile, (channels, missing)) in enumerate(
                zip(waiting, results, strict=True), 1
            ):
                for number, blob in enumerate([*channels, b""] if missing.is_empty else channels):
                    saved.put((*tile, number), blob)
                unread.append(missing)
                if progress:
                    progress(len(tiles) - len(waiting) + done, len(tiles))

        def stored(plan: list[_FileTile]) -> Iterator[bytes]:
            for channel in range(3):
                for tile in plan:
                    yield saved.get((*tile, channel)) or task(tile)[0][channel]

        with (
            atomic_path(path) as scratch,
            tifffile.TiffWriter(scratch, bigtiff=True, ome=True) as tiff,
        ):
            for scale, shape, plan in zip(scales, shapes, plans, strict=True):
                tiff.write(
                    stored(plan),
                    shape=(3, *shape),
                    dtype=np.float32,
                    photometric="minisblack",
                    tile=(_SIDE, _SIDE),
                    compression="zlib",
                    subifds=len(scales) - 1 if scale == 1 else None,
                    subfiletype=0 if scale == 1 else 1,
                    metadata=metadata if scale == 1 else None,
                )
    return shapely.union_all(unread)
