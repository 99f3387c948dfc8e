"""A slide's classes of nuclei, and what has become of the names that models give."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.classes import MAX_CLASSES, NO_CLASS, find_class
from ..core.errors import HistonucleiError
from ..core.nuclei import Nuclei


class ClassList(NamedTuple):
    #: A nucleus's label is an index into these.
    names: tuple[str, ...] = ()
    #: Pairs of a former name in lower case and its successor, which is empty if it was removed.
    #: A model goes on giving the former name.
    successors: tuple[tuple[str, str], ...] = ()

    def label(self, name: str) -> int:
        return find_class(self.names, name.strip())

    def with_names(self, names: Iterable[str]) -> ClassList:
        """Add any of the classes that are new. No name is no class."""
        listed = list(self.names)
        for name in filter(None, map(str.strip, names)):
            if find_class(listed, name) == NO_CLASS:
                listed.append(name)
            if len(listed) > MAX_CLASSES:
                raise HistonucleiError(f"A slide can have at most {MAX_CLASSES} classes.")
        added = {name.casefold() for name in listed[len(self.names) :]}
        still_former = tuple(pair for pair in self.successors if pair[0] not in added)
        return ClassList(tuple(listed), still_former)

    def following(self, successors: Mapping[str, str]) -> ClassList:
        """Take the successors of any names of which this list knows nothing."""
        known = {*(name.casefold() for name in self.names), *dict(self.successors)}
        new = tuple(pair for pair in successors.items() if pair[0] not in known)
        return ClassList(self.names, self.successors + new)

    def _present_names(self, model_classes: Iterable[str]) -> list[str]:
        successors = dict(self.successors)
        return [successors.get(name.casefold(), name) for name in model_classes]

    def with_model_classes(self, model_classes: Iterable[str]) -> ClassList:
        """Add a model's classes, unless they were renamed or removed, as far as there is room."""
        present = self._present_names(model_classes)
        new = [name for name in present if name and self.label(name) == NO_CLASS]
        return self.with_names(new[: MAX_CLASSES - len(self.names)])

    def labels_for(self, model_classes: Iterable[str]) -> NDArray[np.int16]:
        """Give a table from a model's labels to ours. Its last entry serves NO_CLASS."""
        labels = [self.label(name) for name in self._present_names(model_classes)]
        return np.array([*labels, NO_CLASS], np.int16)

    def renamed(self, old: str, new: str) -> tuple[ClassList, NDArray[np.int16]]:
        """Rename a class, merge it into one that has the new name, or with no name remove it.

        Also gives a table from the old labels to the new. Its last entry serves NO_CLASS.
        """
        label, new = self.label(old), new.strip()
        if label == NO_CLASS:
            raise HistonucleiError(f"There is no class '{old}'.")
        names = list(self.names)
        if new and self.label(new) in (NO_CLASS, label):
            names[label] = new
        else:
            del names[label]
        former = old.casefold()
        successors = {was: new if now.casefold() == former else now for was, now in self.successors}
        successors[former] = new
        successors.pop(new.casefold(), None)
        after = ClassList(tuple(names), tuple(successors.items()))
        return after, after.labels_for(self.names)


def with_only_classes(
    nuclei: Nuclei, classes: Sequence[str], labels: Iterable[int]
) -> tuple[Nuclei, tuple[str, ...]]:
    """Shorten a list of classes to those with some labels, and relabel the nuclei to match."""
    kept = sorted(set(labels) - {NO_CLASS})
    new_labels = np.full(len(classes) + 1, NO_CLASS, np.int16)
    new_labels[kept] = range(len(kept))
    return nuclei.with_columns(label=new_labels[nuclei.label]), tuple(classes[i] for i in kept)
