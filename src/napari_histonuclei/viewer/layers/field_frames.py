"""Frames on the slide: green around checked fields, yellow around the one in the middle."""

from __future__ import annotations

import numpy as np
import shapely
from napari.layers import Vectors
from napari.utils.colormaps.standardize_color import transform_color
from shapely.geometry.base import BaseGeometry

from ..session import Session

_LINE_UM = 0.8


def _edges(shapes: list[BaseGeometry]) -> np.ndarray:
    """(N, 2, 2) starts and directions, row first."""
    xy, ring = shapely.get_coordinates(
        shapely.get_rings(shapely.get_parts(shapes)), return_index=True
    )
    return np.asarray(
        np.stack([xy[:-1], np.diff(xy, axis=0)], axis=1)[np.diff(ring) == 0][..., ::-1]
    )


def draw_fields(session: Session, current: BaseGeometry | None) -> None:
    """Vectors, because a Shapes layer is slow to redraw and would count as drawn regions."""
    parts = [_edges([current] if current else []), _edges(session.work.corrections.fields)]
    edges = np.concatenate(parts)
    colours = np.repeat(
        transform_color(["#ffd600", "#00c853"]), [len(part) for part in parts], axis=0
    )
    layer = session.layer("fields")
    if layer is None:
        if len(edges):
            selection = session.viewer.layers.selection
            active = selection.active
            width = _LINE_UM / session.slide.require_mpp()
            session.add(
                "fields",
                Vectors,
                edges,
                name="Fields",
                edge_color=colours,
                edge_width=width,
                vector_style="line",
                opacity=1,
            )
            selection.active = active
    elif not np.array_equal(layer.data, edges) or not np.allclose(layer.edge_color, colours):
        layer.data = edges
        if len(edges):
            layer.edge_color = colours
