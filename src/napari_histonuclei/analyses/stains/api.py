"""The public function that separates stains."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.geometry import RegionLike
from ...core.progress import Progress
from ...core.warnings import ResultWarning, issue_warnings
from ...inference.tiles import TILE_SIZE
from ...slides.pyramid import LazyLevel, PixelMap
from ...slides.slide import Slide, open_slide
from ...slides.tissue import TissueMask
from ...stains.deconvolution import normalise, require_same_stains, stain_channel
from ...stains.vectors import Stains
from ..scope import RegionsLike, make_scope
from .fit import estimate_stains
from .pyramid_file import write_pyramid
from .reference import reference_stains


def stain_images(stains: Stains, reference: Stains | None = None) -> list[PixelMap]:
    """Give the functions from RGB to each stain, to the residual and to the normalised image."""
    channels = [partial(stain_channel, stains=stains, channel=channel) for channel in range(3)]
    return [*channels, partial(normalise, stains=stains, reference=reference)]


@dataclass(frozen=True)
class SeparatedStains:
    """A slide's stains as full-resolution arrays.

    Attributes
    ----------
    stains : Stains
    hematoxylin, eosin, residual : (H, W) array
        Optical densities. ``eosin`` is DAB where ``stains.names`` says so.
    normalised : (H, W, 3) array
        The slide repainted with the reference's colours, or else with standard ones.
    warnings : tuple of ResultWarning
    slide : Slide
    reference : Stains or None
    """

    stains: Stains
    hematoxylin: Any
    eosin: Any
    residual: Any
    normalised: Any
    warnings: tuple[ResultWarning, ...] = ()
    slide: Slide = field(kw_only=True)
    reference: Stains | None = field(default=None, kw_only=True)

    def save_normalised(
        self, path: str | os.PathLike[str], *, progress: Progress | None = None
    ) -> None:
        """Save the normalised slide as a pyramidal OME-TIFF, a few tiles at a time.

        Parameters
        ----------
        path : path
            Best ending in ``.ome.tif``.
        progress : callable, optional
            Called with the tiles done and the tiles in all.

        Examples
        --------
        >>> separate_stains("case.svs", reference="good.svs").save_normalised("case.ome.tif")
        """
        repaint = stain_images(self.stains, self.reference)[-1]
        unread = write_pyramid(Path(path).expanduser(), self.slide, repaint, progress)
        issue_warnings(self.slide.name, unread)


def separate_stains(
    slide: Any,
    *,
    mpp: float | None = None,
    stains: Stains | None = None,
    reference: Any = None,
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
    reference : path, Slide, array or Stains, optional
        A slide, or a saved stains file, whose look ``normalised`` takes.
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
        scope = make_scope(slide, region=region, regions=regions, tissue=tissue)
        stains = estimate_stains(slide, region=scope.area, tissue=scope.tissue)
        # Neither blur nor the pixel size changes these arrays, so those checks are not run.
        warnings = (*warnings, *scope.tissue.warnings)
    if reference is not None:
        reference, doubts = reference_stains(reference)
        require_same_stains(stains, reference)
        warnings = (*warnings, *doubts)
    issue_warnings(slide.name, warnings)

    def image(pixel_map: PixelMap) -> Any:
        level = LazyLevel(slide, 1, pixel_map)
        if not lazy:
            return np.asarray(level)
        meta = np.empty((0,) * level.ndim, level.dtype)
        return dask.array.from_array(level, chunks=TILE_SIZE, name=False, fancy=False, meta=meta)

    first, second, residual, normalised = map(image, stain_images(stains, reference))
    return SeparatedStains(
        stains, first, second, residual, normalised, warnings, slide=slide, reference=reference
    )
