"""A slide's stains as four lazy layers, of which at most one is visible."""

from __future__ import annotations

from typing import Any

from napari.layers import Image

from ...analyses.stains.api import stain_images
from ...stains.density import transmitted_light
from ...stains.vectors import Stains
from ...study.document import Change
from ..reader import pyramid_data
from .stack import Depth
from .view import LayerView, Stage

ROLES = ("first stain", "second stain", "residual", "normalised")


def stain_colour(stains: Stains, index: int, density: float = 1.0) -> str:
    """Give the colour of one stain alone, as ``#rrggbb``."""
    return f"#{transmitted_light(density * stains.matrix[index]).tobytes().hex()}"


def _looks(stains: Stains) -> list[dict[str, Any]]:
    looks: list[dict[str, Any]] = []
    for index, name in enumerate(stains.names):
        colour = stain_colour(stains, index, 1.2)
        colormap = {"name": f"{name} {colour}", "colors": ["white", colour]}
        limits = (0, 1.1 * stains.strengths[index])
        looks.append({"name": name, "colormap": colormap, "contrast_limits": limits})
    residual = {"name": "residual", "colormap": "gray_r", "contrast_limits": (-0.25, 0.25)}
    return [*looks, residual, {"name": "normalised", "rgb": True}]


class StainsView(LayerView):
    """The layers are made when one is first asked for, so that a slide reopens quickly."""

    watches = Change.RESULTS

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        #: The role of the visible layer, or None for the slide itself.
        self.chosen: str | None = None
        self._drawn: Stains | None = None
        self._reference: Stains | None = None

    def use_reference(self, reference: Stains | None) -> None:
        """Normalise to other colours, or with None to the standard ones."""
        if reference != self._reference:
            self._reference, self._drawn = reference, None
            self.redraw()

    def choose(self, role: str | None) -> None:
        self.chosen = role
        if role and self.layers.get(role) is None:
            self._drawn = None
        self.redraw()
        for own in ROLES:
            if (layer := self.layers.get(own)) is not None:
                layer.visible = own == role

    def redraw(self) -> None:
        stains = self.document.state.stains
        if stains is self._drawn:
            return
        for role in ROLES:
            self.layers.remove(role)
        self._drawn = stains if self.chosen else None
        if stains and self.chosen:
            # New stains come here before the widget can find that the reference no longer suits.
            suits = self._reference and self._reference.is_h_dab == stains.is_h_dab
            images = stain_images(stains, self._reference if suits else None)
            for role, image, look in zip(ROLES, images, _looks(stains), strict=True):
                data = pyramid_data(self.document.slide, image)
                options: dict[str, Any] = {
                    "cache": False,
                    "interpolation2d": "linear",
                    "visible": role == self.chosen,
                }
                self.layers.add(role, Image, data, depth=Depth.PICTURE, **options, **look)
