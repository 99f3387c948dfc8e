"""Add, move, delete and classify nuclei, and check fields."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely.geometry.base import BaseGeometry

from ...core.classes import NO_CLASS
from ...core.errors import HistonucleiError
from ...core.geometry import covers
from ...core.grid import bounds_of, group_by_square, grown
from ...core.nuclei import Nuclei
from ..class_list import ClassList
from ..corrected_nuclei import CorrectedNuclei, nearer_than
from ..history import Edit
from ..marks import NO_MARKS, Kind, is_among, join_marks, make_points

#: A point placed this close to another replaces it.
_SAME_PLACE_UM = 1.0
#: Marks are looked up in squares of this many pixels.
_SQUARE = 1024
#: What is saved of a mark.
_MARK_COLUMNS = tuple(NO_MARKS.columns)


def _put(table: CorrectedNuclei, marks: Nuclei, replaced: Nuclei = NO_MARKS) -> Edit:
    """Store ``marks`` in place of ``replaced`` and of any marks at the same positions."""
    marks = marks[np.unique(marks.places, return_index=True)[1]]
    touched = Nuclei.join([marks, replaced])
    # A mark hides the candidates around it, so those in sight are kept as marks of their own.
    around = table.near(marks, table.reach)
    bystanders = around[(around["kind"] == Kind.DETECTED) & ~is_among(around, touched)]
    removed = []
    for _, group in group_by_square(touched["x"], touched["y"], _SQUARE):
        old = table.corrections.marks(bounds_of(touched["x"][group], touched["y"][group], 1))
        removed.append(old[is_among(old, touched[group])])
    added = Nuclei.join([marks, bystanders.with_columns(kind=Kind.KEPT)])
    return Edit(join_marks(removed), Nuclei({name: added[name] for name in _MARK_COLUMNS}))


def label_names(
    class_list: ClassList, names: str | Sequence[str]
) -> tuple[tuple[ClassList, ClassList], NDArray[np.int16]]:
    """Give the classes before and after any new names are added, and the label of each name."""
    distinct, which = np.unique(np.asarray(names, str), return_inverse=True)
    after = class_list.with_names(distinct.tolist())
    labels = np.array([after.label(name) for name in distinct.tolist()], np.int16)
    return (class_list, after), labels[which]


def _place(table: CorrectedNuclei, points: Nuclei, leaving: Nuclei) -> Edit:
    if len(points.within(table.extent)) < len(points):
        raise HistonucleiError("A nucleus cannot be placed outside the slide.")
    if covers(table.excluded, points["x"], points["y"]).any():
        raise HistonucleiError("A nucleus cannot be placed in an excluded region.")
    doubles = table.near(points, _SAME_PLACE_UM / table.mpp)
    return _put(table, Nuclei.join([points, leaving.with_columns(kind=Kind.DELETED)]), doubles)


def add(
    table: CorrectedNuclei, xy: ArrayLike, class_name: str = "", leaving: Nuclei = NO_MARKS
) -> Edit:
    """Place nuclei. ``leaving`` are nuclei deleted in the same step."""
    classes, label = label_names(table.corrections.class_list, class_name)
    points = make_points(
        np.asarray(xy, float).round(2), Kind.PLACED, label=label, class_given=label != NO_CLASS
    )
    return replace(_place(table, points, leaving), classes=classes)


def move(table: CorrectedNuclei, nuclei: Nuclei, xy: ArrayLike) -> Edit:
    """Move nuclei. A class that a model gave stays the model's."""
    moved = nuclei.with_columns(xy=np.asarray(xy, float).round(2), kind=Kind.PLACED, score=np.nan)
    return _place(table, moved, leaving=nuclei)


def delete(table: CorrectedNuclei, nuclei: Nuclei) -> Edit:
    return _put(table, nuclei.with_columns(kind=Kind.DELETED))


def classify(table: CorrectedNuclei, nuclei: Nuclei, class_names: str | Sequence[str]) -> Edit:
    """Give nuclei one class, or one each. No name is no class."""
    classes, labels = label_names(table.corrections.class_list, class_names)
    return replace(_put(table, _classified(nuclei.with_columns(label=labels))), classes=classes)


def _classified(nuclei: Nuclei) -> Nuclei:
    kind = np.where(nuclei["kind"] == Kind.PLACED, Kind.PLACED, Kind.CLASSIFIED)
    return nuclei.with_columns(kind=kind, class_given=True)


def check(table: CorrectedNuclei, field: BaseGeometry, *, classes_too: bool = False) -> Edit:
    """Declare that the nuclei now in ``field`` are all that there are, and perhaps their classes.

    Nothing is declared of a part that is excluded, whose nuclei cannot be seen.
    """
    if is_checked(table, field):
        return Edit()
    field = field if table.excluded.is_empty else field - table.excluded
    nuclei = table.in_region(field)
    is_models = np.isin(nuclei["kind"], [Kind.DETECTED, Kind.KEPT])
    class_vouched = classes_too & (nuclei.label != NO_CLASS) & ~nuclei["class_given"]
    confirmed = nuclei.with_columns(
        kind=np.where(is_models, Kind.CONFIRMED, nuclei["kind"]),
        class_given=nuclei["class_given"] | class_vouched,
    )
    return replace(_put(table, confirmed[is_models | class_vouched]), checked=(field,))


def uncheck(table: CorrectedNuclei, field: BaseGeometry) -> Edit:
    """Hand ``field`` back to the model. Explicit edits in it stay."""
    marks = table.corrections.marks(grown(field.bounds, table.reach))
    is_confirmed = (marks["kind"] == Kind.CONFIRMED) & covers(field, marks["x"], marks["y"])
    confirmed = marks[is_confirmed]
    beside_an_edit = confirmed[nearer_than(confirmed, marks[~is_confirmed], table.reach)]
    kept = beside_an_edit.with_columns(kind=Kind.KEPT, class_given=False)
    old = [f for f in table.corrections.fields_near(field.bounds) if (f & field).area > 1]
    # Fields are told apart by their shapes, so none may be there twice.
    pieces = dict.fromkeys(one - field for one in old)
    rest = tuple(one for one in pieces if one.area > 1 and one not in table.corrections.fields)
    return Edit(confirmed, kept, tuple(old), rest)


def is_checked(table: CorrectedNuclei, field: BaseGeometry) -> bool:
    """Tell whether all of a field is checked or excluded."""
    covered = shapely.union_all([*table.corrections.fields_near(field.bounds), table.excluded])
    return bool((field - covered).area < 1e-3 * field.area)


def adopt(table: CorrectedNuclei, marks: Nuclei, complete_in: BaseGeometry | None = None) -> Edit:
    """Take marks from a file. They replace a model's points on the same nuclei.

    Within ``complete_in`` they replace everything, and that area then counts as checked.
    """
    around = table.near(marks, table.reach)
    by_person = around["kind"] == Kind.PLACED
    replaced = around[~by_person | nearer_than(around, marks, _SAME_PLACE_UM / table.mpp)]
    if complete_in is None:
        return _put(table, marks, replaced)
    old = table.corrections.marks(grown(complete_in.bounds, 1))
    old_inside = old[covers(complete_in, old["x"], old["y"])]
    edit = _put(table, marks, Nuclei.join([replaced, old_inside, table.in_region(complete_in)]))
    return edit if is_checked(table, complete_in) else replace(edit, checked=(complete_in,))
