"""The corrected nuclei as a Points layer, which holds those in view and takes the user's edits."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import shapely
from napari.layers import Points
from napari.utils.colormaps.standardize_color import transform_color
from psygnal import Signal

from ...core.grid import Bounds, grown
from ...core.nuclei import Nuclei, who
from ...study.document import Change
from ...study.marks import NO_MARKS, Kind
from .point_edits import edit_from_classes, edit_from_positions, layer_places
from .view import LayerView, Stage

ROLE = "nuclei"
#: napari's cost for an edit or a swap grows with every point in the layer.
MOST_POINTS = 4000
#: Blocks are counted whole, so a view whose blocks hold this many times more is not gathered.
_BLOCK_EXCESS = 12
#: Points are loaded this share of the view's width beyond it, so that a small pan needs none.
_LOADED_MARGIN = 1 / 8
_PART = " (in view only)"
_RIM = np.array([0.7, 0.7, 0.7, 1], np.float32)


class NucleiView(LayerView):
    watches = Change.NUCLEI | Change.CLASSES
    layer_added = Signal()
    #: It has drawn the points, or found that there are too many in view.
    drawn = Signal()

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        #: The table's rows, in the order of the layer's.
        self.shown: Nuclei = NO_MARKS
        self.too_many = False
        #: The class of new points; empty for none.
        self.class_name = ""
        #: True from the start of a change in the layer to its end, such as during a drag.
        self.is_dragging = False
        self._is_writing = False
        self._is_dismissed = False
        self._loaded: Bounds | None = None
        self._soon = self.timer(self._draw, milliseconds=60)
        self.appearance.events.connect(self.redraw, max_args=0)
        self.layers.deleted.connect(self._on_deleted)

    @property
    def layer(self) -> Points | None:
        return self.layers.get(ROLE)

    def show(self) -> Points:
        """Give the layer, adding it if it is missing."""
        self._is_dismissed = False
        if (layer := self.layer) is None:
            self.document.state.facts.require_mpp()
            self.shown, self.is_dragging = NO_MARKS, False
            options: dict[str, Any] = {
                "name": "Nuclei",
                "border_width": 0.18,
                "canvas_size_limits": (2, 32),
            }
            features = self._features(NO_MARKS)
            layer = self.layers.add(ROLE, Points, None, ndim=2, features=features, **options)
            layer.events.data.connect(self._on_data)
            layer.events.features.connect(self._on_features)
            layer.events.set_data.connect(self._on_repainted)
            self.layer_added.emit()
            self.redraw()
        return layer

    def _on_deleted(self, role: str) -> None:
        if role == ROLE:
            self._is_dismissed, self.too_many = True, False
            self.drawn.emit()

    def _on_change(self, change: Change) -> None:
        if not change & self.watches:
            return
        if self.layer is None and self.document.state.has_nuclei and not self._is_dismissed:
            self.show()
        elif self.document.state.merged_table and not self._is_writing:
            # Tiles and the threshold come in bursts. An edit draws itself at once, below.
            self._loaded = None
            if not self._soon.isActive():
                self._soon.start()
        else:
            self.redraw()

    def redraw(self) -> None:
        self._loaded = None
        self._draw()

    def camera_moved(self) -> None:
        self._draw()

    def selection(self) -> Nuclei:
        layer = self.layer
        return self.shown[np.array(sorted(layer.selected_data) if layer is not None else [], int)]

    # From the layer to the document

    def _on_data(self, event: Any) -> None:
        if not self._is_writing:
            self.is_dragging = str(event.action).endswith("ing")
            self.commit()

    def _on_repainted(self, event: Any) -> None:
        # Paste emits nothing else.
        if not self._is_writing and len(event.source.data) != len(self.shown):
            self._soon.start()

    def _editable_layer(self) -> Points | None:
        return None if self._is_writing or self.is_dragging or self.is_closed else self.layer

    def commit(self) -> None:
        layer = self._editable_layer()
        if layer is not None and not np.array_equal(layer_places(layer), self.shown.places):
            shown, table = self.shown, self.document.state.table
            # Whatever comes of the edit, the layer is then rewritten from the document.
            self.shown = Nuclei.at(layer.data[:, ::-1].round(2))
            with self.editing():
                self.document.apply(edit_from_positions(table, shown, layer, self.class_name))
                self.redraw()

    def _on_features(self) -> None:
        layer = self._editable_layer()
        if layer is not None and len(layer.data) == len(self.shown) and "class" in layer.features:
            shown = self.shown
            with self.editing():
                self.shown = Nuclei.at(shown.xy)
                self.document.apply(edit_from_classes(self.document.state.table, shown, layer))
                self.redraw()

    # From the document to the layer

    def _draw(self) -> None:
        self.commit()
        layer, state = self._editable_layer(), self.document.state
        if layer is None or state.facts.mpp is None:
            return
        view = self.layers.view().bounds
        if self._loaded and shapely.box(*self._loaded).covers(shapely.box(*view)):
            return
        self._soon.stop()
        hidden = self.appearance.hidden_labels(state.corrections.classes)
        is_part = state.table.count() > MOST_POINTS
        if is_part:
            choices = [grown(view, _LOADED_MARGIN * (view[2] - view[0])), view]
        else:
            choices = [grown(state.table.extent, 1e9)]
        points, self._loaded = self._gather(choices, hidden)
        self._write(layer, points)
        layer.name = layer.name.replace(_PART, "") + (_PART if is_part or hidden else "")
        self.too_many = self._loaded is None
        self.drawn.emit()

    def _gather(
        self, choices: list[Bounds], hidden: tuple[int, ...]
    ) -> tuple[Nuclei, Bounds | None]:
        """Give the points of the first bounds that hold few enough, with those bounds."""
        table = self.document.state.table
        for bounds in choices:
            if table.count(bounds) <= _BLOCK_EXCESS * MOST_POINTS:
                points = table.select(bounds)
                points = points[~np.isin(points.label, hidden)] if hidden else points
                if len(points) <= MOST_POINTS:
                    return points, bounds
        return NO_MARKS, None

    def _features(self, points: Nuclei) -> pd.DataFrame:
        names = ["", *self.document.state.corrections.classes]
        return pd.DataFrame(
            {
                "score": points.score.astype(float).round(4),
                "class": pd.Categorical.from_codes(points.label + 1, pd.Index(names)),
                "source": who(points["kind"] == Kind.PLACED),
            }
        )

    def _write(self, layer: Points, points: Nuclei) -> None:
        state, held = self.document.state, layer_places(layer)
        same_places = np.array_equal(np.sort(held), np.sort(points.places))
        if same_places:
            # After an edit the layer already holds the right points, and swapping them is slow.
            points = points[np.argsort(points.places)[np.argsort(np.argsort(held))]]
        names = ("", *state.corrections.classes)
        palette = transform_color(self.document.folder.colours(names))
        size = self.appearance.point_um / state.facts.require_mpp()
        look = (names, palette.tobytes(), size)
        if same_places and points.equals(self.shown) and look == layer.metadata.get("look"):
            return
        faces = palette[points.label + 1]
        is_placed = (points["kind"] == Kind.PLACED)[:, None]
        styles = {
            "face_color": faces,
            "border_color": np.where(is_placed, 1, faces * _RIM),
            "size": size,
        }
        selected = held[list(layer.selected_data)]

        self._is_writing = True
        try:
            # Every assignment would redraw the layer, so they go unannounced until the last.
            with layer.events.blocker_all():
                if not same_places:
                    layer.selected_data = set()
                    # Most new points then need nothing more.
                    layer.current_size = size
                    layer.current_face_color = palette[0]
                    layer.current_border_color = palette[0] * _RIM
                    layer.data = points.xy[:, ::-1].copy()
                layer.features = self._features(points)
                for name, value in styles.items():
                    if len(points) and not np.allclose(getattr(layer, name), value):
                        setattr(layer, name, value)
                if not same_places and len(selected):
                    still_there = np.flatnonzero(np.isin(points.places, selected))
                    layer.selected_data = set(still_there.tolist())
            for name in ("features", "set_data", "highlight", "thumbnail"):
                getattr(layer.events, name)()
        finally:
            self._is_writing = False
        self.shown, layer.metadata["look"] = points, look

    def close(self) -> None:
        super().close()
        self.appearance.events.disconnect(self.redraw)
