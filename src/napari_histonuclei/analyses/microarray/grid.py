"""A microarray's grid, and the ways to mend it.

The grid is stored nowhere but in its regions, whose names give their places. So it is saved,
undone and handed over as any regions are.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from string import ascii_uppercase
from typing import Literal, NamedTuple, get_args

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely.geometry.base import BaseGeometry

from ...core.errors import HistonucleiError
from ...core.regions import Region, new_region_id

#: How the name begins of a core that has no place in the grid.
STRAY = "Stray core"
#: A core's id begins with this, which tells it from a drawn region that is named "T1".
_ID_START = "c04ec04e"
_NAME = re.compile("([A-Z]{1,2})([1-9][0-9]{0,2})")
#: The two parts of a name, as the axes of ``CoreGrid.places``.
LETTER, NUMBER = 0, 1

Corner = Literal["top left", "top right", "bottom left", "bottom right"]
Line = Literal["row", "column"]
CORNERS: tuple[Corner, ...] = get_args(Corner)


class Naming(NamedTuple):
    #: Where A1 is, as the slide is shown.
    corner: Corner = "top left"
    #: What the letters stand for.
    letters: Line = "row"

    def axis(self, line: Line) -> int:
        return LETTER if line == self.letters else NUMBER

    def line(self, axis: int) -> Line:
        return "row" if self.axis("row") == axis else "column"

    def runs_backwards(self, line: Line) -> bool:
        return ("bottom" if line == "row" else "right") in self.corner


def line_name(axis: int, index: int) -> str:
    """Give the letter or the number of a row or column. After Z comes AA."""
    if axis == NUMBER:
        return str(index + 1)
    rounds, letter = divmod(index, len(ascii_uppercase))
    return (line_name(LETTER, rounds - 1) if rounds else "") + ascii_uppercase[letter]


def core_name(place: Iterable[int]) -> str:
    return "".join(line_name(axis, index) for axis, index in enumerate(place))


def _place(name: str) -> tuple[int, int] | None:
    if not (parts := _NAME.fullmatch(name)):
        return None
    letter = 0
    for character in parts[1]:
        letter = letter * len(ascii_uppercase) + ascii_uppercase.index(character) + 1
    return letter - 1, int(parts[2]) - 1


def is_core(region: Region) -> bool:
    return region.id.startswith(_ID_START)


def new_core(shape: BaseGeometry, name: str) -> Region:
    return Region(shape, name, id=_ID_START + new_region_id()[len(_ID_START) :])


@dataclass(frozen=True, eq=False)
class CoreGrid:
    """Cores that are named by their places, and strays. Each change gives a new grid."""

    cores: tuple[Region, ...]
    strays: tuple[Region, ...] = ()

    @staticmethod
    def of(regions: Iterable[Region]) -> CoreGrid:
        """Pick the grid out of a slide's regions. A core with a name of its own has left it."""
        ours = list(filter(is_core, regions))
        strays = tuple(one for one in ours if one.name.startswith(STRAY))
        return CoreGrid(tuple(one for one in ours if _place(one.name)), strays)

    @property
    def regions(self) -> list[Region]:
        return [*self.cores, *self.strays]

    @cached_property
    def places(self) -> NDArray[np.intp]:
        """The (N, 2) letter and number of each core, counted from 0."""
        return np.array([_place(core.name) for core in self.cores], np.intp).reshape(-1, 2)

    @cached_property
    def centres(self) -> NDArray[np.float64]:
        return shapely.get_coordinates(shapely.centroid([core.shape for core in self.cores]))

    @cached_property
    def steps(self) -> NDArray[np.float64]:
        """The usual x, y from a core to the next letter's, and to the next number's."""
        steps = []
        for axis in (LETTER, NUMBER):
            order = np.lexsort([self.places[:, axis], self.places[:, 1 - axis]])
            apart = np.diff(self.places[order], axis=0)
            in_line = apart[:, 1 - axis] == 0
            moves = np.diff(self.centres[order], axis=0)[in_line] / apart[in_line, axis, None]
            steps.append(np.median(moves, axis=0) if len(moves) else None)
        to_letter, to_number = steps
        if to_letter is not None and to_number is not None:
            return np.array([to_letter, to_number])
        known = to_number if to_letter is None else to_letter
        if known is None:
            raise HistonucleiError("Too few cores are left to make a grid. Find the cores again.")
        square = np.array([-known[1], known[0]])
        square *= np.sign(square.sum())  # a lone row is taken to be the top one
        return np.array([square, known] if to_letter is None else [known, square])

    @property
    def naming(self) -> Naming:
        steepness = np.abs(self.steps[:, 1]) / np.hypot(*self.steps.T)
        naming = Naming(letters="row" if steepness[LETTER] > steepness[NUMBER] else "column")
        from_bottom = self.steps[naming.axis("row"), 1] < 0
        from_right = self.steps[naming.axis("column"), 0] < 0
        return naming._replace(corner=CORNERS[2 * int(from_bottom) + int(from_right)])

    def place_at(self, xy: ArrayLike, without: int | None = None) -> NDArray[np.float64]:
        """Give a position's letter and number as fractions, judged from the cores around it."""
        offsets = (np.asarray(xy) - self.centres) @ np.linalg.inv(self.steps)
        nearest = [core for core in np.argsort(np.hypot(*offsets.T)) if core != without]
        # The median, as a gap between blocks misleads the neighbours beyond it.
        return np.asarray(np.median((self.places + offsets)[nearest[:5]], axis=0))

    def _with_places(self, places: NDArray[np.intp]) -> CoreGrid:
        placed = sorted(zip(places.tolist(), self.cores, strict=True), key=lambda pair: pair[0])
        cores = (
            core if core.name == core_name(place) else replace(core, name=core_name(place))
            for place, core in placed
        )
        return replace(self, cores=tuple(cores))

    def _index(self, core_id: str) -> int:
        ids = [core.id for core in self.cores]
        if core_id not in ids:
            raise HistonucleiError("Choose one of the named cores.")
        return ids.index(core_id)

    def named(self, naming: Naming) -> CoreGrid:
        """Put A1 in another corner, or let the letters stand for the other lines."""
        old, places = self.naming, np.empty_like(self.places)
        for line in get_args(Line):
            indices = self.places[:, old.axis(line)]
            is_reversed = naming.runs_backwards(line) != old.runs_backwards(line)
            places[:, naming.axis(line)] = indices.max() - indices if is_reversed else indices
        return self._with_places(places)

    def with_empty_line(self, line: Line, core_id: str) -> CoreGrid:
        """Count one more row or column just before that of a core."""
        return self._shifted(line, core_id, 1)

    def without_empty_line(self, line: Line, core_id: str) -> CoreGrid:
        """Stop counting the empty row or column just before that of a core."""
        axis, core = self.naming.axis(line), self._index(core_id)
        previous = self.places[core, axis] - 1
        if previous < 0 or previous in self.places[:, axis]:
            raise HistonucleiError(f"There is no empty {line} just before {self.cores[core].name}.")
        return self._shifted(line, core_id, -1)

    def _shifted(self, line: Line, first: str, by: int) -> CoreGrid:
        axis, places = self.naming.axis(line), self.places.copy()
        places[places[:, axis] >= places[self._index(first), axis], axis] += by
        return self._with_places(places)

    def _without(self, core_id: str) -> CoreGrid:
        return CoreGrid(
            tuple(one for one in self.cores if one.id != core_id),
            tuple(one for one in self.strays if one.id != core_id),
        )

    def without_core(self, core_id: str) -> CoreGrid:
        """Delete a core. If it was the only one of row A or column 1, the names move up."""
        return self._without(core_id)._closed_up(self)

    def _closed_up(self, earlier: CoreGrid) -> CoreGrid:
        if not self.cores:
            return self
        began_with_a_core = earlier.places.min(axis=0) == 0
        return self._with_places(self.places - self.places.min(axis=0) * began_with_a_core)

    def with_core(self, x: float, y: float) -> CoreGrid:
        """Add a core of the usual size, or give a place to the stray that lies there."""
        point = shapely.Point(x, y)
        for stray in self.strays:
            if stray.shape.covers(point):
                return self._without(stray.id)._with(stray)
        return self._with(new_core(self._outline_at(point), ""))

    def with_core_moved(self, core_id: str, x: float, y: float) -> CoreGrid:
        """Move a core, which takes the name of its new place."""
        core = next(one for one in self.regions if one.id == core_id)
        others = self._without(core_id)
        moved = replace(core, shape=others._outline_at(shapely.Point(x, y)))
        return others._with(moved)._closed_up(self)

    def _outline_at(self, centre: shapely.Point) -> BaseGeometry:
        """Draw a core of the usual size, which shares no tissue with another."""
        if not self.cores:
            raise HistonucleiError("Find the cores first.")
        shapes = [one.shape for one in self.regions]
        for other in self.regions:
            if other.shape.covers(centre):
                raise HistonucleiError(f"{other.name} is there already.")
        radius = np.sqrt(np.median(shapely.area(shapes)) / np.pi)
        return centre.buffer(radius) - shapely.union_all(shapes)

    def _with(self, core: Region) -> CoreGrid:
        """Name a core after where it lies. Before row A or column 1, it moves all other names."""
        place = self.place_at(core.shape.centroid.coords[0]).round().astype(np.intp)
        if (self.places == place).all(axis=1).any():
            raise HistonucleiError(
                f"That is the place of {core_name(place)}. Move or delete that core, or insert "
                "an empty row or column first."
            )
        places = np.vstack([self.places, place]) - np.minimum(place, 0)
        return replace(self, cores=(*self.cores, core))._with_places(places)
