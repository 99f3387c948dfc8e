"""Frames on the slide: green around checked fields, yellow around the one in the middle."""

from __future__ import annotations

from shapely.geometry.base import BaseGeometry

from ...study.document import Change
from .outlines import draw_outlines
from .view import LayerView, Stage

ROLE = "fields"
_LINE_UM = 0.8
_CURRENT, _CHECKED = "#ffd600", "#00c853"


class FieldsView(LayerView):
    watches = Change.NUCLEI

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._current: BaseGeometry | None = None
        self._drawn: object = None

    def frame(self, field: BaseGeometry | None) -> None:
        """Put the yellow frame around a field, or take it away."""
        self._current = field
        self.redraw()

    def redraw(self) -> None:
        state = self.document.state
        wanted = (self._current, state.corrections.fields, state.facts.mpp)
        if state.facts.mpp and wanted != self._drawn:
            self._drawn = wanted
            frames = [(field, _CHECKED) for field in state.corrections.fields]
            frames += [(self._current, _CURRENT)] if self._current else []
            draw_outlines(self.layers, ROLE, "Fields", frames, _LINE_UM / state.facts.mpp)
