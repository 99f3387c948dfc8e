"""A slide's stains as lazy images."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.geometry import RegionLike
from ...inference.tiles import TILE_SIZE
from ...slides.pyramid import LazyLevel, PixelMap
from ...slides.slide import open_slide
from ...stains.deconvolution import normalise, stain_channel
from ...stains.vectors import Stains
from .fit import estimate_stains

if TYPE_CHECKING:
    import dask.array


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
