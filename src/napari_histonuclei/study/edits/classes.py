"""Add, rename, merge and remove classes of nuclei."""

from __future__ import annotations

from ...core.classes import NO_CLASS
from ...core.errors import HistonucleiError
from ..corrections import Corrections
from ..history import Edit


def add(corrections: Corrections, name: str) -> Edit:
    if not name.strip():
        raise HistonucleiError("Type a name for the class first.")
    return Edit(classes=(corrections.class_list, corrections.class_list.with_names([name])))


def rename(corrections: Corrections, old: str, new: str) -> Edit:
    """Rename a class, merge it into one that has the new name, or with no name remove it.

    Nuclei that a model gives the old name, now or later, follow too.
    """
    after, new_labels = corrections.class_list.renamed(old, new)
    marks = corrections.marks()
    stale = marks[new_labels[marks.label] != marks.label]
    labels = new_labels[stale.label]
    relabelled = stale.with_columns(
        label=labels, class_given=stale["class_given"] & (labels != NO_CLASS)
    )
    return Edit(stale, relabelled, classes=(corrections.class_list, after))
