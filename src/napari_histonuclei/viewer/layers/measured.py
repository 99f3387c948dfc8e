"""The outlines of the nuclei in view, worked out in the background after each edit or pan."""

from __future__ import annotations

import html
import math
from typing import Any, NamedTuple

import numpy as np
import shapely
from napari.utils.colormaps import ensure_colormap
from numpy.typing import NDArray
from qtpy.QtCore import QObject, Signal
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QToolTip

from ...analyses.measurement.columns import AREA, ON_EDGE
from ...analyses.measurement.titles import measurement_titles
from ...core.errors import explain
from ...core.nuclei import NO_NUCLEI, Nuclei
from ...core.rays import OUTLINE, outline_vertices
from ...study.document import Change
from ...study.measuring import ViewMeasurer, measuring_conditions
from ..controls.workers import Worker
from .nuclei import NucleiView
from .outlines import draw_outlines
from .placement import world_to_pixels
from .view import LayerView, Stage

ROLE = "outlines"
#: With more µm than this to a pixel of the screen, an outline would hide behind its point.
_COARSEST_UM = 3.0
#: With more than this, every other corner of an outline is enough.
_ALL_CORNERS_UM = 0.6
_LINE_UM, _LEAST_LINE_PIXELS = 0.45, 1.7
_NO_VALUE = "#9e9e9e"
#: The ends of the colour map are too dark to see on a nucleus.
_COLOUR_MAP, _USED_PART = "turbo", (0.15, 0.9)


class Colouring(NamedTuple):
    """Colour by a measurement, and outline only the nuclei whose value is ``chosen``."""

    column: str
    #: The values at the two ends of the colour scale.
    scale: tuple[float, float]
    chosen: tuple[float, float] = (-math.inf, math.inf)

    def colours(self, values: NDArray[np.floating]) -> list[str]:
        places = np.interp(np.nan_to_num(values), self.scale, _USED_PART)
        colours = (255 * ensure_colormap(_COLOUR_MAP).map(places)[:, :3]).astype(np.uint8)
        return [f"#{one.tobytes().hex()}" for one in colours]

    def includes(self, values: NDArray[np.floating]) -> NDArray[np.bool_]:
        return (values >= self.chosen[0]) & (values <= self.chosen[1])

    @property
    def is_narrowed(self) -> bool:
        return bool(np.isfinite(self.chosen).any())


class _Signals(QObject):
    """Qt's own, since Qt drops the connections of a widget that is closed."""

    updated = Signal()


class MeasuredView(LayerView):
    """It does nothing until it is turned on, and then outlines the points that are shown."""

    watches = Change.NUCLEI | Change.CLASSES | Change.TISSUE | Change.RESULTS

    def __init__(self, stage: Stage, points: NucleiView) -> None:
        super().__init__(stage)
        self._signals = _Signals()
        #: It was turned on or off, or has other ``nuclei`` or another ``note``.
        self.updated = self._signals.updated
        self.is_on = False
        #: Those in view, with their measurements.
        self.nuclei = NO_NUCLEI
        #: Why there are no outlines, if so.
        self.note = ""
        self._points = points
        self._colouring: Colouring | None = None
        self._outlined = NO_NUCLEI
        self._polygons: NDArray[np.object_] = np.empty(0, object)
        self._measurer: ViewMeasurer | None = None
        self._worker: Worker | None = None
        self._is_outdated = self._has_tip = False
        self._soon = self.timer(self._advance, milliseconds=10)
        points.drawn.connect(self.redraw)
        points.layer_added.connect(self._watch_points)
        self.layers.deleted.connect(self._on_deleted)
        self.layers.viewer.mouse_move_callbacks.append(self._on_hover)

    @property
    def is_settled(self) -> bool:
        return not (self._soon.isActive() or self._after_camera.isActive())

    def turn(self, on: bool) -> None:
        if on != self.is_on:
            self.is_on = on
            if not on:
                self.layers.remove(ROLE)
                self._show(NO_NUCLEI)
            self.redraw()
            self.updated.emit()

    def colour(self, colouring: Colouring | None) -> None:
        """Colour by a measurement, or with None by class."""
        if colouring != self._colouring:
            self._colouring = colouring
            self._draw()

    def redraw(self) -> None:
        if self.is_on and not self.is_closed:
            self._is_outdated = True
            self._show_tip("")
            self._soon.start()

    def camera_moved(self) -> None:
        self.redraw()

    def _watch_points(self) -> None:
        if (layer := self._points.layer) is not None:
            layer.events.visible.connect(self.redraw)

    def _on_deleted(self, role: str) -> None:
        if role == ROLE:
            self.turn(False)

    # Measuring

    def _advance(self) -> None:
        """Wait for the worker, show what it found if that still holds, and start the next."""
        if worker := self._worker:
            if self._is_outdated or not self.is_on:
                worker.cancelled.set()
            if worker.thread.is_alive():
                self._soon.start()
                return
            self._worker = None
            if not worker.cancelled.is_set():
                problem = explain(worker.error) if worker.error else ""
                self._show(NO_NUCLEI if problem else worker.result, problem)
        if self._is_outdated and self.is_on:
            self._is_outdated = False
            if obstacle := self._obstacle():
                self._show(NO_NUCLEI, obstacle)
            else:
                self._start()

    def _obstacle(self) -> str:
        layer = self._points.layer
        if not self.document.state.has_nuclei:
            return "There are no nuclei to outline yet."
        if layer is None or not layer.visible:
            return "Outlines are hidden with the Nuclei layer."
        if self._points.too_many or self._screen_um() > _COARSEST_UM:
            return "Zoom in to see the outlines."
        return ""

    def _screen_um(self) -> float:
        return self.layers.screen_pixel() * self.document.state.facts.require_mpp()

    def _start(self) -> None:
        state, slide = self.document.snapshot(), self.document.slide
        bounds = self.layers.view().bounds

        def work(worker: Worker) -> Nuclei:
            if not self._measurer or self._measurer.conditions != measuring_conditions(state):
                self._measurer = ViewMeasurer(state, slide)
            return self._measurer.measure(state.table, bounds, lambda: worker.progress(0, 0))

        self._worker = Worker(work, "")
        self._soon.start()

    # Showing

    def _show(self, nuclei: Nuclei, note: str = "") -> None:
        hidden = self.appearance.hidden_labels(self.document.state.corrections.classes)
        self.nuclei, self.note = nuclei[~np.isin(nuclei.label, hidden)], note
        colouring = self._colouring
        self.updated.emit()
        if colouring == self._colouring:  # or a listener has had it drawn already
            self._draw()

    def _draw(self) -> None:
        nuclei, colouring = self.nuclei, self._colouring
        if not len(nuclei):
            self._outlined = NO_NUCLEI
            draw_outlines(self.layers, ROLE, "Outlines", [], 0)
            return
        if colouring and colouring.column in nuclei.columns:
            if colouring.is_narrowed:
                nuclei = nuclei[colouring.includes(nuclei[colouring.column]) & ~nuclei[ON_EDGE]]
            values = nuclei[colouring.column]
            is_unknown = nuclei[ON_EDGE] | np.isnan(values)
            colours = np.where(is_unknown, _NO_VALUE, colouring.colours(values))
        else:
            names = ("", *self.document.state.corrections.classes)
            colours = np.take(self.document.folder.colours(names), nuclei.label + 1, mode="clip")
        mpp, screen_um = self.document.state.facts.require_mpp(), self._screen_um()
        corners = np.stack(outline_vertices(nuclei.xy, nuclei[OUTLINE], mpp), axis=-1)
        step = 1 if screen_um <= _ALL_CORNERS_UM else 2
        self._outlined, self._polygons = nuclei, np.asarray(shapely.polygons(corners[:, ::step]))
        width = max(_LINE_UM, _LEAST_LINE_PIXELS * screen_um) / mpp
        shapes = list(zip(self._polygons, colours.tolist(), strict=True))
        draw_outlines(self.layers, ROLE, "Outlines", shapes, width)

    def describe_at(self, x: float, y: float) -> str:
        """Say what was measured of the outlined nucleus at a place, if there is one."""
        if not (len(self._outlined) and self.is_settled):
            return ""
        nucleus = self._outlined[shapely.contains_xy(self._polygons, x, y)]
        if not len(nucleus):
            return ""
        titles, label = measurement_titles(nucleus.columns), nucleus.label[0]
        lines = [self.document.state.corrections.classes[label]] if label >= 0 else []
        columns = [AREA, "length_um", "circularity"]
        columns += [self._colouring.column] if self._colouring else []
        for name in dict.fromkeys(columns):
            if name in titles and np.isfinite(value := nucleus[name][0]):
                lines.append(f"{titles[name]}: {value:.{1 if abs(value) >= 2 else 2}f}")
        if nucleus[ON_EDGE][0]:
            lines.append("Cut by an edge, so left out of the statistics")
        return "\n".join(lines)

    def _on_hover(self, viewer: Any, event: Any) -> None:
        text = ""
        if self.is_on and not event.buttons:
            x, y = world_to_pixels(self.layers.viewer, self.layers.image, event.position)
            text = self.describe_at(x, y)
        self._show_tip(text)

    def _show_tip(self, text: str) -> None:
        if text:  # escaped, since a tool tip would read a class's name as markup
            QToolTip.showText(QCursor.pos(), f"<p style='white-space: pre'>{html.escape(text)}</p>")
        elif self._has_tip:
            QToolTip.hideText()
        self._has_tip = bool(text)

    def close(self) -> None:
        super().close()
        self.is_on = False
        self.layers.viewer.mouse_move_callbacks.remove(self._on_hover)
        if self._worker:
            self._worker.cancelled.set()
