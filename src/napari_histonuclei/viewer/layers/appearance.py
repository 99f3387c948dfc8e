"""How nuclei are shown, which carries over from one slide to the next."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from psygnal import SignalGroupDescriptor


@dataclass
class Appearance:
    events: ClassVar[SignalGroupDescriptor] = SignalGroupDescriptor()

    point_um: float = 3.2
    #: In lower case. The empty name stands for nuclei that have no class.
    hidden_classes: frozenset[str] = frozenset()
    #: Whether the density map shows even where there are few enough points to draw.
    always_density: bool = False

    def hidden_labels(self, classes: tuple[str, ...]) -> tuple[int, ...]:
        if not classes:  # there would be no legend to bring the nuclei back with
            return ()
        labelled = enumerate(("", *classes), -1)
        return tuple(label for label, name in labelled if name.casefold() in self.hidden_classes)
