"""Outlines that are only looked at. A Vectors layer draws them far more quickly than Shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from napari.layers import Vectors
from napari.utils.colormaps.standardize_color import transform_color
from shapely.geometry.base import BaseGeometry

from .stack import LayerStack


def draw_outlines(
    layers: LayerStack,
    role: str,
    name: str,
    shapes: Sequence[tuple[BaseGeometry, str]],
    width: float,
) -> None:
    """Show shapes, each with its colour. The layer is added once there are any."""
    layer = layers.get(role)
    if not shapes:
        if layer is not None and len(layer.data):
            layer.data = np.empty((0, 2, 2))
        return
    pieces, owner = shapely.get_parts([shape for shape, _ in shapes], return_index=True)
    rings, piece = shapely.get_rings(pieces, return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    is_edge = np.diff(ring) == 0
    starts_and_directions = np.stack([xy[:-1], np.diff(xy, axis=0)], axis=1)[is_edge]
    edges = starts_and_directions[..., ::-1]
    palette = transform_color([colour for _, colour in shapes])
    colours = palette[owner[piece[ring[:-1][is_edge]]]]
    if layer is None:
        options: dict[str, Any] = {"name": name, "vector_style": "line", "opacity": 1}
        layers.add(role, Vectors, edges, edge_color=colours, edge_width=width, **options)
    else:
        layer.data = edges
        layer.edge_color = colours
        if not np.isclose(layer.edge_width, width):  # setting it redraws the slow thumbnail
            layer.edge_width = width
