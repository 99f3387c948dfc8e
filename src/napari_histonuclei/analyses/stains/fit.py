"""Fit stains once for a slide, on tissue sampled from all over it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import RegionLike, covers, from_grid, grid_index, resolve_region
from ...slides.slide import Slide
from ...slides.tissue import TissueMask, find_tissue
from ...stains.macenko import fit_macenko, fit_strengths
from ...stains.vectors import H_AND_E, Stains

_PATCHES = 40
_PATCH = 96
#: Patches are chosen among so many random places in the tissue.
_PLACES = 20_000
_SAMPLE_MPP = 0.5


def sample_tissue(
    slide: Slide, region: RegionLike | None = None, tissue: TissueMask | None = None
) -> NDArray[np.uint8]:
    """Give (N, 3) tissue pixels, fine enough that nuclei do not blend with their surroundings."""
    tissue = tissue or find_tissue(slide)
    shape = resolve_region(slide, region)
    scale = max(1, round(_SAMPLE_MPP / (slide.mpp or _SAMPLE_MPP)))
    left, top, right, bottom = grid_index(shape.bounds, tissue.scale).tolist()
    rows, columns = np.nonzero(tissue.mask[top : bottom + 1, left : right + 1])
    chosen = np.random.default_rng(0).choice(len(rows), min(len(rows), _PLACES), replace=False)
    xy = from_grid(np.column_stack([columns[chosen] + left, rows[chosen] + top]), tissue.scale)
    inside = covers(shape, *xy.T)
    corners = (xy[inside] if inside.any() else xy) // (scale * _PATCH) * _PATCH
    places = corners[:, 0] * slide.height + corners[:, 1]  # quicker to compare than pairs
    distinct = np.sort(np.unique(places, return_index=True)[1])[:_PATCHES]

    parts = [np.empty((0, 3), np.uint8)]
    for x, y in corners[distinct].astype(int).tolist():
        rgb = slide.read(x, y, _PATCH, _PATCH, scale=scale).rgb
        at_x = from_grid(np.arange(x, x + _PATCH), scale)
        at_y = from_grid(np.arange(y, y + _PATCH), scale)
        parts.append(rgb[tissue.on_grid(at_x, at_y) & covers(shape, at_x, at_y[:, None])])
    return np.concatenate(parts)


def estimate_stains(
    slide: Slide,
    *,
    region: RegionLike | None = None,
    tissue: TissueMask | None = None,
    preset: Stains | None = None,
) -> Stains:
    """Estimate a slide's stains from a sample of its tissue, as ``fit_stains`` does."""
    return fit_stains(sample_tissue(slide, region, tissue), slide, preset)


def fit_stains(pixels: NDArray[np.uint8], slide: Slide, preset: Stains | None) -> Stains:
    """Give Macenko's estimate, or a preset's vectors with this slide's glass and strengths."""
    white = slide.overview.white
    return fit_strengths(preset, pixels, white) if preset else fit_macenko(pixels, white)


def stains_for_log(slide: Slide, *, tissue: TissueMask) -> Stains:
    """Give the standard vectors of H&E at this slide's strengths, or an estimate for H-DAB.

    On the H&E training sets, standard vectors find nuclei better than estimated ones.
    Counterstains vary too much in colour for that.
    """
    pixels, white = sample_tissue(slide, None, tissue), slide.overview.white
    estimate = fit_macenko(pixels, white)
    return estimate if estimate.is_h_dab else fit_strengths(H_AND_E, pixels, white)
