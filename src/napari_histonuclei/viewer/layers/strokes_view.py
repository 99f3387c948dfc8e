"""A slide's strokes as a Labels layer, saved as they are painted."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QObject, Qt, QTimer
from qtpy.QtWidgets import QApplication

from ...core.classes import map_colours
from ...core.errors import HistonucleiError
from .overlays import label_colours

if TYPE_CHECKING:
    from ..session import Session

SUGGESTED_CLASSES = ("tumour", "stroma", "necrosis")


class StrokesView(QObject):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._layer: Any = None
        self._timer = QTimer(self, singleShot=True, interval=0)
        self._timer.timeout.connect(self._save_when_released)

    @property
    def classes(self) -> list[str]:
        return self._session.work.strokes.classes or list(SUGGESTED_CLASSES)

    def restore(self) -> None:
        if self._session.work.strokes.chunks:
            self.show()

    def show(self) -> Any:
        session, strokes = self._session, self._session.work.strokes
        if session.layer("strokes") is None:
            self._layer = session.add(
                "strokes", Labels, strokes.image(), strokes.scale, name="Strokes", opacity=0.8
            )
            # napari announces a stroke, but its undo and redo only redraw.
            for name in ("paint", "set_data", "data", "labels_update"):
                getattr(self._layer.events, name).connect(self._on_change)
            self._recolour()
        return self._layer

    def _recolour(self) -> None:
        if layer := self._session.layer("strokes"):
            layer.colormap = label_colours(map_colours(self.classes))

    def name(self, label: int, name: str) -> None:
        """Rename a class. The label after the last adds one."""
        self._adopt_suggestions()
        self._session.work.name_strokes(label, name)
        self._recolour()
        self._session.changed.emit()

    def _adopt_suggestions(self) -> None:
        if not self._session.work.strokes.classes:
            for label, name in enumerate(SUGGESTED_CLASSES, 1):
                self._session.work.name_strokes(label, name)

    def start_painting(self, label: int) -> None:
        """Label 0 erases."""
        session = self._session
        self._adopt_suggestions()
        fresh = session.layer("strokes") is None or self._layer.mode == "pan_zoom"
        layer = session.viewer.layers.selection.active = self.show()
        if fresh:  # about twenty screen pixels
            layer.brush_size = max(
                2, round(session.view().length / 160 / session.work.strokes.scale)
            )
        layer.visible = True
        layer.selected_label = label or layer.selected_label
        layer.mode = "paint" if label else "erase"

    def _on_change(self) -> None:
        self._timer.start(0)

    def _save_when_released(self) -> None:
        if QApplication.mouseButtons() == Qt.MouseButton.NoButton:
            self.save()
        else:  # saving in mid-stroke would make the brush stutter
            self._timer.start(100)

    def save(self) -> None:
        self._timer.stop()
        session, layer = self._session, self._session.layer("strokes")
        if layer is None:
            return
        try:
            session.work.paint(np.asarray(layer.data))
        except HistonucleiError as error:
            layer.data = session.work.strokes.image()  # what is shown is what is saved
            session.stroke_failed.emit(str(error))
