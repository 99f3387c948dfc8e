"""Edits, each of which can be turned round, and the stacks that undo and redo them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ..core.grid import Bounds
from ..core.nuclei import Nuclei
from ..core.regions import Region
from .class_list import ClassList
from .marks import NO_MARKS

Regions = tuple[Region, ...]


@dataclass(frozen=True, eq=False)
class Edit:
    """One undoable step, saved in one transaction."""

    removed: Nuclei = NO_MARKS
    added: Nuclei = NO_MARKS
    unchecked: tuple[BaseGeometry, ...] = ()
    checked: tuple[BaseGeometry, ...] = ()
    #: The next two are pairs of before and after, or None where nothing changes.
    classes: tuple[ClassList, ClassList] | None = None
    regions: tuple[Regions, Regions] | None = None

    def __bool__(self) -> bool:
        pairs = filter(None, (self.classes, self.regions))
        return self.changes_nuclei or any(before != after for before, after in pairs)

    @property
    def changes_nuclei(self) -> bool:
        return bool(len(self.removed) or len(self.added) or self.unchecked or self.checked)

    def inverse(self) -> Edit:
        return Edit(
            removed=self.added,
            added=self.removed,
            unchecked=self.checked,
            checked=self.unchecked,
            classes=self.classes and (self.classes[1], self.classes[0]),
            regions=self.regions and (self.regions[1], self.regions[0]),
        )

    def changed_regions(self) -> list[Region]:
        """List the regions that differ, as they were and as they become."""
        before, after = self.regions or ((), ())
        in_both = {id(one) for one in before} & {id(one) for one in after}
        return [one for one in (*before, *after) if id(one) not in in_both]

    @property
    def bounds(self) -> Bounds | None:
        """Where on the slide it changes something, if anywhere."""
        shapes = [*self.checked, *self.unchecked, *(one.shape for one in self.changed_regions())]
        corners = shapely.bounds(shapes).reshape(-1, 2)
        places = np.concatenate([self.removed.xy, self.added.xy, corners])
        if not len(places):
            return None
        (left, top), (right, bottom) = places.min(axis=0).tolist(), places.max(axis=0).tolist()
        return left, top, right, bottom


@dataclass
class History:
    done: list[Edit] = field(default_factory=list)
    undone: list[Edit] = field(default_factory=list)

    def record(self, edit: Edit) -> None:
        self.done.append(edit)
        self.undone.clear()
