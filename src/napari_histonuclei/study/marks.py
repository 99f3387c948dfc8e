"""Marks: the nuclei that a person placed, classified, confirmed or deleted."""

from __future__ import annotations

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.classes import NO_CLASS
from ..core.nuclei import Nuclei


class Kind(IntEnum):
    """What a point is. The numbers are stored in saved work."""

    #: A model's candidate, which any new run or threshold may replace. Never stored as a mark.
    DETECTED = 0
    #: A person added it or moved it here.
    PLACED = 1
    #: A model placed it and a person chose its class.
    CLASSIFIED = 2
    #: A model placed it, in a field that a person then checked.
    CONFIRMED = 3
    #: A model placed it beside a correction, which would otherwise hide it. It teaches nothing.
    KEPT = 4
    #: A person removed a point from here.
    DELETED = 5


def with_kind(nuclei: Nuclei, kind: ArrayLike, class_given: ArrayLike = False) -> Nuclei:
    """Add the columns that say who placed each nucleus, and whether a person gave its class."""
    kinds, given = np.asarray(kind, np.uint8), np.asarray(class_given, bool)
    return nuclei.with_columns(kind=kinds, class_given=given)


def make_points(
    xy: ArrayLike,
    kind: ArrayLike,
    score: ArrayLike = np.nan,
    label: ArrayLike = NO_CLASS,
    class_given: ArrayLike = False,
) -> Nuclei:
    return with_kind(Nuclei.at(xy, score, label), kind, class_given)


NO_MARKS = make_points([], Kind.PLACED)


def join_marks(parts: list[Nuclei]) -> Nuclei:
    return Nuclei.join(parts) if parts else NO_MARKS


def classed_by_person(points: Nuclei) -> NDArray[np.bool_]:
    """Tell which points have a class that a person gave or confirmed. Only those teach it."""
    return points["class_given"]


def is_among(points: Nuclei, others: Nuclei) -> NDArray[np.bool_]:
    """Tell which points are at the very place of one of ``others``. No two marks share a place."""
    return np.isin(points.places, others.places)
