"""A slide's regions on the canvas: outlined, named, and drawn or reshaped with napari's tools."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from typing import Any

import numpy as np
import shapely
from napari.layers import Shapes
from psygnal import Signal
from shapely.geometry.base import BaseGeometry

from ...core.errors import HistonucleiError
from ...core.outlines import napari_outline
from ...core.regions import Region
from ...study.document import Change
from ...study.edits import regions
from ...study.history import Edit
from . import region_names
from .outlines import draw_outlines
from .region_rings import Drawn, Ring, compare, editable_rings
from .view import LayerView, Stage, is_mouse_down

ROLE, _INTRICATE = "regions", "region outlines"
BRUSH = "Brush"
#: Each tool's mode in napari. The brush draws a path, which is then widened.
TOOLS = {
    "Lasso": "add_polygon_lasso",
    "Polygon": "add_polygon",
    "Rectangle": "add_rectangle",
    "Ellipse": "add_ellipse",
    BRUSH: "add_path",
    "Adjust": "direct",
    "Move": "select",
}
#: The modes in which a click selects a region.
_PICKING = ("direct", "select")
_LINE_SCREEN_PIXELS = 2.5
#: Lines are made again once the zoom has changed this many times over.
_ZOOM_TOLERANCE = 1.6
#: A shape smaller than this on the screen is a slip of the mouse.
_LEAST_SCREEN_PIXELS = 16


class Drawing(StrEnum):
    """What becomes of a shape that is drawn."""

    NEW = "Makes a new region"
    ADD = "Adds to the selected region"
    CUT = "Cuts from the selected region"


class RegionsView(LayerView):
    watches = Change.REGIONS
    layer_added = Signal()
    #: The selected regions, the tool or the class for new regions changed.
    choices_changed = Signal()

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self.selected_ids: list[str] = []
        self.drawing = Drawing.NEW
        self.class_name = ""
        self.brush_screen_pixels = 40
        self._written: list[Ring] = []
        #: By id, all that decides how a region's rings look.
        self._looks: dict[str, tuple[BaseGeometry, str, float]] = {}
        self._line = 0.0
        self._is_writing = self._is_busy = self._is_touched = self._is_picking = False
        self._when_released = self.timer(self._commit_when_released, milliseconds=0)
        self._after_deletion = self.timer(self._follow_visibility, milliseconds=0)
        self.layers.deleted.connect(self._on_deleted)

    @property
    def layer(self) -> Shapes | None:
        return self.layers.get(ROLE)

    @property
    def selected(self) -> list[Region]:
        return [one for one in self.document.state.regions if one.id in self.selected_ids]

    @property
    def tool(self) -> str | None:
        """The tool in the user's hand, if any."""
        layer = self.layer
        if layer is None or self.layers.viewer.layers.selection.active is not layer:
            return None
        return next((name for name, mode in TOOLS.items() if mode == layer.mode), None)

    def select(self, ids: Iterable[str]) -> None:
        if (ids := list(ids)) != self.selected_ids:
            self.selected_ids = ids
            self.redraw()
            self.choices_changed.emit()

    def show(self) -> Shapes:
        """Give the layer, adding it if it is missing."""
        if (layer := self.layer) is None:
            features = {"id": np.array([], object)}
            options: dict[str, Any] = {"name": "Regions", "face_color": "transparent", "opacity": 1}
            layer = self.layers.add(ROLE, Shapes, None, ndim=2, features=features, **options)
            self._written, self._looks, self._is_busy = [], {}, False
            layer.events.data.connect(self._on_data)
            layer.events.mode.connect(self._on_mode)
            layer.mouse_drag_callbacks.append(self._on_pressed)
            layer.events.visible.connect(self._follow_visibility)
            self.layer_added.emit()
            self.redraw()
            self._follow_visibility()
        return layer

    def take_tool(self, name: str | None) -> None:
        """Take up one of ``TOOLS``, or with None put it down so that dragging pans again."""
        self.layers.activate(self.show(), TOOLS[name] if name else "pan_zoom")
        self.prepare_pen()
        self.choices_changed.emit()

    def prepare_pen(self) -> None:
        """Give the shape that is drawn next its width and its class's colour."""
        layer = self.layer
        if layer is not None and str(layer.mode).startswith("add") and not self._is_busy:
            layer.selected_data = set()  # or the selected shapes would change too
            pixels = self.brush_screen_pixels if self.tool == BRUSH else _LINE_SCREEN_PIXELS
            layer.current_edge_width = pixels * self.layers.screen_pixel()
            layer.current_edge_color = self.document.folder.colours([self.class_name])[0]

    # From the layer to the document

    def _on_data(self, event: Any) -> None:
        if not self._is_writing and not self.is_closed:
            self._is_busy, self._is_touched = str(event.action).endswith("ing"), True
            self._when_released.start(0)

    def _on_mode(self) -> None:
        if not self.is_closed:
            self._is_busy = False
            self.prepare_pen()
            self._when_released.start(0)
            self.choices_changed.emit()

    def _on_pressed(self, layer: Shapes, event: Any) -> None:
        if layer.mode in _PICKING and not self.is_closed:
            self._is_picking = True
            self._when_released.start(0)

    def _commit_when_released(self) -> None:
        if is_mouse_down():
            self._when_released.start(50)
            return
        layer, picked = self.layer, None
        if self._is_picking and layer is not None:
            picked = dict.fromkeys(layer.features["id"].iloc[sorted(layer.selected_data)])
        self._is_picking = False
        self.commit()
        if picked is not None:
            self.select(picked)
        self._show_handles()

    def _show_handles(self) -> None:
        """Select in the layer every outline of the selected regions, so that they move as one."""
        layer = self.layer
        if layer is not None and layer.mode in _PICKING and not (self._is_busy or self._is_picking):
            rings = enumerate(self._written)
            rows = {row for row, ring in rings if ring.region_id in self.selected_ids}
            if rows != set(layer.selected_data):
                layer.selected_data = rows

    def commit(self) -> None:
        layer = self.layer
        if layer is None or self._is_busy or not self._is_touched:
            return
        self._is_touched = False
        reshaped, drawn = compare(layer, self._written)
        if reshaped or drawn:
            # What the user changed is drawn afresh from the document, whatever it makes of it.
            self._looks = {id_: look for id_, look in self._looks.items() if id_ not in reshaped}
            with self.editing():
                if reshaped:
                    self.document.apply(regions.reshape(self.document.state, reshaped))
                if drawn:
                    self._take_drawn(drawn)
                self.redraw()

    def _take_drawn(self, drawn: list[Drawn]) -> None:
        least = _LEAST_SCREEN_PIXELS * self.layers.screen_pixel() ** 2
        shapes = [shape for shape in map(self._area_of, drawn) if shape.area >= least]
        before = {one.id for one in self.document.state.regions}
        if shapes:
            self.document.apply(self._edit_for(shapes))
        if new := [one.id for one in self.document.state.regions if one.id not in before]:
            self.select(new)

    def _area_of(self, drawn: Drawn) -> BaseGeometry:
        if drawn.kind == "path" and self.tool == BRUSH:
            return shapely.LineString(drawn.vertices).buffer(drawn.width / 2, quad_segs=4)
        if (shape := napari_outline(drawn.kind, drawn.vertices)) is None:
            raise HistonucleiError("A line has no area, so it cannot be a region.")
        return shape

    def _edit_for(self, shapes: list[BaseGeometry]) -> Edit:
        state, selected, area = self.document.state, self.selected, shapely.union_all(shapes)
        if self.drawing != Drawing.NEW and not selected:
            raise HistonucleiError("Select a region in the list first, or draw a new one.")
        if self.drawing == Drawing.CUT:
            return regions.reshape(state, {one.id: one.shape - area for one in selected})
        # Strokes of the brush build up one region, as they do in other programs.
        is_next_stroke = self.tool == BRUSH and selected and selected[0].shape.intersects(area)
        if self.drawing == Drawing.ADD or (
            is_next_stroke and selected[0].region_class == self.class_name
        ):
            return regions.reshape(state, {selected[0].id: selected[0].shape | area})
        return regions.add(state, [Region(shape, region_class=self.class_name) for shape in shapes])

    # From the document to the layers

    def camera_moved(self) -> None:
        if self.layer is not None and self._line:
            change = _LINE_SCREEN_PIXELS * self.layers.screen_pixel() / self._line
            if not 1 / _ZOOM_TOLERANCE < change < _ZOOM_TOLERANCE:
                self._line = 0.0
                self.redraw()
            self.prepare_pen()

    def redraw(self) -> None:
        listed = self.document.state.regions
        if (layer := self.layer) is None:
            if listed:
                self.show()
            return
        if self._is_busy or self._is_touched:  # commit will redraw
            return
        self._line = self._line or _LINE_SCREEN_PIXELS * self.layers.screen_pixel()
        class_colours = self.document.folder.colours(one.region_class for one in listed)
        looks = {
            one.id: (
                one.shape,
                one.colour or colour,
                self._line * (1 + (one.id in self.selected_ids)),
            )
            for one, colour in zip(listed, class_colours, strict=True)
        }
        self._is_writing = True
        try:
            self._write_rings(layer, looks)
        finally:
            self._is_writing = False
        with_rings = {ring.region_id for ring in self._written}
        intricate = [look[:2] for id_, look in looks.items() if id_ not in with_rings]
        draw_outlines(self.layers, _INTRICATE, "Region outlines", intricate, self._line)
        pixel = self._line / _LINE_SCREEN_PIXELS
        region_names.draw_names(self.layers, listed, self.selected_ids, pixel)
        self._show_handles()
        self.prepare_pen()

    def _write_rings(
        self, layer: Shapes, looks: dict[str, tuple[BaseGeometry, str, float]]
    ) -> None:
        """Replace only the shapes that differ, since napari takes milliseconds for each."""
        sound = {id_ for id_, look in looks.items() if self._looks.get(id_) == look}
        waiting = [ring for ring in self._written if ring.region_id in sound]
        kept, stale = [], []
        for row, vertices in enumerate(layer.data):
            held = vertices.tobytes()
            if ring := next((one for one in waiting if one.held == held), None):
                waiting = [one for one in waiting if one is not ring]
                kept.append(ring)
            else:
                stale.append(row)
        if stale:
            layer.remove(stale)
        new = [
            Ring(id_, xy)
            for id_ in looks
            if id_ not in sound
            for xy in editable_rings(looks[id_][0])
        ]
        if new:
            # Paths, because napari would triangulate a polygon's face even if it is transparent.
            layer.add(
                [ring.vertices[:, ::-1] for ring in new],
                shape_type="path",
                edge_color=[looks[ring.region_id][1] for ring in new],
                edge_width=[looks[ring.region_id][2] for ring in new],
            )
        pairs = zip([*kept, *new], layer.data, strict=True)
        self._written = [ring._replace(held=vertices.tobytes()) for ring, vertices in pairs]
        self._looks = looks
        if stale or new:
            layer.features = {"id": np.array([ring.region_id for ring in self._written], object)}

    def _follow_visibility(self) -> None:
        for other in map(self.layers.get, (region_names.ROLE, _INTRICATE)):
            if other is not None:
                other.visible = self.layer is not None and self.layer.visible

    def _on_deleted(self, role: str) -> None:
        if role == ROLE:
            self._after_deletion.start()
