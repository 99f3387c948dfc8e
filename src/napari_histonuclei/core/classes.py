"""Classes of nuclei, regions and maps: their names and colours."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence

#: The label of something that has no class.
NO_CLASS = -1
MAX_CLASSES = 64
#: For nuclei and regions that have no class.
UNCLASSIFIED_COLOUR = "#39ff14"
#: All stand out against pink and purple.
_PALETTE = (
    *("#00e5ff", "#ffea00", "#ff6d00", "#ff80ff", "#2962ff", "#00897b"),
    *("#1de9b6", "#aeea00", "#ffab00", "#6200ea", "#80cbc4", "#c51162"),
)
#: Common classes have the colours that pathologists know from other programs.
_CUSTOMARY = {
    name: colour
    for colour, names in {
        "#d50000": ("tumour", "tumor", "malignant", "positive"),
        "#00c853": ("stroma",),
        "#2962ff": ("lymphocyte", "immune cells", "negative"),
        "#ffea00": ("margin",),
        "#00e5ff": ("nucleus", "benign"),
        "#4e342e": ("necrosis",),
        "#607d8b": ("exclude",),
        "#b0bec5": ("other", "empty", "undetermined"),
    }.items()
    for name in names
}


def find_class(classes: Sequence[str], name: str) -> int:
    """Give the label of a class in any letter case, or NO_CLASS."""
    folded = [known.casefold() for known in classes]
    return folded.index(name.casefold()) if name.casefold() in folded else NO_CLASS


class ClassColours:
    """One colour for each name, whether it is a class of nuclei, of regions or of a map.

    A class takes its colour when it is first asked for. That follows from its name, unless
    another class has that colour already, so it is seldom different in another study.
    """

    def __init__(self, chosen: Mapping[str, str] | None = None) -> None:
        #: ``#rrggbb`` by name in lower case.
        self.chosen = {name.casefold(): colour for name, colour in (chosen or {}).items()}

    def __getitem__(self, name: str) -> str:
        folded = name.casefold()
        if not folded:
            return UNCLASSIFIED_COLOUR
        if folded not in self.chosen:
            self.chosen[folded] = _CUSTOMARY.get(folded) or self._free_colour(folded)
        return self.chosen[folded]

    def _free_colour(self, name: str) -> str:
        start = zlib.crc32(name.encode(errors="replace")) % len(_PALETTE)
        taken = list(self.chosen.values())
        return min(_PALETTE[start:] + _PALETTE[:start], key=taken.count)

    def of(self, names: Iterable[str]) -> list[str]:
        """Give the colours of classes that are shown together."""
        names = list(names)
        for name in names:
            if name.casefold() in _CUSTOMARY:  # first, so that no other class takes its colour
                self[name]
        return [self[name] for name in names]


def as_rgb(colour: str) -> list[int]:
    """Turn ``#rrggbb`` into three numbers."""
    return list(bytes.fromhex(colour[1:]))
