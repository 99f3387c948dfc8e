"""The colours of classes, in the viewer and in exports."""

from __future__ import annotations

from collections.abc import Sequence

#: Unclassified first. All stand out against pink and purple.
CLASS_COLOURS = (
    *("#39ff14", "#00e5ff", "#ffea00", "#ff6d00", "#ff80ff"),
    *("#2962ff", "#d50000", "#00897b", "#8d6e63"),
)
#: Classes that are the absence of anything.
_BACKGROUNDS = {"other": "#b0bec5", "empty": "#b0bec5"}


def map_colours(classes: Sequence[str]) -> list[str]:
    """A colour for each class of a map."""
    return [
        _BACKGROUNDS.get(name.casefold(), CLASS_COLOURS[(index + 1) % len(CLASS_COLOURS)])
        for index, name in enumerate(classes)
    ]


def as_rgb(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[1:]))
