"""Between napari's world and a layer's own pixels, however the layer is scaled, moved or turned."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import shapely
from napari.components import ViewerModel
from napari.layers import Layer
from numpy.typing import ArrayLike, NDArray
from shapely.geometry.base import BaseGeometry

from ...core.geometry import from_grid


def _matrix(layer: Layer) -> NDArray[np.float64]:
    """The (3, 3) map from a layer's row, column, 1 to the world, in the layer's units."""
    lead = (0,) * (layer.ndim - 2)
    origin, down, across = (
        np.array(layer.data_to_world((*lead, *at))[-2:]) for at in ((0, 0), (1, 0), (0, 1))
    )
    return np.vstack([np.column_stack([down - origin, across - origin, origin]), [0, 0, 1]])


def _world_matrix(viewer: ViewerModel, layer: Layer) -> NDArray[np.float64]:
    """The same in the viewer's units, which differ when layers in mm and µm are mixed."""
    units = viewer.layers.extent.units
    is_convertible = units and layer.units[-1].is_compatible_with(units[-1])
    factor = (1 * layer.units[-1]).to(units[-1]).magnitude if is_convertible else 1
    return np.diag([factor, factor, 1]) @ _matrix(layer)


def _apply(matrix: NDArray[np.floating], rows_columns: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(np.asarray(rows_columns)[..., -2:] @ matrix[:2, :2].T + matrix[:2, 2])


def placed_over(
    layer: Layer, step: float = 1, origin: tuple[float, float] = (0, 0)
) -> dict[str, Any]:
    """Options that lay a new layer over ``layer``, when its pixels are ``step`` times as wide.

    ``origin`` is the x, y of its corner, in ``layer``'s pixels from that layer's corner.
    """
    x, y = np.add(origin, from_grid(0, step))
    matrix = _matrix(layer) @ np.array([[step, 0, y], [0, step, x], [0, 0, 1]])
    upright = not matrix[0, 1] and not matrix[1, 0]
    return {
        "scale": matrix.diagonal()[:2].round(12) if upright else np.ones(2),
        "translate": matrix[:2, 2] if upright else np.zeros(2),
        "affine": np.eye(3) if upright else matrix,
        "units": layer.units[-2:],
    }


def layer_mpp(layer: Layer) -> float | None:
    """The pixel size, if the layer's units are a length."""
    unit = layer.units[-1]
    if not unit.is_compatible_with("micrometer"):
        return None
    return float(
        math.sqrt(abs(np.linalg.det(_matrix(layer)))) * (1 * unit).to("micrometer").magnitude
    )


def _half_view(viewer: ViewerModel) -> NDArray[np.float64]:
    """Half the canvas along the world's last two axes, which the user may have swapped."""
    half = np.array(viewer.canvas.size) / viewer.scene.camera.zoom / 2
    return np.asarray(half[np.argsort(viewer.dims.displayed[-2:])])


def view_shape(viewer: ViewerModel, layer: Layer) -> BaseGeometry:
    """What the canvas shows, as x, y in the layer's pixels."""
    centre = np.array(viewer.scene.camera.center[-2:])[np.argsort(viewer.dims.displayed[-2:])]
    corners = centre + _half_view(viewer) * [[-1, -1], [-1, 1], [1, 1], [1, -1]]
    return shapely.Polygon(_apply(np.linalg.inv(_world_matrix(viewer, layer)), corners)[:, ::-1])


def centre_on(viewer: ViewerModel, layer: Layer, xy: ArrayLike) -> None:
    """Move the camera to a position in the layer's pixels."""
    centre = _apply(_world_matrix(viewer, layer), np.asarray(xy)[::-1])
    viewer.scene.camera.center = (0, *centre[np.argsort(viewer.dims.displayed[-2:])])


def zoom_to_side(viewer: ViewerModel, layer: Layer, side: float) -> None:
    """Zoom so that a square of the layer's pixels fits the canvas, with some surroundings."""
    in_world = side * np.abs(_world_matrix(viewer, layer)[:2, :2]).sum(axis=1).max()
    viewer.scene.camera.zoom = min(viewer.canvas.size) / (1.2 * in_world)


def to_pixels_of(
    viewer: ViewerModel, image: Layer, layer: Layer, rows_columns: ArrayLike
) -> NDArray[np.float64]:
    """Convert (N, 2) rows and columns in another layer to x, y in the pixels of ``image``."""
    matrix = np.linalg.inv(_world_matrix(viewer, image)) @ _world_matrix(viewer, layer)
    return _apply(matrix, rows_columns)[:, ::-1]


def world_to_pixels(viewer: ViewerModel, image: Layer, position: ArrayLike) -> list[float]:
    """Convert a position in the world, such as a click's, to x, y in the pixels of ``image``."""
    return list(_apply(np.linalg.inv(_world_matrix(viewer, image)), position)[::-1])
