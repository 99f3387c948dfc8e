"""Find the discs of tissue in a mask, whether they are whole, broken or touching."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from ...core.geometry import from_grid
from ...slides.tissue import TissueMask

#: The radii of cores that are looked for.
MIN_RADIUS_UM, MAX_RADIUS_UM = 140.0, 2600.0
_WORKING_UM = 16.0
#: The rest are shares of the usual radius. A core that holds a circle this large is whole.
_WHOLE = 0.8
#: Tissue that holds a circle this large is no core.
_TOO_LARGE = 1.7
#: The pieces of one broken core fit in a circle this large.
_BROKEN = 1.2
#: Tissue this far from a core's centre can still belong to it.
_REACH = 1.4
#: An outline leaves at least this much room.
_OUTLINE = 1.1
#: Less than this share of a core's area is debris.
_DEBRIS = 0.08

Mask = NDArray[np.uint8]
#: Each pixel's distance from glass.
Depth = cv2.typing.MatLike
Points = NDArray[np.float64]


class Discs(NamedTuple):
    #: (N, 2) x, y in level-0 pixels.
    centres: Points
    #: (N,) radii that enclose each one's tissue.
    radii: NDArray[np.float64]
    is_whole: NDArray[np.bool_]
    #: The share of all tissue that lies in the discs.
    share_of_tissue: float


_NO_DISCS = Discs(np.empty((0, 2)), np.empty(0), np.empty(0, bool), 0.0)


def find_discs(tissue: TissueMask, mpp: float) -> Discs:
    """Find the whole cores, which tell the usual size, and then what is left of the others."""
    shrink = max(1, round(_WORKING_UM / (tissue.scale * mpp)))
    step = tissue.scale * shrink
    mask = _shrunk(tissue.mask, shrink)
    smallest, largest = MIN_RADIUS_UM / (step * mpp), MAX_RADIUS_UM / (step * mpp)
    solid = _without_holes(mask, smallest)
    depth = cv2.distanceTransform(np.pad(solid, 1), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
    centres, radii = _inscribed_circles(depth, 0.5 * smallest)
    radius = _usual_radius(radii[(radii >= smallest) & (radii <= largest)])
    if radius is None:
        return _NO_DISCS

    is_wide = radii >= _WHOLE * radius
    no_core = is_wide & ((radii > _TOO_LARGE * radius) | _lie_in_strips(depth, centres, radii))
    whole = is_wide & ~no_core
    if not whole.any():
        return _NO_DISCS
    remains = _without_pieces_at(solid, centres[no_core]) & mask
    sizes = np.maximum(radii[whole], radius)
    for centre, size in zip(centres[whole].round().astype(int).tolist(), sizes, strict=True):
        cv2.circle(remains, centre, round(_OUTLINE * size + 1), (0,), cv2.FILLED)
    broken = _broken_cores(remains, radius)
    # What sticks out of a whole core is part of that core.
    broken = broken[KDTree(centres[whole]).query(broken)[0] > _REACH * radius]

    centres = np.concatenate([centres[whole], broken])
    is_whole = np.arange(len(centres)) < len(sizes)
    radii, share = _enclose(mask, centres, np.append(sizes, np.full(len(broken), radius)))
    return Discs(from_grid(centres, step), radii * step, is_whole, share)


def _shrunk(mask: NDArray[np.bool_], factor: int) -> Mask:
    padded = np.pad(mask, [(0, -side % factor) for side in mask.shape]).view(np.uint8) * 255
    size = (padded.shape[1] // factor, padded.shape[0] // factor)
    return (cv2.resize(padded, size, interpolation=cv2.INTER_AREA) > 100).view(np.uint8)


def _without_holes(mask: Mask, smallest_radius: float) -> Mask:
    """Fill glands and fat, but not the glass that four touching cores enclose.

    That glass is star-shaped, so it fills little of the circle around it.
    """
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    solid = mask.copy()
    for contour, (*_, parent) in zip(contours, hierarchy[0] if contours else (), strict=True):
        if parent < 0:
            continue
        is_small = cv2.contourArea(contour) < 0.2 * smallest_radius**2
        if is_small or _roundness(contour) > 0.65 or _roundness(contours[parent]) > 0.8:
            cv2.drawContours(solid, [contour], 0, (1,), cv2.FILLED)
    return solid


def _roundness(contour: cv2.typing.MatLike) -> float:
    radius = cv2.minEnclosingCircle(contour)[1]
    return float(cv2.contourArea(contour) / (np.pi * radius**2))


def _inscribed_circles(depth: Depth, least: float) -> tuple[Points, NDArray[np.float64]]:
    """Fit circles into the tissue, the largest first. They overlap little."""
    is_peak = (depth >= least) & (depth == cv2.dilate(depth, np.ones((5, 5), np.uint8)))
    rows, columns = np.nonzero(is_peak)
    peaks, radii = np.column_stack([columns, rows]).astype(float), depth[is_peak].astype(float)
    kept, free = [], np.ones(len(peaks), bool)
    for index in np.argsort(-radii, kind="stable"):
        if free[index]:
            kept.append(index)
            free &= np.hypot(*(peaks - peaks[index]).T) > 0.75 * (radii + radii[index])
    return peaks[kept], radii[kept]


def _usual_radius(radii: NDArray[np.float64]) -> float | None:
    """Give the radius that most circles have. Larger ones count for more, as fragments are many."""
    if not len(radii):
        return None
    alike = np.abs(np.log(radii[:, None] / radii)) < 0.15
    votes = np.where(alike.sum(axis=1) >= 3, alike @ radii**2, 0)
    return float(np.median(radii[alike[votes.argmax()]]))


def _lie_in_strips(depth: Depth, centres: Points, radii: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Tell which circles run into the next with no waist between, as along a needle biopsy."""
    nearest = np.asarray(KDTree(centres).query(centres, 2)[1])[:, 1].clip(max=len(centres) - 1)
    columns, rows = ((centres + centres[nearest]) / 2).round().astype(int).T
    return np.asarray(depth[rows, columns] > _WHOLE * radii)


def _without_pieces_at(mask: Mask, within: Points) -> Mask:
    pieces = ndimage.label(mask)[0]
    columns, rows = within.astype(int).T
    return np.asarray(mask & ~np.isin(pieces, pieces[rows, columns]), np.uint8)


def _broken_cores(remains: Mask, radius: float) -> Points:
    """Gather fragments that fit one core's outline, and give the centres of those that count."""
    core_area = np.pi * radius**2
    labels = ndimage.label(remains)[0]
    pieces = [
        part
        for rows, columns in ndimage.value_indices(labels, ignore_value=0).values()
        if len(rows) > 0.1 * _DEBRIS * core_area
        for part in _cut_to_size(np.column_stack([columns, rows]).astype(np.float32), radius)
    ]
    groups: list[NDArray[np.float32]] = []
    centres: list[cv2.typing.Point2f] = []
    for piece in sorted(pieces, key=len, reverse=True):
        distances = np.hypot(*(np.reshape(centres, (-1, 2)) - piece.mean(axis=0)).T)
        if groups and distances[nearest := int(distances.argmin())] < 2 * radius:
            joined = np.concatenate([groups[nearest], piece])
            centre, size = cv2.minEnclosingCircle(joined)
            if size <= _BROKEN * radius:
                groups[nearest], centres[nearest] = joined, centre
                continue
        groups.append(piece)
        centres.append(cv2.minEnclosingCircle(piece)[0])
    counts = np.array([len(group) >= _DEBRIS * core_area for group in groups], bool)
    return np.reshape(centres, (-1, 2))[counts]


def _cut_to_size(piece: NDArray[np.float32], radius: float) -> list[NDArray[np.float32]]:
    """Halve a piece across its length until each part could be one core."""
    if cv2.minEnclosingCircle(piece)[1] <= _REACH * radius:
        return [piece]
    along = piece @ np.linalg.eigh(np.cov(piece.T))[1][:, -1]
    first = along < (along.min() + along.max()) / 2
    return _cut_to_size(piece[first], radius) + _cut_to_size(piece[~first], radius)


def _enclose(
    mask: Mask, centres: Points, radii: NDArray[np.float64]
) -> tuple[NDArray[np.float64], float]:
    """Widen each circle to hold the tissue around it, and give the share of tissue held."""
    distance, nearest = map(np.asarray, KDTree(centres).query(np.argwhere(mask)[:, ::-1]))
    held = distance <= _REACH * radii[nearest]
    enclosing = _OUTLINE * radii
    np.maximum.at(enclosing, nearest[held], distance[held] + 2)
    return enclosing, float(held.mean())
