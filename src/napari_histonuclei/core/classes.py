"""Classes of nuclei, regions and maps: their names and colours."""

from __future__ import annotations

from collections.abc import Sequence

#: The label of something that has no class.
NO_CLASS = -1
MAX_CLASSES = 64
#: Unclassified first. All stand out against pink and purple.
CLASS_COLOURS = (
    *("#39ff14", "#00e5ff", "#ffea00", "#ff6d00", "#ff80ff"),
    *("#2962ff", "#d50000", "#00897b", "#8d6e63"),
)
_RED = "#d50000"
#: Classes that are the absence of anything.
_BACKGROUNDS = {"other": "#b0bec5", "empty": "#b0bec5"}


def find_class(classes: Sequence[str], name: str) -> int:
    """The label of a class in any letter case, or NO_CLASS."""
    folded = [known.casefold() for known in classes]
    return folded.index(name.casefold()) if name.casefold() in folded else NO_CLASS


def map_colours(classes: Sequence[str]) -> list[str]:
    """A colour for each class of a map."""
    colours = [CLASS_COLOURS[(index + 1) % len(CLASS_COLOURS)] for index in range(len(classes))]
    names = [name.casefold() for name in classes]
    for index, name in enumerate(names):
        if name in ("tumor", "tumour"):  # red, as in QuPath
            colours = [colours[index] if colour == _RED else colour for colour in colours]
            colours[index] = _RED
    return [_BACKGROUNDS.get(name, colour) for name, colour in zip(names, colours, strict=True)]


def as_rgb(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[1:]))
