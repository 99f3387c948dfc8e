"""File > Save for points."""

from __future__ import annotations

from typing import Any

import napari
import pandas as pd
from napari.layers import Points

from ..exchange.nuclei_export import export_nuclei
from ..study import reports
from .image_layers import is_slide_layer, slide_of
from .layers.placement import to_pixels_of
from .session import find_session

_PLACING = ("scale", "translate", "rotate", "shear", "affine", "units")


def write_nuclei(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    """Write a Points layer in the slide's pixels. For ours, write all nuclei, in view or not."""
    viewer = napari.current_viewer()
    session = find_session(viewer)
    shown = session.shown if session else None
    if shown and (ours := shown.nuclei.layer) is not None and ours.name == meta["name"]:
        colours = shown.document.folder.class_colours(shown.state.corrections.classes)
        table = reports.nucleus_table(shown.state)
        export_nuclei(table, path, origin=shown.slide.bounds_origin, class_colours=colours)
        return [path]

    xy, origin = data[:, :-3:-1], (0, 0)
    images = [layer for layer in viewer.layers if is_slide_layer(layer)] if viewer else []
    if viewer and images:
        image = shown.image if shown else ([one for one in images if one.visible] or images)[-1]
        placed = Points(ndim=data.shape[1], **{name: meta[name] for name in _PLACING})
        xy = to_pixels_of(viewer, image, placed, data).round(2)
        origin = (shown.slide if shown else slide_of(image)).bounds_origin
    features = pd.DataFrame(meta.get("features")).drop(columns=["x", "y"], errors="ignore")
    table = pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "source": "person"})
    export_nuclei(
        table.assign(**{str(name): features[name] for name in features}), path, origin=origin
    )
    return [path]
