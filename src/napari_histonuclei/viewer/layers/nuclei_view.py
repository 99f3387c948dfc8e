"""The table of nuclei as layers: the points in view, or a density map when they are too many."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
import pandas as pd
import shapely
from napari.layers import Image, Points
from napari.utils.colormaps.standardize_color import transform_color
from qtpy.QtCore import QObject, QTimer, Signal

from ...core.classes import CLASS_COLOURS
from ...core.grid import Bounds, grown
from ...core.nuclei import who
from ...study.marks import NO_POINTS, Kind, places
from .point_editing import PointEditing

if TYPE_CHECKING:
    from ..session import Session

#: napari's cost for an edit or a swap grows with every point in the layer.
MOST_POINTS = 4000
_PART = " (in view only)"
_POINT_UM = 3.2
_RIM = np.array([0.7, 0.7, 0.7, 1], np.float32)
#: A slide larger than this will soon need its density layer.
_LARGE_UM2 = 4e6
_DENSITY_COLOURS = {
    "name": "nucleus density",
    "colors": ["#00000000", "#2c3e9cc0", "#21a585e0", "#fde725", "#e8401c"],
    "controls": [0, 0.06, 0.35, 0.7, 1],
}


def colour_index(label: Any) -> Any:
    return np.where(label < 0, 0, 1 + label % (len(CLASS_COLOURS) - 1))


class NucleiView(QObject):
    layer_added = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        #: The table's rows, in the order of the layer's.
        self.shown = NO_POINTS
        self.too_many = False
        #: True while we are the ones changing the layer.
        self.writing = False
        self.editing = PointEditing(session, self)
        self._loaded: Bounds | None = None
        self._density_stale = True
        self._densest = 0.0
        self._timer = QTimer(self, singleShot=True, interval=60)
        self._timer.timeout.connect(self._refresh)
        camera = session.viewer.scene.camera.events
        self._events = (camera.center, camera.zoom, session.viewer.canvas.events.size)
        for event in self._events:
            event.connect(self._on_camera)

    def show(self) -> Any:
        """Return the points layer, adding it if it is missing."""
        session = self._session
        if session.layer("nuclei") is None:
            mpp = session.slide.require_mpp()
            self.shown, self.too_many = NO_POINTS, False
            layer = session.add(
                "nuclei",
                Points,
                None,
                name="Nuclei",
                ndim=2,
                features=self._features(NO_POINTS),
                border_width=0.18,
                canvas_size_limits=(2, 16),
            )
            self.editing.watch(layer)
            # Adding a layer takes long enough to be felt in the middle of a pan.
            if session.slide.width * session.slide.height * mpp**2 > _LARGE_UM2:
                self._draw_density()
            self.layer_added.emit()
        self.update()
        return session.layer("nuclei")

    def update(self, *, soon: bool = False) -> None:
        """Bring the layers in line with a table that has changed."""
        self._density_stale, self._loaded = True, None
        if not soon:
            self._refresh()
        elif not self._timer.isActive():
            self._timer.start()

    def _on_camera(self) -> None:
        self._timer.start()  # restarted by each step, so a pan is not interrupted

    def _refresh(self) -> None:
        session = self._session
        layer = session.layer("nuclei")
        if layer is None or session.slide.mpp is None or self.editing.dragging:
            return
        self.editing.absorb()
        table, view = session.work.table, session.view().bounds
        if self._loaded and shapely.box(*self._loaded).covers(shapely.box(*view)):
            self._show_density(too_many=False)
            return
        partial = table.count() > MOST_POINTS
        points, self._loaded = NO_POINTS, None
        for bounds in (
            (grown(view, (view[2] - view[0]) / 8), view) if partial else (grown(table.extent, 1e9),)
        ):
            # Whole cells are counted first, so that a wide view is never gathered.
            if (
                table.count(bounds) <= 12 * MOST_POINTS
                and len(found := table.select(bounds)) <= MOST_POINTS
            ):
                points, self._loaded = found, bounds
                break
        self._write(layer, points)
        layer.name = layer.name.replace(_PART, "") + _PART * partial
        self._show_density(too_many=self._loaded is None)

    def _features(self, points: Any) -> pd.DataFrame:
        names = ["", *self._session.work.corrections.classes]
        return pd.DataFrame(
            {
                "score": points["score"].astype(float).round(4),
                "class": pd.Categorical.from_codes(points["label"] + 1, pd.Index(names)),
                "source": who(points["kind"] == Kind.PLACED),
            }
        )

    def _write(self, layer: Any, points: Any) -> None:
        held = np.round(layer.data[:, 1] + 1j * layer.data[:, 0], 2)
        wanted = places(points)
        same_places = len(held) == len(wanted) and np.array_equal(np.sort(held), np.sort(wanted))
        if same_places:
            # After an edit the layer already holds the right points, and swapping them is slow.
            points = points[np.argsort(wanted)[np.argsort(np.argsort(held))]]
            if points.tobytes() == self.shown.tobytes() and not self.editing.touched:
                return
        selected = held[list(layer.selected_data)]
        size = _POINT_UM / self._session.work.table.mpp
        palette = transform_color(list(CLASS_COLOURS))
        faces = palette[colour_index(points["label"])]
        borders = np.where((points["kind"] == Kind.PLACED)[:, None], np.float32(1), faces * _RIM)
        self.writing = True
        try:
            # Every assignment would redraw the layer, so they go unannounced until the last.
            with layer.events.blocker_all():
                if not same_places:
                    layer.selected_data = set()
                    # Most new points then need nothing more.
                    layer.current_size = size
                    layer.current_face_color, layer.current_border_color = (
                        palette[0],
                        palette[0] * _RIM,
                    )
                    layer.data = np.column_stack([points["y"], points["x"]])
                layer.features = self._features(points)
                for name, value in (
                    ("face_color", faces),
                    ("border_color", borders),
                    ("size", size),
                ):
                    if len(points) and not np.allclose(getattr(layer, name), value):
                        setattr(layer, name, value)
                if not same_places and len(selected):
                    layer.selected_data = set(np.flatnonzero(np.isin(wanted, selected)).tolist())
            layer.events.features()
            layer.events.set_data()
            layer.events.highlight()
            layer.events.thumbnail()
        finally:
            self.writing = False
        self.shown, self.editing.touched = points, False

    def _draw_density(self) -> Any:
        session = self._session
        grid, step = session.work.table.density()
        smooth = cv2.GaussianBlur(grid, (0, 0), 1, borderType=cv2.BORDER_REFLECT)
        densest = 5000 * (1 + float(smooth.max()) // 6000)
        layer, self._density_stale = session.layer("density"), False
        if layer is not None and layer.data.shape == smooth.shape:
            layer.data = smooth
            if layer.contrast_limits[1] == self._densest != densest:  # unless the user set them
                layer.contrast_limits = layer.contrast_limits_range = (0, densest)
                self._densest = densest
            return layer
        self._densest = densest
        session.remove("density")
        active = session.viewer.layers.selection.active
        layer = session.add(
            "density",
            Image,
            smooth,
            step,
            name="Nuclei per mm²",
            colormap=_DENSITY_COLOURS,
            contrast_limits=(0, densest),
            interpolation2d="linear",
            opacity=0.65,
        )
        layer.colorbar.visible, layer.visible = True, self.too_many
        layer.events.visible.connect(self._on_camera)
        session.viewer.layers.selection.active = active
        return layer

    def _show_density(self, *, too_many: bool) -> None:
        layer, switched = self._session.layer("density"), too_many != self.too_many
        self.too_many = too_many
        wanted = too_many if switched or layer is None else layer.visible
        # A layer that the user deleted comes back only when the view next needs it.
        if wanted and (self._density_stale or switched) and (layer is not None or switched):
            layer = self._draw_density()
        if layer is not None and switched:
            layer.visible = too_many

    def close(self) -> None:
        self._timer.stop()
        self.editing.close()
        for event in self._events:
            event.disconnect(self._on_camera)
