"""A map of classes over a slide, with a map of one class's probability to show in its place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from napari.layers import Image, Labels
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ..session import Session

_PROBABILITY_COLOURS = {
    "name": "probability",
    "colors": ["#00000000", "#2c3e9cc0", "#21a585e0", "#fde725"],
    "controls": [0, 0.02, 0.5, 1],
}


def label_colours(colours: Sequence[str]) -> dict[int | None, str]:
    return {None: "transparent", **dict(enumerate(colours, 1))}


class Overlay(NamedTuple):
    """The two layers' roles in a session. Only one of them is visible at a time."""

    classes: str
    probability: str

    def clear(self, session: Session) -> None:
        for role in self:
            session.remove(role)

    def show_classes(
        self, session: Session, labels: NDArray[Any], colours: Sequence[str], *placing: Any
    ) -> None:
        """``placing`` is the step and origin that ``Session.add`` takes."""
        options = {"colormap": label_colours(colours), "opacity": 0.5}
        layer = self._show(session, self.classes, Labels, labels, placing, options)
        layer.editable = False

    def show_probability(
        self, session: Session, levels: NDArray[Any], name: str, *placing: Any
    ) -> None:
        """``levels`` run from 0 to 255."""
        options = {"colormap": _PROBABILITY_COLOURS, "contrast_limits": (0, 255), "opacity": 0.7}
        layer = self._show(session, self.probability, Image, levels, placing, options)
        layer.name = f"Probability of {name}"

    def _show(
        self, session: Session, role: str, kind: Any, data: Any, placing: Any, options: Any
    ) -> Any:
        if (layer := session.layer(role)) is None:
            selection = session.viewer.layers.selection
            active = selection.active
            layer = session.add(role, kind, data, *placing, name=role.capitalize(), **options)
            selection.active = active  # a person may be painting or drawing
        else:
            layer.data = data
        for other in self:
            if session.layer(other) is not None:
                session.layer(other).visible = other == role
        return layer


PATCHES = Overlay("patches", "patch probability")
SUBTYPES = Overlay("subtypes", "subtype probability")
