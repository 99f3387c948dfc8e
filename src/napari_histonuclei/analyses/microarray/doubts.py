"""Reasons to doubt a grid. They follow from its regions, so they stay true as it is mended."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ...core.warnings import ResultWarning
from ...core.wording import describe_count
from .grid import LETTER, NUMBER, CoreGrid, line_name

TOPIC = "microarray"
#: A core this far from its place, in steps of the grid, may belong to the next.
_OFF_PLACE = 0.33
#: Lines this much farther apart than their names say may have an empty one between them.
_WIDE_GAP = 0.3
#: An outer line with no more than this share of the usual number of cores may be markers.
_SPARSE = 0.5
#: Above this chance, it is worth saying that a whole line may have fallen off the slide.
_CHANCE_OF_LOST_LINE = 0.002
_MAX_TURN_DEGREES = 30
_MAX_SHEAR_DEGREES = 18
_NAMES_LISTED = 6


def grid_doubts(grid: CoreGrid) -> list[ResultWarning]:
    """List what the picture alone cannot settle, for the user to check against the array's map."""
    texts = [
        *_about_the_whole(grid),
        *_about_lines(grid, LETTER),
        *_about_lines(grid, NUMBER),
        *_about_cores(grid),
    ]
    return [ResultWarning(TOPIC, text) for text in texts]


def list_names(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + (f" and {more} more" if more > 0 else "")


def _about_the_whole(grid: CoreGrid) -> Iterator[str]:
    directions = grid.steps / np.hypot(*grid.steps.T)[:, None]
    if np.degrees(np.arcsin(np.abs(directions).min(axis=1))).max() > _MAX_TURN_DEGREES:
        yield "The array is turned so far that rows and columns may be swapped."
    if np.degrees(np.arcsin(abs(directions[LETTER] @ directions[NUMBER]))) > _MAX_SHEAR_DEGREES:
        yield "The rows are staggered or very slanted, so cores may be in the wrong column."
    lengths = [len(np.unique(indices)) for indices in grid.places.T]
    share_missing = 1 - len(grid.cores) / np.prod(lengths)
    if share_missing ** min(lengths) > _CHANCE_OF_LOST_LINE:
        yield "So many cores are missing that an outer row or column may be lost too."


def _about_lines(grid: CoreGrid, axis: int) -> Iterator[str]:
    kind = grid.naming.line(axis)
    indices, counts = np.unique(grid.places[:, axis], return_counts=True)
    for index, count in {indices[end]: counts[end] for end in (0, -1)}.items():
        if count <= _SPARSE * np.percentile(counts, 75):
            yield (
                f"{kind.capitalize()} {line_name(axis, index)} has only "
                f"{describe_count(count, 'core')}, and may be there only to mark the array's side."
            )
    positions = (grid.centres @ np.linalg.inv(grid.steps))[:, axis]
    levels = {index: np.median(positions[grid.places[:, axis] == index]) for index in indices}
    for before, after in pairwise(indices.tolist()):
        between = f"{kind}s {line_name(axis, before)} and {line_name(axis, after)}"
        if empty := after - before - 1:
            yield (
                f"The gap between {between} is counted as {describe_count(empty, f'empty {kind}')}."
                " Your map may not count it."
            )
        elif levels[after] - levels[before] > 1 + _WIDE_GAP:
            yield f"The gap between {between} is not counted as a {kind}. Your map may count it."


def _about_cores(grid: CoreGrid) -> Iterator[str]:
    misplaced = [core.name for index, core in enumerate(grid.cores) if _is_off_place(grid, index)]
    if misplaced:
        yield f"Out of line, and so perhaps wrongly named: {list_names(misplaced)}."
    if grid.strays:
        yield (
            f"{describe_count(len(grid.strays), 'piece')} of tissue got no place in the grid. "
            "If one belongs to a row or column of your map, add it, which may change other names."
        )


def _is_off_place(grid: CoreGrid, index: int) -> bool:
    """Compare a core with the nearest in its own row and its own column, which no gap misleads."""
    offsets = (grid.centres - grid.centres[index]) @ np.linalg.inv(grid.steps)
    nearest = np.argsort(np.hypot(*offsets.T))[1:]
    for axis in (LETTER, NUMBER):
        in_line = nearest[grid.places[nearest, axis] == grid.places[index, axis]][:3]
        if len(in_line) and abs(np.median(offsets[in_line, axis])) > _OFF_PLACE:
            return True
    return False
