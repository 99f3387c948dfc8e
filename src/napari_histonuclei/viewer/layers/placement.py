"""Between napari's world and a layer's own pixels, however the layer is scaled, moved or turned."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import shapely
from napari.layers import Shapes
from numpy.typing import ArrayLike, NDArray
from shapely.geometry.base import BaseGeometry

from ...core.outlines import napari_outline


def _matrix(layer: Any) -> NDArray[np.float64]:
    """The (3, 3) map from a layer's row, column, 1 to the world, in the layer's units."""
    lead = (0,) * (layer.ndim - 2)
    origin, down, across = (
        np.array(layer.data_to_world((*lead, *at))[-2:]) for at in ((0, 0), (1, 0), (0, 1))
    )
    return np.vstack([np.column_stack([down - origin, across - origin, origin]), [0, 0, 1]])


def _world_matrix(viewer: Any, layer: Any) -> NDArray[np.float64]:
    """The same in the viewer's units, which differ when layers in mm and µm are mixed."""
    units = viewer.layers.extent.units
    factor = (
        (1 * layer.units[-1]).to(units[-1]).magnitude if units and layer in viewer.layers else 1
    )
    return np.diag([factor, factor, 1]) @ _matrix(layer)


def _apply(matrix: NDArray[np.floating], rows_columns: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(np.asarray(rows_columns)[..., -2:] @ matrix[:2, :2].T + matrix[:2, 2])


def placed_over(
    layer: Any, step: float = 1, origin: tuple[float, float] = (0, 0)
) -> dict[str, Any]:
    """Options that lay a new layer over ``layer``, when its pixels are ``step`` times as wide.

    ``origin`` is the x, y of its corner, in ``layer``'s pixels from that layer's corner.
    """
    x, y = np.add(origin, (step - 1) / 2)
    matrix = _matrix(layer) @ np.array([[step, 0, y], [0, step, x], [0, 0, 1]])
    upright = not matrix[0, 1] and not matrix[1, 0]
    return {
        "scale": matrix.diagonal()[:2].round(12) if upright else np.ones(2),
        "translate": matrix[:2, 2] if upright else np.zeros(2),
        "affine": np.eye(3) if upright else matrix,
        "units": layer.units[-2:],
    }


def layer_mpp(layer: Any) -> float | None:
    """The pixel size, if the layer's units are a length."""
    unit = layer.units[-1]
    if not unit.is_compatible_with("micrometer"):
        return None
    return float(
        math.sqrt(abs(np.linalg.det(_matrix(layer)))) * (1 * unit).to("micrometer").magnitude
    )


def _half_view(viewer: Any) -> NDArray[np.float64]:
    """Half the canvas along the world's last two axes, which the user may have swapped."""
    half = np.array(viewer.canvas.size) / viewer.scene.camera.zoom / 2
    return np.asarray(half[np.argsort(viewer.dims.displayed[-2:])])


def view_shape(viewer: Any, layer: Any) -> BaseGeometry:
    """What the canvas shows, as x, y in the layer's pixels."""
    centre = np.array(viewer.scene.camera.center[-2:])[np.argsort(viewer.dims.displayed[-2:])]
    corners = centre + _half_view(viewer) * [[-1, -1], [-1, 1], [1, 1], [1, -1]]
    return shapely.Polygon(_apply(np.linalg.inv(_world_matrix(viewer, layer)), corners)[:, ::-1])


def look_at(viewer: Any, layer: Any, shape: BaseGeometry, least_side: float) -> None:
    """Centre the camera on a shape in the layer's pixels, with some of its surroundings."""
    matrix = _world_matrix(viewer, layer)
    centre = _apply(matrix, shape.centroid.coords[0][::-1])
    viewer.scene.camera.center = (0, *centre[np.argsort(viewer.dims.displayed[-2:])])
    side = least_side * np.abs(matrix[:2, :2]).sum(axis=1).max()
    viewer.scene.camera.zoom = min(viewer.canvas.size) / (1.2 * side)


def drawn_regions(viewer: Any, layer: Any, among: list[Any]) -> dict[str, BaseGeometry]:
    """Every shape with an area in the visible Shapes layers, by name, in ``layer``'s pixels."""
    to_pixels = np.linalg.inv(_world_matrix(viewer, layer))
    regions: dict[str, BaseGeometry] = {}
    for shapes in among:
        if not isinstance(shapes, Shapes) or not shapes.visible:
            continue
        matrix = to_pixels @ _world_matrix(viewer, shapes)
        names = shapes.features.get("name", [""] * len(shapes.data))
        for kind, corners, name in zip(shapes.shape_type, shapes.data, names, strict=True):
            outline = napari_outline(kind, _apply(matrix, corners)[:, ::-1])
            if outline and outline.area:
                title = name if isinstance(name, str) and name else "Region"
                regions[f"{title} {len(regions) + 1}"] = outline
    return regions
