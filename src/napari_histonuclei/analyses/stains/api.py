"""The public function that separates stains."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...core.geometry import RegionLike
from ...core.warnings import ResultWarning, issue_warnings
from ...inference.tiles import TILE_SIZE
from ...slides.pyramid import LazyLevel, PixelMap
from ...slides.slide import open_slide
from ...slides.tissue import TissueMask
from ...stains.deconvolution import normalise, stain_channel
from ...stains.vectors import Stains
from ..scope import RegionsLike, make_scope
from .job import StainSeparation


def stain_images(stains: Stains) -> list[PixelMap]:
    """Give the functions from RGB to each stain, to the residual and to the normalised image."""
    channels = [partial(stain_channel, stains=stains, channel=channel) for channel in range(3)]
    return [*channels, partial(normalise, stains=stains)]


@dataclass(frozen=True)
class SeparatedStains:
    """A slide's stains as full-resolution arrays.

    Attributes
    ----------
    stains : Stains
    hematoxylin, eosin, residual : (H, W) array
        Optical densities. ``eosin`` is DAB where ``stains.names`` says so.
    normalised : (H, W, 3) array
        The slide repainted with standard colours.
    warnings : tuple of ResultWarning
    """

    stains: Stains
    hematoxylin: Any
    eosin: Any
    residual: Any
    normalised: Any
    warnings: tuple[ResultWarning, ...] = ()


def separate_stains(
    slide: Any,
    *,
    mpp: float | None = None,
    stains: Stains | None = None,
    region: RegionLike | None = None,
    regions: RegionsLike = None,
    tissue: TissueMask | None = None,
    lazy: bool = True,
) -> SeparatedStains:
    """Separate a slide into its stains.

    Parameters
    ----------
    slide : path, Slide or array
        Anything that ``open_slide`` takes.
    stains : Stains, optional
        By default they are estimated once, by Macenko's method.
    region, regions, tissue, mpp
        As for ``detect_nuclei``. They say where to estimate from; the arrays span the slide.
    lazy : bool
        Give Dask arrays, of which only the slices asked for are read. Otherwise, NumPy arrays.

    Returns
    -------
    SeparatedStains

    Examples
    --------
    >>> separate_stains("case.svs").hematoxylin[:500, :500].compute()
    """
    import dask.array

    slide = open_slide(slide, mpp=mpp)
    slide.require_brightfield()
    warnings = slide.warnings
    if stains is None:
        job = StainSeparation().plan(
            make_scope(slide, region=region, regions=regions, tissue=tissue)
        )
        # Neither blur nor the pixel size changes these arrays, so the checks are not run.
        stains, warnings = job.stains, job.provenance_unchecked().warnings
    issue_warnings(slide.name, warnings)

    def image(pixel_map: PixelMap) -> Any:
        level = LazyLevel(slide, 1, pixel_map)
        if not lazy:
            return np.asarray(level)
        meta = np.empty((0,) * level.ndim, level.dtype)
        return dask.array.from_array(level, chunks=TILE_SIZE, name=False, fancy=False, meta=meta)

    first, second, residual, normalised = map(image, stain_images(stains))
    return SeparatedStains(stains, first, second, residual, normalised, warnings)
