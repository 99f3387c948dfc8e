"""Sort the centres of cores into rows and columns, on an array that is turned, sheared or bent."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

#: Distances are in pitches, the usual step from one core to the next.
#: A core farther than this from its row or column gets no place.
_ASTRAY = 0.42
#: A gap this close to a whole number of pitches holds empty rows. Any other parts two blocks.
WHOLE_WITHIN = 0.2
_LEAST_BETWEEN_LINES = 0.65
#: An outer line with no more than this share of the usual number of cores is a marker.
_MARKER_SHARE = 0.25
NO_PLACE = -1

Points = NDArray[np.float64]


class Places(NamedTuple):
    #: (N, 2) column and row, from the top left. Both are NO_PLACE for a stray.
    indices: NDArray[np.intp]
    #: (N,) distance from where the row and column cross, in pitches.
    offsets: NDArray[np.float64]


def find_places(centres: Points) -> Places:
    """Give each of (N, 2) centres a column and a row. No two get the same."""
    positions = (centres - centres.mean(axis=0)) @ np.linalg.inv(lattice_steps(centres))
    columns, across = _lines(*positions.T)
    rows, down = _lines(*positions.T[::-1])
    indices, offsets = np.column_stack([columns, rows]), np.hypot(across, down)
    taken = set()
    for core in np.argsort(offsets):
        place = tuple(indices[core])
        if NO_PLACE in place or place in taken:
            indices[core] = NO_PLACE
        taken.add(place)
    if (placed := indices[:, 0] != NO_PLACE).any():
        indices[placed] -= indices[placed].min(axis=0)
    return Places(indices, offsets)


def lattice_steps(centres: Points) -> Points:
    """Find the usual steps between neighbours. The first leads right, and the second down."""
    distances, neighbours = map(np.asarray, KDTree(centres).query(centres, min(len(centres), 9)))
    steps = (centres[neighbours[:, 1:]] - centres[:, None]).reshape(-1, 2)
    steps = np.concatenate([steps, -steps])
    tolerance = 0.25 * np.median(distances[:, 1])
    first = _commonest_short_step(steps, tolerance)
    square = np.array([-first[1], first[0]])
    sideways = np.abs(steps @ square) / np.linalg.norm(first)
    others = steps[(sideways > 2 * tolerance) & (sideways > 0.6 * np.hypot(*steps.T))]
    second = _commonest_short_step(others, tolerance) if len(others) else square
    second = second - np.round(second @ first / (first @ first)) * first
    right, down = sorted([first, second], key=lambda step: abs(step[1]) / np.linalg.norm(step))
    return np.array([np.copysign(1, right[0]) * right, np.copysign(1, down[1]) * down])


def _commonest_short_step(steps: Points, tolerance: float) -> Points:
    tree = KDTree(steps)
    votes = tree.query_ball_point(steps, tolerance, return_length=True)
    common = steps[votes >= 0.5 * votes.max()]
    step = common[np.hypot(*common.T).argmin()]
    for _ in range(5):  # mean shift, from the rim of the cluster to its middle
        step = steps[tree.query_ball_point(step, tolerance)].mean(axis=0)
    return np.asarray(step)


def _lines(
    across: NDArray[np.float64], along: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Number the lines that run ``along``, and give each core's line and its distance from it."""
    apart, beside = np.abs(along[:, None] - along), np.abs(across[:, None] - across)
    straight = _straightened(across, along, (apart > 0.5) & (apart < 2.5) & (beside < 0.35))
    for _ in range(2):
        line, offset = _nearest(_line_positions(straight), straight)
        is_near = np.abs(offset) < 0.3
        straight = _straightened(
            across, along, (line[:, None] == line) & is_near[:, None] & is_near
        )
    lines = _without_markers(_line_positions(straight), straight)
    line, offset = _nearest(lines, straight)
    return np.where(np.abs(offset) > _ASTRAY, NO_PLACE, _numbers(lines)[line]), offset


def _straightened(
    across: NDArray[np.float64], along: NDArray[np.float64], in_line: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Take out the smooth bend that best brings pairs of cores ``in_line`` level."""
    u, v = along / max(np.abs(along).max(), 1), across / max(np.abs(across).max(), 1)
    terms = np.column_stack([u, u * v, u**2, u**2 * v, u * v**2, u**3])
    first, second = np.nonzero(np.triu(in_line, 1))
    differences = terms[first] - terms[second]
    # Ridge regression keeps a small array, which has few pairs, from being bent to fit.
    penalty = np.diag([0.01, 0.3, 0.3, 1, 1, 1])
    weights = np.linalg.solve(
        differences.T @ differences + penalty, differences.T @ (across[first] - across[second])
    )
    return np.asarray(across - terms @ weights)


def _line_positions(positions: NDArray[np.float64]) -> NDArray[np.float64]:
    """Put lines where the most cores stand level, the fullest first."""
    density = np.exp(-0.5 * ((positions[:, None] - positions) / 0.15) ** 2).sum(axis=1)
    lines: list[float] = []
    for position in positions[np.argsort(-density)]:
        if all(abs(position - line) >= _LEAST_BETWEEN_LINES for line in lines):
            lines.append(float(np.median(positions[np.abs(positions - position) < 0.3])))
    return np.sort(lines)


def _nearest(
    lines: NDArray[np.float64], positions: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    line = np.abs(positions[:, None] - lines).argmin(axis=1)
    return line, positions - lines[line]


def _without_markers(
    lines: NDArray[np.float64], positions: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Drop the lines that a stray core or two have made, outside the array or between blocks."""
    counts = np.bincount(_nearest(lines, positions)[0], minlength=len(lines))
    usual = np.percentile(counts, 75)
    full = lines[counts > _MARKER_SHARE * usual]
    _, offset = _nearest(full, lines)
    is_in_step = np.abs(offset - offset.round()) < WHOLE_WITHIN
    is_inside = (lines >= full[0]) & (lines <= full[-1])
    return np.asarray(lines[is_inside & is_in_step])


def _numbers(lines: NDArray[np.float64]) -> NDArray[np.intp]:
    """Number lines in order, leaving numbers free where a gap has room for whole lines."""
    gaps = np.diff(lines)
    adjacent = gaps[np.abs(gaps - 1) < 0.25]
    gaps = gaps / (np.mean(adjacent) if len(adjacent) else 1)
    is_whole = np.abs(gaps - gaps.round()) < WHOLE_WITHIN
    return np.append(0, np.cumsum(np.where(is_whole, gaps.round(), 1))).astype(np.intp)
