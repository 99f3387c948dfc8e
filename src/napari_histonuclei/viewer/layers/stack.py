"""A slide's image layer, and the layers that lie on it, each known by its role."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from psygnal import Signal
from shapely.geometry.base import BaseGeometry

from ...core.grid import Bounds
from .placement import centre_on, placed_over, view_shape, zoom_to_side

#: In the metadata of every layer that we made from a slide.
ROLE_KEY = "histonuclei_role"
_GEOMETRY = ("scale", "translate", "rotate", "shear", "affine", "units")

AnyLayer = TypeVar("AnyLayer", bound=Layer)


class Depth:
    """Where a layer goes in the list. Later ones are drawn on top."""

    PICTURE, MAP, EDITED = range(3)


class _Placed(NamedTuple):
    layer: Layer
    step: float
    origin: tuple[float, float]
    depth: int


class LayerStack:
    #: The user deleted the layer that had this role.
    deleted = Signal(str)

    def __init__(self, viewer: ViewerModel, image: Image) -> None:
        self.viewer = viewer
        self.image = image
        self._placed: dict[str, _Placed] = {}
        for name in _GEOMETRY:
            getattr(image.events, name).connect(self._follow_image)
        viewer.layers.events.removed.connect(self._on_removed)

    def get(self, role: str) -> Any:
        """Give the layer that has a role, or None."""
        return self._placed[role].layer if role in self._placed else None

    def add(
        self,
        role: str,
        kind: type[AnyLayer],
        data: Any,
        *,
        step: float = 1,
        origin: tuple[float, float] = (0, 0),
        depth: int = Depth.EDITED,
        **options: Any,
    ) -> AnyLayer:
        """Add a layer with pixels ``step`` level-0 pixels wide. The selected layer stays so."""
        self.remove(role)
        placing = placed_over(self.image, step, origin)
        layer = kind(data, metadata={ROLE_KEY: role}, **placing, **options)
        layers = self.viewer.layers
        below = [self.image, *(one.layer for one in self._placed.values() if one.depth <= depth)]
        self._placed[role] = _Placed(layer, step, origin, depth)
        active = layers.selection.active
        layers.insert(1 + max(layers.index(one) for one in below if one in layers), layer)
        if active is not None:  # a person may be painting or drawing on it
            layers.selection.active = active
        return layer

    def is_placed(self, role: str, step: float, origin: tuple[float, float]) -> bool:
        return role in self._placed and self._placed[role][1:3] == (step, origin)

    def remove(self, role: str) -> None:
        placed = self._placed.pop(role, None)
        if placed and placed.layer in self.viewer.layers:
            self.viewer.layers.remove(placed.layer)

    def activate(self, layer: Layer, mode: str) -> None:
        """Show a layer and take up one of its tools."""
        self.viewer.layers.selection.active = layer
        layer.visible = True
        layer.mode = mode

    def view(self) -> BaseGeometry:
        """Give what the canvas shows, in level-0 pixels."""
        return view_shape(self.viewer, self.image)

    def screen_pixel(self) -> float:
        """Give the size of one pixel of the screen, in level-0 pixels."""
        return float(self.view().length / (2 * sum(self.viewer.canvas.size)))

    def look_at(self, bounds: Bounds, *, zoom: bool = True) -> None:
        low, high = np.reshape(bounds, (2, 2))
        centre_on(self.viewer, self.image, (low + high) / 2)
        if zoom:
            zoom_to_side(self.viewer, self.image, float((high - low).max()))

    def _follow_image(self) -> None:
        for layer, step, origin, _ in self._placed.values():
            for name, value in placed_over(self.image, step, origin).items():
                setattr(layer, name, value)

    def _on_removed(self, event: Any) -> None:
        for role in [role for role, one in self._placed.items() if one.layer is event.value]:
            del self._placed[role]
            self.deleted.emit(role)

    def disconnect(self) -> None:
        for name in _GEOMETRY:
            getattr(self.image.events, name).disconnect(self._follow_image)
        self.viewer.layers.events.removed.disconnect(self._on_removed)

    def remove_all(self) -> None:
        for role in list(self._placed):
            self.remove(role)
