"""Where the tissue is, as opposed to glass, dirt, pen marks and a dark surround."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.geometry import grid_index
from ..core.warnings import ResultWarning
from ..stains.density import density_table, optical_density
from .grain import NEIGHBOURHOOD
from .ink import Ink, find_ink
from .morphology import Mask, closing, dilate, label, on_edge, pixels_in
from .overview import Overview
from .slide import Slide, open_slide
from .surround import find_surround

DEFAULT_SENSITIVITY = 0.5
#: Sizes in µm are applied to a slide with no pixel size as if it were a 20x scan.
_ASSUMED_MPP = 0.5
#: Gaps narrower than this, and enclosed spaces up to the size of a few fat cells, are tissue.
_GAP_UM = 40.0
_HOLE_UM2 = 40_000.0
#: A lone piece smaller than a cell is dust.
_DUST_UM2 = 200.0
#: The blurred edge of a stroke or a surround is narrower than this.
_FRINGE_UM = 20.0
#: Grey that is denser than this in every channel may be black ink, and is no shadow.
_DARK = 0.3
#: The share of the tissue that pen may cover without a warning.
_MOST_COVERED = 1 / 3
#: Less tissue than this, as a share of the ink, is no more than the ink's crumbs.
_CRUMBS = 0.01
_MOST_SAMPLES = 40_000
_BAND_ROWS = 64

_MUCH_PEN = ResultWarning(
    "pen",
    "Much of the tissue was taken for pen and left out. If it is not pen, untick "
    "'Leave out pen marks', or pass --keep-ink.",
)


@dataclass(frozen=True)
class TissueMask:
    """A slide's tissue, at low power.

    Attributes
    ----------
    mask : (rows, columns) array of bool
    scale : int
        Level-0 pixels per mask pixel.
    warnings : tuple of ResultWarning
        Reasons to look at the mask before trusting it.
    """

    mask: NDArray[np.bool_]
    scale: int
    warnings: tuple[ResultWarning, ...] = ()

    def on_grid(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Tell which points of a grid of level-0 positions are tissue, as (len(y), len(x))."""
        return self.mask[self._indices(y, axis=0)].take(self._indices(x, axis=1), axis=1)

    def contains(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Tell which of (N, 2) level-0 points are tissue."""
        return self.mask[self._indices(xy[:, 1], axis=0), self._indices(xy[:, 0], axis=1)]

    def _indices(self, position: NDArray[np.float64], axis: int) -> NDArray[np.intp]:
        return grid_index(position, self.scale).clip(0, self.mask.shape[axis] - 1)


#: Detecting view after view asks for the same mask each time.
_latest: WeakKeyDictionary[Slide, tuple[tuple[float, bool], TissueMask]] = WeakKeyDictionary()


def find_tissue(
    slide: Any, *, sensitivity: float = DEFAULT_SENSITIVITY, exclude_ink: bool = True
) -> TissueMask:
    """Find the tissue on a slide.

    Parameters
    ----------
    slide
        A path, or anything else that ``open_slide`` takes.
    sensitivity
        From 0 (only strongly stained tissue) to 1 (the faintest trace).
    exclude_ink
        Whether to leave out pen marks.

    Returns
    -------
    TissueMask
        Every analysis takes it as ``tissue=``.

    Examples
    --------
    >>> pale_too = find_tissue("case.svs", sensitivity=0.8)  # doctest: +SKIP
    >>> nuclei = detect_nuclei("case.svs", tissue=pale_too)  # doctest: +SKIP
    """
    slide = open_slide(slide)
    slide.require_brightfield()
    settings, tissue = _latest.get(slide, (None, None))
    if tissue is None or settings != (sensitivity, exclude_ink):
        tissue = _find(slide, sensitivity, exclude_ink)
        tissue.mask.flags.writeable = False
        _latest[slide] = ((sensitivity, exclude_ink), tissue)
    return tissue


def overview_mpp(slide: Slide) -> float:
    """Give the µm per pixel of the slide's overview, which is assumed if it is unknown."""
    return (slide.mpp or _ASSUMED_MPP) * slide.overview.scale


def tissue_densities(slide: Slide, tissue: TissueMask) -> NDArray[np.float32]:
    """Sample the (N, 3) optical densities of the tissue at low power."""
    overview = slide.overview
    step = 1 + int(np.sqrt(overview.gaps.size / _MOST_SAMPLES))
    rgb = np.ascontiguousarray(overview.rgb[::step, ::step])
    y, x = ((np.arange(count) * step + 0.5) * overview.scale for count in rgb.shape[:2])
    return pixels_in(optical_density(rgb, overview.white), tissue.on_grid(x, y))


def _find(slide: Slide, sensitivity: float, exclude_ink: bool) -> TissueMask:
    overview, mpp = slide.overview, overview_mpp(slide)
    stained, dark = _stained(overview, sensitivity)
    surround = find_surround(overview, mpp)
    ink = Ink(np.zeros_like(surround), 0)
    if exclude_ink:
        ink = find_ink(slide, stained | dark, surround, mpp)
    excluded = overview.gaps > 0
    if (marks := surround | ink.mask).any():
        excluded |= _with_fringe(marks, stained, mpp)
    tissue = _fill_gaps(stained & ~excluded, mpp) & ~excluded
    # Either much that looks like tissue went, or nothing is left, as when all is out of focus.
    left = np.count_nonzero(tissue)
    much_covered = ink.grainy_pixels > _MOST_COVERED * (ink.grainy_pixels + left)
    nothing_left = left < _CRUMBS * np.count_nonzero(ink.mask & ~surround)
    return TissueMask(tissue, overview.scale, (_MUCH_PEN,) if much_covered or nothing_left else ())


def _stained(overview: Overview, sensitivity: float) -> tuple[Mask, Mask]:
    """Find what is coloured against the glass, and what is dark, coloured or not."""
    tables = density_table(overview.white).T.copy()
    faintest = 0.03 * 5 ** (1 - 2 * sensitivity)
    stained, dark = np.empty((2, *overview.gaps.shape), np.bool_)
    # A band at a time stays in the processor's cache.
    for top in range(0, len(stained), _BAND_ROWS):
        band = slice(top, top + _BAND_ROWS)
        red, green, blue = map(cv2.LUT, cv2.split(overview.rgb[band]), tables)
        most = np.maximum(np.maximum(red, green), blue)
        least = np.minimum(np.minimum(red, green), blue)
        # Shadows, dust and the coverslip's edge are grey, while any stain has a colour.
        coloured = most - least > np.maximum(0.5 * faintest, 0.1 * most)
        stained[band] = (most > faintest) & coloured
        dark[band] = least > _DARK
    return stained, dark


def _with_fringe(marks: Mask, stained: Mask, mpp: float) -> Mask:
    """Add the coloured fringe of ink or a surround, except where tissue comes right up to it."""
    radius = max(_FRINGE_UM / mpp, NEIGHBOURHOOD)
    near = dilate(marks, radius)
    beyond = stained & ~near
    return marks | (near & stained & ~dilate(beyond, radius + 1))


def _fill_gaps(stained: Mask, mpp: float) -> Mask:
    """Bridge narrow gaps, drop dust, and fill small spaces."""
    tissue = closing(stained, _GAP_UM / 2 / mpp)
    pieces, statistics = label(tissue)
    dust = statistics[:, cv2.CC_STAT_AREA] < min(_DUST_UM2 / mpp**2, tissue.size / 8)
    tissue[dust.take(pieces)] = False
    spaces, statistics = label(~tissue, connectivity=4)
    largest = np.full(len(statistics), _HOLE_UM2 / mpp**2)
    # A space that reaches the image's edge is as likely to be the glass around the section.
    largest[on_edge(spaces)] = min(largest[0] / 8, tissue.size / 8)
    small = statistics[:, cv2.CC_STAT_AREA] < largest
    small[0] = True  # label 0 is the tissue itself
    return small.take(spaces)
