"""Regions as the closed paths of a Shapes layer, which knows neither holes nor pieces."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from napari.layers import Shapes
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ...core.outlines import polygon

#: A Shapes layer is slow with more, so such a region is only drawn. The tools still add and cut.
_MOST_RINGS, _MOST_VERTICES = 20, 5000


class Ring(NamedTuple):
    """One of the layer's shapes."""

    region_id: str
    #: Exact x, y, with the first repeated last.
    vertices: NDArray[np.float64]
    #: As the layer holds them, by which the shape is known again.
    held: bytes = b""


class Drawn(NamedTuple):
    """A shape that the user drew."""

    kind: str
    vertices: NDArray[np.float64]
    width: float


def editable_rings(shape: BaseGeometry) -> list[NDArray[np.float64]]:
    """Give a shape's rings, or none if it is too intricate to edit by its vertices."""
    rings = shapely.get_rings(shapely.get_parts(shape))
    if len(rings) > _MOST_RINGS or shapely.get_num_coordinates(shape) > _MOST_VERTICES:
        return []
    return [shapely.get_coordinates(ring) for ring in rings]


def compare(layer: Shapes, written: Sequence[Ring]) -> tuple[dict[str, BaseGeometry], list[Drawn]]:
    """Find what the user did: the new shape of each region that changed, and what they drew."""
    missing = defaultdict(list)
    for ring in written:
        missing[ring.held].append(ring)
    kept: list[Ring] = []
    unknown = []
    for row, vertices in enumerate(layer.data):
        if same := missing.get(vertices.tobytes()):
            kept.append(same.pop())
        else:
            unknown.append(row)

    # A new shape copies the features of the selected one, so an id alone proves nothing.
    lost = [ring.region_id for rings in missing.values() for ring in rings]
    changed_ids, drawn = set(lost), []
    ids, data, kinds = layer.features["id"].tolist(), layer.data, layer.shape_type
    for row in unknown:
        vertices = np.asarray(data[row][:, ::-1], np.float64)
        if ids[row] in lost:
            lost.remove(ids[row])
            kept.append(Ring(ids[row], vertices))
        else:
            drawn.append(Drawn(kinds[row], vertices, layer.edge_width[row]))
    shapes = {
        id_: _enclosed([r.vertices for r in kept if r.region_id == id_]) for id_ in changed_ids
    }
    return shapes, drawn


def _enclosed(rings: Sequence[NDArray[np.float64]]) -> BaseGeometry:
    """Give what lies within an odd number of rings."""
    shape: BaseGeometry = shapely.Polygon()
    for area in map(polygon, rings):
        shape = shape.symmetric_difference(area) if area.area else shape
    return shape
