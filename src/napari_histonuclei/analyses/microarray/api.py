"""Find a microarray's cores on a slide, as named regions."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree
from shapely.geometry.base import BaseGeometry

from ...core.errors import HistonucleiError
from ...core.regions import Region
from ...core.warnings import ResultWarning, issue_warnings
from ...slides.slide import Slide, open_slide
from ...slides.tissue import TissueMask, find_tissue
from .discs import Discs, find_discs
from .doubts import TOPIC, grid_doubts, list_names
from .grid import CORNERS, STRAY, CoreGrid, Corner, Line, Naming, core_name, new_core
from .lattice import NO_PLACE, find_places

MIN_CORES, MAX_CORES = 6, 2500
#: On a microarray, at least this share of the tissue lies in cores, and of the cores in line.
_LEAST_SHARE = 0.7
#: A core within this many pitches of its place is in line.
_IN_LINE = 0.25
_LEAST_FILLED = 0.45
#: Finds cores of fat or mucin, and those that have barely taken the stain.
_FAINT_SENSITIVITY = 0.9


def find_cores(
    slide: Any,
    *,
    corner: Corner = "top left",
    letters: Line = "row",
    mpp: float | None = None,
    tissue: TissueMask | None = None,
) -> list[Region]:
    """Find the cores of a tissue microarray, and name them A1, A2 and so on.

    A ``HistonucleiWarning`` tells of each doubt about the names. A slide that is no microarray is
    refused.

    Parameters
    ----------
    slide : path, Slide or array
        Anything that ``open_slide`` takes.
    corner : {"top left", "top right", "bottom left", "bottom right"}
        Where A1 is, as the slide is shown.
    letters : {"row", "column"}
        What the letters stand for.
    mpp, tissue
        As for ``detect_nuclei``.

    Returns
    -------
    list of Region
        For any analysis's ``regions``. Tissue with no place in the grid is "Stray core 1" and on.

    Examples
    --------
    >>> cores = find_cores("array.svs", corner="bottom left")
    >>> nuclei = detect_nuclei("array.svs", regions=cores)
    """
    if corner not in CORNERS or letters not in ("row", "column"):
        raise HistonucleiError(
            f"The corner is one of {', '.join(CORNERS)}, and the letters are 'row' or 'column'."
        )
    slide = open_slide(slide, mpp=mpp)
    grid, faint = find_grid(slide, tissue, Naming(corner, letters))
    issue_warnings(slide.name, [*slide.warnings, *grid_doubts(grid), *faint])
    return grid.regions


def find_grid(
    slide: Slide, tissue: TissueMask | None, naming: Naming
) -> tuple[CoreGrid, list[ResultWarning]]:
    """Find the grid, and warn of the cores that are too faint to count as tissue."""
    mpp = slide.require_mpp()
    # With ink, which a pale and even core can be taken for. The usual mask comes last, so that it
    # is the one that stays cached.
    any_trace = find_tissue(slide, sensitivity=_FAINT_SENSITIVITY, exclude_ink=False)
    faint_discs = find_discs(any_trace, mpp)
    plain = find_discs(tissue or find_tissue(slide), mpp)
    discs = _with_faint(plain, faint_discs)
    grid = grid_of(discs, slide.name).named(naming)
    faint_centres = shapely.multipoints(discs.centres[len(plain.centres) :])
    names = [core.name for core in grid.cores if core.shape.intersects(faint_centres)]
    text = (
        f"Too faint or too like pen to count as tissue: {list_names(names)}. "
        "Little will be counted there until you change the settings under Tissue."
    )
    return grid, [ResultWarning(TOPIC, text)] if names else []


def _with_faint(plain: Discs, faint: Discs) -> Discs:
    if not len(plain.centres):
        return faint
    is_new = faint.is_whole & (KDTree(plain.centres).query(faint.centres)[0] > faint.radii)
    return plain._replace(
        centres=np.concatenate([plain.centres, faint.centres[is_new]]),
        radii=np.append(plain.radii, faint.radii[is_new]),
        is_whole=np.append(plain.is_whole, faint.is_whole[is_new]),
    )


def grid_of(discs: Discs, slide_name: str) -> CoreGrid:
    """Name discs from the top left, with letters for rows, unless they make no array."""

    def refusal(reason: str) -> HistonucleiError:
        return HistonucleiError(f"{slide_name} does not look like a tissue microarray: {reason}.")

    count = len(discs.centres)
    if count < MIN_CORES or discs.is_whole.sum() < max(3, 0.2 * count):
        raise refusal(f"it has fewer than {MIN_CORES} round cores of one size, 0.3 to 5 mm across")
    if count > MAX_CORES:
        raise refusal(f"it has more than {MAX_CORES:,} pieces of tissue")
    if discs.share_of_tissue < _LEAST_SHARE:
        raise refusal("much of its tissue is not in round cores")
    indices, offsets = find_places(discs.centres)
    placed = indices[:, 0] != NO_PLACE
    in_line = np.count_nonzero(placed & (offsets < _IN_LINE))
    places = np.prod([len(np.unique(lines)) for lines in indices[placed].T])
    if in_line < max(MIN_CORES - 1, _LEAST_SHARE * count, _LEAST_FILLED * places):
        raise refusal("its pieces of tissue do not stand in rows and columns")

    outlines, in_order = _outlines(discs), np.lexsort(indices.T)
    cores = [new_core(outlines[i], core_name(indices[i, ::-1])) for i in in_order if placed[i]]
    strays = [
        new_core(outlines[i], f"{STRAY} {number}")
        for number, i in enumerate(np.flatnonzero(~placed), 1)
    ]
    return CoreGrid(tuple(cores), tuple(strays))


def _outlines(discs: Discs) -> list[BaseGeometry]:
    """Draw circles, cut midway between neighbours so that no nucleus is counted twice."""
    circles = shapely.buffer(shapely.points(discs.centres), discs.radii, quad_segs=12)
    nearest_areas = shapely.voronoi_polygons(
        shapely.multipoints(discs.centres),
        extend_to=shapely.box(*shapely.total_bounds(circles)),
        ordered=True,
    )
    return list(shapely.intersection(circles, shapely.get_parts(nearest_areas)))
