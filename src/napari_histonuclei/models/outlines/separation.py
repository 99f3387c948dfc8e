"""Shorten rays so that no two outlines overlap.

Two outlines that overlap are parted by a straight line, across the direction in which they overlap
least and half way through the overlap. The line depends on that pair alone, so an outline does not
depend on distant nuclei, nor on the order of the others.
"""

from __future__ import annotations

import numpy as np
import shapely
from numpy.typing import NDArray

from ...core.rays import DIRECTIONS, RAY_UNIT_UM, RAYS, Rays

#: Left on each side of a line, so that outlines stay apart when their coordinates are rounded.
_CLEARANCE_UM = 0.02
#: However far one outline reaches over another, each keeps this share of the way between them.
_LEAST_SHARE = 0.15
_LEAST_APART_UM = 1.5
_QUARTER, _HALF = RAYS // 4, RAYS // 2
_COSINES = DIRECTIONS[:, 0].astype(np.float32)
#: For a line across each direction, how much further each ray has to go to reach it.
_BETWEEN = _COSINES[(np.arange(RAYS) - np.arange(RAYS)[:, None]) % RAYS]
_SECANTS = np.where(_BETWEEN > 0, 1 / np.maximum(_BETWEEN, np.float32(1e-6)), np.float32(1e9))


def _extents(lengths: NDArray[np.float32]) -> NDArray[np.float32]:
    """Find how far each outline reaches in each direction."""
    by_ray = np.ascontiguousarray(lengths.T)
    twice_round = np.vstack([by_ray, by_ray])
    extents = by_ray.copy()
    for turn in np.flatnonzero(_COSINES > 0):
        np.maximum(extents, twice_round[turn : turn + RAYS] * _COSINES[turn], out=extents)
    return np.ascontiguousarray(extents.T)


def _close_pairs(
    xy_um: NDArray[np.float64], extents: NDArray[np.float32]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """List the pairs whose bounding boxes meet, with the upper or left one of each first."""
    right, down, left, up = extents[:, ::_QUARTER].T + _CLEARANCE_UM
    x, y = xy_um.T
    boxes = np.asarray(shapely.box(x - left, y - up, x + right, y + down))
    first, second = shapely.STRtree(boxes).query(boxes)
    rank = np.argsort(np.lexsort([x, y]))
    in_order = rank[first] < rank[second]
    return first[in_order], second[in_order]


def separate(xy_um: NDArray[np.float64], rays: Rays) -> Rays:
    """Cut the outlines around (N, 2) points, given in µm, wherever they overlap."""
    lengths = rays * np.float32(RAY_UNIT_UM)
    extents = _extents(lengths)
    first, second = _close_pairs(xy_um, extents)
    dx, dy = (xy_um[second] - xy_um[first]).T
    apart = (dx[:, None] * DIRECTIONS[:, 0] + dy[:, None] * DIRECTIONS[:, 1]).astype(np.float32)
    overlaps = extents[first] + np.roll(extents[second], _HALF, axis=1) - apart
    # The line must pass between the two points, and not graze them.
    least_apart = np.minimum(apart.max(axis=1, keepdims=True) / 2, _LEAST_APART_UM)
    overlaps[apart < least_apart] = np.inf
    direction = overlaps.argmin(axis=1)
    overlap, distance = (one[np.arange(len(first)), direction] for one in (overlaps, apart))

    cut = overlap > -2 * _CLEARANCE_UM
    first, second, direction, distance = first[cut], second[cut], direction[cut], distance[cut]
    line = extents[first, direction] - overlap[cut] / 2
    line = line.clip(_LEAST_SHARE * distance, (1 - _LEAST_SHARE) * distance)
    sides = ((first, direction, line), (second, (direction + _HALF) % RAYS, distance - line))
    separated = rays.copy()
    for nuclei, facing, room in sides:
        room = np.maximum(room - _CLEARANCE_UM, 1e-6)
        limits = np.minimum(room[:, None] * _SECANTS[facing] / RAY_UNIT_UM, 255).astype(np.uint8)
        places = nuclei[:, None] * RAYS + np.arange(RAYS)
        np.minimum.at(separated.reshape(-1), places.ravel(), limits.ravel())
    # Even points that coincide keep a speck each, so that every outline is a valid polygon.
    return np.maximum(separated, 1)
