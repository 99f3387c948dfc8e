"""Join an outline that was drawn in several strokes, as happens when the view is scrolled."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

Stroke = NDArray[np.float64]

#: Two ends meet if they are nearer than this share of the length of each stroke,
_REACH_OF_LENGTH = 0.1
#: and than this share of the gap that each would leave if it were closed on itself.
_REACH_OF_GAP = 1 / 3
#: A stroke whose gap is less than this share of its length is an outline.
_CLOSED = 0.2


def _gap(stroke: Stroke) -> float:
    return float(np.hypot(*(stroke[0] - stroke[-1])))


def _length(stroke: Stroke) -> float:
    return float(np.hypot(*np.diff(stroke, axis=0).T).sum())


def _is_closed(stroke: Stroke) -> bool:
    return _gap(stroke) <= _CLOSED * _length(stroke)


def _meeting_ends(strokes: Sequence[Stroke]) -> dict[int, int]:
    """Pair the ends that meet, nearest first. Stroke n starts at end 2n and stops at 2n + 1."""
    vertices = np.concatenate(strokes)
    last = np.cumsum([len(stroke) for stroke in strokes]) - 1
    first = np.append(0, last[:-1] + 1)
    travelled = np.append(0, np.hypot(*np.diff(vertices, axis=0).T).cumsum())
    lengths = travelled[last] - travelled[first]
    gaps = np.hypot(*(vertices[last] - vertices[first]).T)
    reach = np.minimum(_REACH_OF_LENGTH * lengths, _REACH_OF_GAP * gaps).repeat(2)

    ends = np.asarray(shapely.points(vertices[np.column_stack([first, last]).ravel()]))
    one, other = shapely.STRtree(ends).query(ends, "dwithin", distance=reach)
    distance = shapely.distance(ends[one], ends[other])
    meet = (one // 2 < other // 2) & (distance < np.minimum(reach[one], reach[other]))
    pairs = np.column_stack([one, other])[meet][np.argsort(distance[meet], kind="stable")]
    partners: dict[int, int] = {}
    for end, partner in pairs.tolist():
        if end not in partners and partner not in partners:
            partners[end], partners[partner] = partner, end
    return partners


def join_strokes(strokes: Sequence[Stroke]) -> list[tuple[list[int], Stroke]]:
    """Give each outline's strokes by number, and its vertices. A lone stroke stays as it is."""
    partners = _meeting_ends(strokes) if len(strokes) > 1 else {}
    # A chain that does not close must be followed from one of its free ends.
    free_ends = [end ^ 1 for end in partners if end ^ 1 not in partners]
    outlines = {number: ([number], stroke) for number, stroke in enumerate(strokes)}
    followed: set[int] = set()
    for start in (*free_ends, *sorted(partners)):
        numbers, parts = [], []
        end: int | None = start
        while end is not None and end // 2 not in followed:
            followed.add(end // 2)
            numbers.append(end // 2)
            parts.append(strokes[end // 2][:: -1 if end % 2 else 1])
            end = partners.get(end ^ 1)
        if not parts:
            continue
        joined = np.concatenate(parts)
        if end == start or (_is_closed(joined) and not any(map(_is_closed, parts))):
            for number in numbers:
                del outlines[number]
            outlines[min(numbers)] = (sorted(numbers), joined)
    return [outlines[number] for number in sorted(outlines)]
