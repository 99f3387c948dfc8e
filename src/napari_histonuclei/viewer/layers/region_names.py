"""Each region's name on the canvas, at the top of its outline."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import shapely
from napari.layers import Points

from ...core.regions import Region
from .stack import LayerStack

ROLE = "region names"
#: A region narrower than this on the screen is named only while it is selected.
_LEAST_SCREEN_PIXELS = 24
#: napari's text has no outline, so white copies lie under it at these offsets in screen pixels.
_HALO = 1.5 * np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])


def draw_names(
    layers: LayerStack, regions: Sequence[Region], selected_ids: Collection[str], pixel: float
) -> None:
    """Show the names. ``pixel`` is the size of one of the screen's, in level-0 pixels."""
    least_area = (_LEAST_SCREEN_PIXELS * pixel) ** 2
    named = [
        one for one in regions if one.id in selected_ids or one.shape.envelope.area >= least_area
    ]
    places = np.reshape([_top_of(one) for one in named], (-1, 2))
    texts = [_label(one) for one in named]
    layer = layers.get(ROLE)
    if layer is None and named:
        unseen: dict[str, Any] = {"size": 0, "border_width": 0, "canvas_size_limits": (0, 0)}
        layer = layers.add(ROLE, Points, None, ndim=2, name="Region names", **unseen)
    wanted = (places.tobytes(), texts, pixel)
    if layer is None or layer.metadata.get("drawn") == wanted:
        return
    layer.metadata["drawn"] = wanted
    halo = (places + pixel * _HALO[:, None]).reshape(-1, 2)
    layer.data = np.concatenate([halo, places])[:, ::-1]
    layer.features = {"name": np.array(texts * (len(_HALO) + 1), object)}
    colours = np.ones((len(layer.data), 4))
    colours[len(halo) :, :3] = 0
    layer.text = {
        "string": "name",
        "color": {"array": colours},
        "size": 10,
        "blending": "translucent_no_depth",
    }
    layer.editable = False


def _top_of(region: Region) -> tuple[float, ...]:
    """Give the point of a region that is nearest to the middle of its bounds' top."""
    left, top, right, _ = region.shape.bounds
    return shapely.shortest_line(region.shape, shapely.Point((left + right) / 2, top)).coords[0]


def _label(region: Region) -> str:
    is_named_for_class = region.name.casefold().startswith(region.region_class.casefold())
    return region.name if is_named_for_class else f"{region.name} ({region.region_class})"
