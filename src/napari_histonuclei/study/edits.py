"""What a person does to the table, expressed as edits to the corrections."""

from __future__ import annotations

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely.geometry.base import BaseGeometry

from ..core.errors import HistonucleiError
from ..core.geometry import covers
from ..core.grid import bounds_of, group_by_square, grown
from .corrected_nuclei import NucleusTable, nearer_than
from .marks import NO_POINTS, Edit, Kind, Points, altered, join, make_points, places, within

#: A point placed this close to another replaces it.
_SAME_PLACE_UM = 1.0


def _put(table: NucleusTable, marks: Points, replaced: Points = NO_POINTS) -> Edit:
    """Store ``marks`` in place of ``replaced`` and of any marks at the same positions."""
    marks = marks[np.unique(places(marks), return_index=True)[1]]
    touched = join([marks, replaced])
    # A mark hides the candidates around it, so those in sight are kept as marks of their own.
    around = table.near(marks, table.reach)
    bystanders = around[
        (around["kind"] == Kind.DETECTED) & ~np.isin(places(around), places(touched))
    ]
    removed = []
    for _, group in group_by_square(touched["x"], touched["y"], 1024):
        old = table.corrections.marks(bounds_of(touched["x"][group], touched["y"][group], 1))
        removed.append(old[np.isin(places(old), places(touched[group]))])
    return Edit(join(removed), join([marks, altered(bystanders, kind=Kind.KEPT)]))


def _placed(table: NucleusTable, xy: ArrayLike, label: ArrayLike) -> Points:
    points = make_points(np.asarray(xy, float).round(2), Kind.PLACED, label=label)
    if len(within(points, table.extent)) < len(points):
        raise HistonucleiError("A nucleus cannot be placed outside the slide.")
    return points


def add(table: NucleusTable, xy: ArrayLike, label: ArrayLike, leaving: Points = NO_POINTS) -> Edit:
    """Place nuclei. ``leaving`` are nuclei deleted in the same step."""
    points = _placed(table, xy, label)
    doubles = table.near(points, _SAME_PLACE_UM / table.mpp)
    return _put(table, join([points, altered(leaving, kind=Kind.DELETED)]), doubles)


def move(table: NucleusTable, nuclei: Points, xy: ArrayLike) -> Edit:
    return add(table, xy, nuclei["label"], leaving=nuclei)


def delete(table: NucleusTable, nuclei: Points) -> Edit:
    return _put(table, altered(nuclei, kind=Kind.DELETED))


def classify(table: NucleusTable, nuclei: Points, label: ArrayLike) -> Edit:
    kind = np.where(nuclei["kind"] == Kind.PLACED, Kind.PLACED, Kind.CLASSIFIED)
    return _put(table, altered(nuclei, kind=kind, label=label))


def check(table: NucleusTable, field: BaseGeometry) -> Edit:
    """Declare that the nuclei now in ``field`` are the full truth."""
    if is_checked(table, field):
        return Edit()
    nuclei = table.in_region(field)
    unvouched = nuclei[np.isin(nuclei["kind"], [Kind.DETECTED, Kind.KEPT])]
    return _put(table, altered(unvouched, kind=Kind.CONFIRMED))._replace(checked=(field,))


def uncheck(table: NucleusTable, field: BaseGeometry) -> Edit:
    """Hand ``field`` back to the model. Explicit edits in it stay."""
    nuclei = table.in_region(field)
    confirmed = nuclei[nuclei["kind"] == Kind.CONFIRMED]
    others = table.corrections.marks(grown(field.bounds, table.reach))
    hiding = others[~np.isin(places(others), places(confirmed))]
    beside_an_edit = confirmed[nearer_than(confirmed, hiding, table.reach)]
    old = [f for f in table.corrections.fields_near(field.bounds) if (f & field).area > 1]
    rest = tuple(part for part in (f - field for f in old) if part.area > 1)
    return Edit(confirmed, altered(beside_an_edit, kind=Kind.KEPT), tuple(old), rest)


def is_checked(table: NucleusTable, field: BaseGeometry) -> bool:
    covered = shapely.union_all(table.corrections.fields_near(field.bounds))
    return bool((field - covered).area < 1e-3 * field.area)


def adopt(table: NucleusTable, marks: Points, complete_in: BaseGeometry | None = None) -> Edit:
    """Take marks from a file. They replace a model's points on the same nuclei, and within
    ``complete_in`` they replace everything, which then counts as checked.
    """
    around = table.near(marks, table.reach)
    by_person = around["kind"] == Kind.PLACED
    replaced = around[~by_person | nearer_than(around, marks, _SAME_PLACE_UM / table.mpp)]
    if complete_in is None:
        return _put(table, marks, replaced)
    old = table.corrections.marks(grown(complete_in.bounds, 1))
    inside = join([old[covers(complete_in, old["x"], old["y"])], table.in_region(complete_in)])
    edit = _put(table, marks, join([replaced, inside]))
    return edit if is_checked(table, complete_in) else edit._replace(checked=(complete_in,))
