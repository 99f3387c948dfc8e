"""The density map, which stands in for the points when there are too many in view."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
from napari.layers import Image

from .nuclei import NucleiView
from .stack import Depth
from .view import LayerView, Stage

ROLE = "density"
_COLOURS = {
    "name": "nucleus density",
    "colors": ["#2c3e9c", "#21a585", "#fde725", "#e8401c"],
    "controls": [0, 0.35, 0.7, 1],
    "nan_color": "transparent",
}
#: A slide larger than this will soon need the layer, and adding it would be felt in a pan.
_LARGE_UM2 = 4e6
#: While tiles stream in, the map is redrawn no more often than this.
_PAUSE_SECONDS = 0.7
#: The scale ends at the first of these, times a power of ten, that holds nearly all of the map.
_ROUND_TOPS = (1, 2, 5, 10)


class DensityView(LayerView):
    def __init__(self, stage: Stage, nuclei: NucleiView) -> None:
        super().__init__(stage)
        self._nuclei = nuclei
        self._was_wanted = False
        self._drawn: object = None
        self._drawn_at = 0.0
        self._top = 0.0
        self._later = self.timer(self.redraw, milliseconds=round(1000 * _PAUSE_SECONDS))
        nuclei.drawn.connect(self.redraw)

    def redraw(self) -> None:
        facts, layer = self.document.state.facts, self.layers.get(ROLE)
        if self._nuclei.layer is None or facts.mpp is None:
            # Later, because napari may be part of the way through removing layers itself.
            if layer is not None and not self._later.isActive() and self._drawn is not None:
                self._drawn = None
                self._later.start(0)
            elif self._drawn is None:
                self.layers.remove(ROLE)
            self._was_wanted = False
            return
        is_wanted = self._nuclei.too_many or self.appearance.always_density
        switched, self._was_wanted = is_wanted != self._was_wanted, is_wanted
        is_large = facts.width * facts.height * facts.mpp**2 > _LARGE_UM2
        if layer is None:
            # One that the user deleted comes back only when the view next needs it.
            if (switched and is_wanted) or (is_large and self._drawn is None):
                self._draw().visible = is_wanted
        elif switched:
            (self._draw() if is_wanted else layer).visible = is_wanted
        elif layer.visible and time.monotonic() - self._drawn_at > _PAUSE_SECONDS:
            self._draw()
        elif layer.visible:
            self._later.start(round(1000 * _PAUSE_SECONDS))

    def _draw(self) -> Image:
        state, layer = self.document.state, self.layers.get(ROLE)
        classes = state.corrections.classes
        hidden = self.appearance.hidden_labels(classes)
        if layer is not None and self._drawn == (self.document.revision, hidden):
            return layer
        self._drawn, self._drawn_at = (self.document.revision, hidden), time.monotonic()
        density = state.table.density(hidden)
        top = _round_top(density.values)
        if layer is None or not self.layers.is_placed(ROLE, density.step, density.origin):
            options: dict[str, Any] = {
                "colormap": _COLOURS,
                "contrast_limits": (0, top),
                "opacity": 0.65,
            }
            layer = self.layers.add(
                ROLE, Image, density.values, step=density.step, depth=Depth.MAP, **options
            )
            layer.colorbar.visible = True
            layer.events.visible.connect(self._on_camera)
        else:
            layer.data = density.values
            if layer.contrast_limits[1] == self._top != top:  # unless the user has set them
                layer.contrast_limits = layer.contrast_limits_range = (0, top)
        self._top = top
        shown = [
            name for label, name in enumerate(("unclassified", *classes), -1) if label not in hidden
        ]
        named = [name for name in shown if name != "unclassified"] or shown
        layer.name = f"Nuclei per mm² ({', '.join(named)})" if hidden else "Nuclei per mm²"
        return layer

    def camera_moved(self) -> None:
        layer = self.layers.get(ROLE)
        if layer is not None and layer.visible and self._nuclei.layer is not None:
            self._draw()


def _round_top(values: np.ndarray) -> float:
    searched = values[np.isfinite(values)]
    highest = (
        max(100.0, float(np.percentile(searched[:: 1 + len(searched) // 50_000], 99.5)))
        if len(searched)
        else 100.0
    )
    power = 10 ** np.floor(np.log10(highest))
    return float(next(top * power for top in _ROUND_TOPS if top * power >= highest))
