"""A slide's stains as lazy images."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from ..atomic import atomic_path
from ..slides.slide import Slide, open_slide
from ..stains.deconvolution import normalise, stain_channel
from ..stains.vectors import Stains
from .engine import run_tiles
from .lazy import LazyLevel, PixelMap
from .regions import RegionLike, resolve_region
from .stain_fit import estimate_stains
from .tiles import TILE_SIZE, Tile

if TYPE_CHECKING:
    import dask.array

_FILE_TILE = 512
#: Densities are stored in steps this fine, which is below 8-bit noise and compresses well.
_STEPS_PER_DENSITY = 512


def channel_map(stains: Stains, channel: int) -> PixelMap:
    return partial(stain_channel, stains=stains, channel=channel)


@dataclass(frozen=True)
class SeparatedStains:
    """Full-resolution Dask arrays: optical densities, and the normalised RGB image."""

    stains: Stains
    hematoxylin: dask.array.Array
    #: The second stain, which is DAB where ``stains.names`` says so.
    eosin: dask.array.Array
    residual: dask.array.Array
    normalised: dask.array.Array


def separate_stains(
    slide: Any,
    *,
    mpp: float | None = None,
    stains: Stains | None = None,
    region: RegionLike | None = None,
) -> SeparatedStains:
    """Separate a slide, or anything that ``open_slide`` takes, into its stains.

    Unless ``stains`` is given, they are estimated once by Macenko's method, from the tissue in
    ``region`` or on the whole slide. Nothing else is read until an array is computed.
    """
    import dask.array

    slide = open_slide(slide, mpp=mpp)
    slide.require_brightfield()
    stains = stains or estimate_stains(slide, region=region)

    def lazy(pixel_map: PixelMap) -> Any:
        level = LazyLevel(slide, 1, pixel_map)
        meta = np.empty((0,) * level.ndim, level.dtype)
        return dask.array.from_array(level, chunks=TILE_SIZE, name=False, fancy=False, meta=meta)

    first, second, residual = (lazy(channel_map(stains, channel)) for channel in range(3))
    return SeparatedStains(stains, first, second, residual, lazy(partial(normalise, stains=stains)))


def _density_tile(slide: Slide, pixel_map: PixelMap, scale: int, tile: Tile) -> NDArray[np.float32]:
    density = pixel_map(slide.read(*tile[2:], scale=scale).rgb)
    return np.asarray(np.rint(density * _STEPS_PER_DENSITY) / _STEPS_PER_DENSITY + 0.0, np.float32)


def write_stain_image(
    path: Path,
    slide: Slide,
    stains: Stains,
    *,
    region: RegionLike | None = None,
    progress: Callable[[int, int], None] | None = None,
    **engine_options: Any,
) -> None:
    """Write the three channels as a pyramidal float32 OME-TIFF that spans the slide or region."""
    left, top, right, bottom = (round(edge + 0.5) for edge in resolve_region(slide, region).bounds)
    scales = [1]
    while max(right - left, bottom - top) / scales[-1] > 2048:
        scales.append(scales[-1] * 4)
    shapes = [(max(1, (bottom - top) // s), max(1, (right - left) // s)) for s in scales]
    plans = [
        [
            Tile(column, row, left // scale + x, top // scale + y, _FILE_TILE, _FILE_TILE)
            for row, y in enumerate(range(0, height, _FILE_TILE))
            for column, x in enumerate(range(0, width, _FILE_TILE))
        ]
        for scale, (height, width) in zip(scales, shapes, strict=True)
    ]
    done, total = 0, 3 * sum(map(len, plans))

    def tiles(scale: int, plan: list[Tile]) -> Iterator[NDArray[np.float32]]:
        nonlocal done
        for channel in range(3):
            task = partial(_density_tile, slide, channel_map(stains, channel), scale)
            for density in run_tiles(task, plan, **engine_options):
                done += 1
                if progress:
                    progress(done, total)
                yield density

    metadata: dict[str, Any] = {"axes": "CYX", "Channel": {"Name": list(stains.channel_names)}}
    if slide.mpp:
        metadata |= {"PhysicalSizeX": slide.mpp, "PhysicalSizeY": slide.mpp}
    with atomic_path(path) as scratch, tifffile.TiffWriter(scratch, bigtiff=True, ome=True) as tiff:
        for scale, shape, plan in zip(scales, shapes, plans, strict=True):
            tiff.write(
                tiles(scale, plan),
                shape=(3, *shape),
                dtype=np.float32,
                photometric="minisblack",
                tile=(_FILE_TILE, _FILE_TILE),
                compression="zlib",
                compressionargs={"level": 1},
                maxworkers=engine_options.get("workers") or os.cpu_count(),
                buffersize=32 << 20,
                subifds=len(scales) - 1 if scale == 1 else None,
                subfiletype=0 if scale == 1 else 1,
                metadata=metadata if scale == 1 else None,
            )
