"""The two Labels layers that a user paints on: strokes that teach patches, and the tissue."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from napari.layers import Labels
from numpy.typing import NDArray

from ...study.document import Change
from .maps import label_colours
from .view import LayerView, Stage, is_mouse_down

SUGGESTED_CLASSES = ("tumour", "stroma", "necrosis")
_TISSUE_COLOUR = "#0091ff"
_BRUSH_SCREEN_PIXELS = 24


class _PaintedView(LayerView, ABC):
    """What is painted is saved when the mouse is released."""

    role: str
    opacity: float

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._when_released = self.timer(self._commit_when_released, milliseconds=0)

    @abstractmethod
    def saved(self) -> tuple[NDArray[np.uint8], int] | None:
        """Give the labels as the document has them, and their scale."""

    @abstractmethod
    def save(self, labels: NDArray[Any]) -> None: ...

    @abstractmethod
    def colours(self) -> list[str]: ...

    def show(self) -> Labels | None:
        """Give the layer, adding it if it is missing and there is something to show."""
        if self.layers.get(self.role) is None and (saved := self.saved()):
            labels, scale = saved
            options: dict[str, Any] = {"name": self.role.capitalize(), "opacity": self.opacity}
            colours = label_colours(self.colours())
            layer = self.layers.add(
                self.role, Labels, labels, step=scale, colormap=colours, **options
            )
            # napari announces a stroke, but its undo and redo only redraw.
            for name in ("paint", "set_data", "data", "labels_update"):
                getattr(layer.events, name).connect(self._on_touched)
        return self.layers.get(self.role)

    def start_painting(self, label: int) -> None:
        """Take up the brush. Label 0 erases."""
        if (layer := self.show()) is None:
            return
        if layer.mode == "pan_zoom":
            scale = self.document.state.facts.width / layer.data.shape[1]
            layer.brush_size = max(
                2, round(_BRUSH_SCREEN_PIXELS * self.layers.screen_pixel() / scale)
            )
        layer.selected_label = label or layer.selected_label
        self.layers.activate(layer, "paint" if label else "erase")

    def _on_touched(self) -> None:
        if not self.is_closed:
            self._when_released.start(0)

    def _commit_when_released(self) -> None:
        if is_mouse_down():  # saving in mid-stroke would make the brush stutter
            self._when_released.start(100)
        else:
            self.commit()

    def commit(self) -> None:
        self._when_released.stop()
        if (layer := self.layers.get(self.role)) is not None:
            with self.editing():
                self.save(np.asarray(layer.data))

    def redraw(self) -> None:
        if (layer := self.layers.get(self.role)) is None:
            return
        saved = self.saved()
        if saved is None or not self.layers.is_placed(self.role, saved[1], (0, 0)):
            self.layers.remove(self.role)
            self.show()
            return
        # Only if it differs, since new data takes away napari's own undo.
        if not np.array_equal(layer.data, saved[0]):
            layer.data = saved[0]
        if layer.metadata.get("colours") != (colours := self.colours()):
            layer.colormap, layer.metadata["colours"] = label_colours(colours), colours


class StrokesView(_PaintedView):
    watches = Change.STROKES
    role = "strokes"
    opacity = 0.8

    @property
    def classes(self) -> list[str]:
        return self.document.state.strokes.classes or list(SUGGESTED_CLASSES)

    def saved(self) -> tuple[NDArray[np.uint8], int]:
        strokes = self.document.state.strokes
        return strokes.image(), strokes.scale

    def save(self, labels: NDArray[Any]) -> None:
        self.document.paint_strokes(labels)

    def colours(self) -> list[str]:
        return self.document.folder.colours(self.classes)

    def start_painting(self, label: int) -> None:
        if not self.document.state.strokes.classes:
            self.document.name_stroke_classes(SUGGESTED_CLASSES)
        super().start_painting(label)


class TissueView(_PaintedView):
    watches = Change.TISSUE
    role = "tissue"
    opacity = 0.35

    def saved(self) -> tuple[NDArray[np.uint8], int] | None:
        tissue = self.document.state.tissue.latest
        return (tissue.mask.astype(np.uint8), tissue.scale) if tissue else None

    def save(self, labels: NDArray[Any]) -> None:
        self.document.paint_tissue(labels > 0)

    def colours(self) -> list[str]:
        return [_TISSUE_COLOUR]
