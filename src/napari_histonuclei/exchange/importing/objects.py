"""Decide which of a file's outlines are nuclei, and which are regions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from .class_names import classes_or_names
from .found import DETECTED, Found, Kind, Outline, point_rows

#: An outline larger than this, a circle 50 µm across, is a region and not a nucleus.
LARGEST_NUCLEUS_UM2 = 2000.0
#: Few nuclei are larger than this, a circle 25 µm across.
_LARGE_NUCLEUS_UM2 = 500.0
#: Outlines of like size are judged alike, so that a few large cells do not become regions.
_LIKE_SIZE = 4
#: No slide has finer pixels, so what is a region at this size is one at any.
_FINEST_MPP = 0.1
#: With no pixel size, an annotation is a nucleus only if it would be one even at this size.
_COARSE_MPP = 1.0


def needs_pixel_size(outlines: Sequence[Outline]) -> bool:
    """Tell whether only the pixel size can say what some outline is."""
    unstated = [outline.pieces[0] for outline in outlines if outline.kind is Kind.UNSTATED]
    areas = shapely.area(unstated) * _FINEST_MPP**2
    return bool(((areas > 0) & (areas <= LARGEST_NUCLEUS_UM2)).any())


def drawn_areas(outlines: Sequence[Outline]) -> list[Outline]:
    """Pick the areas that are not detections, whatever their size."""
    drawn = (outline for outline in outlines if outline.kind not in DETECTED)
    return [outline for outline in drawn if any(piece.area for piece in outline.pieces)]


def split_outlines(found: Found, mpp: float | None) -> tuple[pd.DataFrame, list[Outline]]:
    """Give the centres of the outlines that are nuclei, and the outlines that are regions.

    ``mpp`` is the size of the file's unit in µm, if it is known.
    """
    um2_per_unit = (mpp or _COARSE_MPP) ** 2
    outlines = _one_for_each_object(found.outlines, um2_per_unit)
    shapes = np.array([outline.pieces[0] for outline in outlines], object)
    areas = shapely.area(shapes) * um2_per_unit
    is_cell, is_detection, is_region = (
        np.array([outline.kind is kind for outline in outlines], bool)
        for kind in (Kind.CELL, Kind.DETECTION, Kind.REGION)
    )
    is_drawn = ~(is_cell | is_detection)

    small = areas[(areas > 0) & (areas <= LARGEST_NUCLEUS_UM2) & ~is_region]
    limit = max(LARGEST_NUCLEUS_UM2, _LIKE_SIZE * np.median(small) if len(small) else 0)
    is_nucleus = is_cell | ((areas <= limit) & ~is_region) | (is_detection & (mpp is None))
    is_nucleus &= ~shapely.is_empty(shapes)
    xy = np.full((len(shapes), 2), np.nan)
    xy[is_nucleus] = shapely.get_coordinates(shapely.centroid(shapes[is_nucleus]))

    doubtful = is_nucleus & is_drawn & (areas > _LARGE_NUCLEUS_UM2)
    if doubtful.any():
        others = np.vstack([found.points[["x", "y"]].to_numpy(), xy[is_nucleus & ~doubtful]])
        is_nucleus[doubtful] = ~_hold_several(shapes[doubtful], others)

    too_large = is_detection & ~is_nucleus & (areas > 0)
    found.left_out["Detections far larger than a nucleus"] += int(too_large.sum())
    if by_size := int((is_nucleus & is_drawn & (areas > 0)).sum()):
        found.notes.append(f"Outlines that became nuclei: {by_size:,}.")
    could_be_nucleus = is_drawn & ~is_region & (areas * _FINEST_MPP**2 <= _LARGE_NUCLEUS_UM2)
    if mpp is None and (could_be_nucleus & ~is_nucleus).any():
        found.notes.append(
            "The pixel size is unknown, so small annotations were taken as regions. If they are "
            "nuclei, set the pixel size and import again."
        )
    nuclei = [outlines[index] for index in np.flatnonzero(is_nucleus)]
    regions = [outlines[index] for index in np.flatnonzero(is_drawn & ~is_nucleus & (areas > 0))]
    return _centres(nuclei, xy[is_nucleus]), regions


def _one_for_each_object(outlines: Sequence[Outline], um2_per_unit: float) -> list[Outline]:
    """Give outlines of one piece each: an object's pieces joined, or a crowd of nuclei apart."""
    single = []
    for outline in outlines:
        if len(outline.pieces) == 1:
            single.append(outline)
        elif _is_crowd(outline, um2_per_unit):
            # Nobody draws nuclei as one object: that is how programs keep their files small.
            model = outline._replace(kind=Kind.CELL, by_model=True, name="", id="")
            single += [model._replace(pieces=[piece]) for piece in outline.pieces]
        else:
            single.append(outline._replace(pieces=[shapely.union_all(outline.pieces)]))
    return single


def _is_crowd(outline: Outline, um2_per_unit: float) -> bool:
    """Tell whether pieces are mostly the size of nuclei, and too far apart to be one nucleus."""
    if outline.kind in (Kind.REGION, Kind.CELL):
        return False
    areas = shapely.area(outline.pieces) * um2_per_unit
    left, top, right, bottom = shapely.total_bounds(outline.pieces)
    extent = max(right - left, bottom - top) ** 2 * um2_per_unit
    from_cellvit = outline.by_model and outline.kind is Kind.ANNOTATION
    largest = LARGEST_NUCLEUS_UM2 if from_cellvit else _LARGE_NUCLEUS_UM2
    are_small = areas[areas <= largest].sum() >= areas.sum() / 2
    return bool(are_small and (from_cellvit or extent > _LARGE_NUCLEUS_UM2))


def _hold_several(shapes: NDArray[np.object_], xy: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Tell which shapes have more than one of the points inside them."""
    _, holders = shapely.STRtree(shapes).query(shapely.points(xy), "within")
    return np.bincount(holders, minlength=len(shapes)) > 1


def _centres(nuclei: Sequence[Outline], xy: NDArray[np.float64]) -> pd.DataFrame:
    layers = [nucleus.layer for nucleus in nuclei]
    classes = classes_or_names(
        [nucleus.class_name for nucleus in nuclei],
        [nucleus.name for nucleus in nuclei],
        layers if len(set(layers)) > 1 else [],
    )
    return point_rows(
        xy[:, 0],
        xy[:, 1],
        classes,
        [nucleus.score for nucleus in nuclei],
        [nucleus.by_model for nucleus in nuclei],
        [nucleus.classified for nucleus in nuclei],
    )
