"""Tell the names of classes from the ids and names of single objects."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence

from ...core.classes import MAX_CLASSES

#: What programs write for an object that has no class or name of its own.
_PLACEHOLDER = re.compile(
    r"|null|unclassified|Path\w+Object|(points?|annotation|detection|cell)( \d+)?", re.IGNORECASE
)
#: So few different words may be classes even if none is used twice.
_FEW_CLASSES = 10


def _are_ids(distinct: Collection[str], count: int) -> bool:
    """Tell whether names are too many, or too seldom repeated, to be classes."""
    if len(distinct) > MAX_CLASSES:
        return True
    seldom_repeated = len(distinct) > count / 2
    all_numbered = all(any(map(str.isdigit, name)) for name in distinct)
    return seldom_repeated and (all_numbered or len(distinct) > _FEW_CLASSES)


def stated_classes_are_ids(classes: int, objects: int) -> bool:
    """Tell whether what a file calls classes is a different name for nearly every object."""
    return classes > 2 * _FEW_CLASSES and classes > 0.9 * objects


def as_classes(names: Sequence[str], field: str = "Class") -> list[str] | None:
    """Take objects' names or labels as their classes; None if they are ids, or say nothing.

    A bare number is prefixed with ``field``, as in "Type 2".
    """
    uses = Counter(names)
    if len(uses) > 2 * MAX_CLASSES:  # spares a million ids the pattern
        return None
    meaningful = {name for name in uses if not _PLACEHOLDER.fullmatch(name)}
    count = sum(uses[name] for name in meaningful)
    if not meaningful or _are_ids(meaningful, count):
        return None
    spelled = {name: f"{field} {name}" if name.isdigit() else name for name in meaningful}
    return [spelled.get(name, "") for name in names]


def classes_or_names(classes: Sequence[str], *fallbacks: Sequence[str]) -> Sequence[str]:
    """Give objects' classes; if none has one, the first of ``fallbacks`` that reads as classes."""
    if any(classes):
        return classes
    return next(filter(None, map(as_classes, fallbacks)), classes)
