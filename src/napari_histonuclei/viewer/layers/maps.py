"""Any analysis's map of classes, or in its place the probability of one class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from napari.layers import Image, Labels, Layer

from ...analyses.registry import ANALYSES
from ...core.maps import SlideMap
from ...study.document import Change
from .stack import Depth
from .view import LayerView, Stage

_PROBABILITY_COLOURS = {
    "name": "probability",
    "colors": ["#00000000", "#2c3e9cc0", "#21a585e0", "#fde725"],
    "controls": [0, 0.02, 0.5, 1],
}


def label_colours(colours: Sequence[str]) -> dict[int | None, str]:
    return {None: "transparent", **dict(enumerate(colours, 1))}


def _roles(analysis: str) -> tuple[str, str]:
    return f"{analysis} map", f"{analysis} probability"


class MapsView(LayerView):
    """An analysis's two layers have the roles "<name> map" and "<name> probability"."""

    watches = Change.RESULTS | Change.EXCLUSION | Change.PIXEL_SIZE

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        #: By analysis: the class whose probability is shown, if any.
        self._chosen: dict[str, str | None] = {}
        self._drawn: dict[str, object] = {}

    def chosen(self, analysis: str) -> str | None:
        return self._chosen.get(analysis)

    def choose(self, analysis: str, class_name: str | None) -> None:
        """Show the probability of a class, or with None the classes."""
        self._chosen[analysis] = class_name
        self._drawn.pop(analysis, None)
        self.redraw()

    def redraw(self) -> None:
        state = self.document.state
        for analysis in ANALYSES:
            result = state.result(analysis)
            if result is None or result.map is None:
                self._drawn.pop(analysis, None)
                for role in _roles(analysis):
                    self.layers.remove(role)
                continue
            colours = self.document.folder.colours(result.map.classes)
            # So a layer that the user hid or deleted stays so until there is more to see.
            if self._drawn.get(analysis) != (wanted := (result, state.excluded, colours)):
                self._drawn[analysis] = wanted
                self._draw(analysis, result.map.without(state.excluded), colours)

    def _draw(self, analysis: str, class_map: SlideMap, colours: list[str]) -> None:
        name, levels = self.chosen(analysis), class_map.probabilities
        roles = _roles(analysis)
        if levels is not None and name in class_map.classes[: len(levels)]:
            options = {
                "colormap": _PROBABILITY_COLOURS,
                "contrast_limits": (0, 255),
                "opacity": 0.7,
            }
            data = levels[class_map.classes.index(name)]
            shown: Layer = self._show(roles[1], Image, data, class_map, options)
            shown.name = f"Probability of {name}"
        else:
            options = {"name": ANALYSES[analysis].title, "opacity": 0.5}
            shown = labels = self._show(roles[0], Labels, class_map.labels, class_map, options)
            labels.colormap, labels.editable = label_colours(colours), False
        for layer in map(self.layers.get, roles):
            if layer is not None:
                layer.visible = layer is shown

    def _show(
        self, role: str, kind: type[Layer], data: Any, class_map: SlideMap, options: dict[str, Any]
    ) -> Any:
        step, origin = class_map.step, class_map.origin
        if not self.layers.is_placed(role, step, origin):
            return self.layers.add(
                role, kind, data, step=step, origin=origin, depth=Depth.MAP, **options
            )
        layer = self.layers.get(role)
        layer.data = data
        return layer
