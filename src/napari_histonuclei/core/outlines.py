"""Drawn outlines as valid geometry."""

from __future__ import annotations

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely.geometry.base import BaseGeometry


def valid_area(shape: BaseGeometry) -> BaseGeometry:
    """Repair a shape, and keep only the parts of it that have an area."""
    valid = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    if valid.geom_type in ("Polygon", "MultiPolygon"):
        return valid
    areas = [part for part in shapely.get_parts(valid) if part.area]
    return shapely.union_all(areas) if areas else shapely.Polygon()


def polygon(vertices: ArrayLike) -> BaseGeometry:
    """A hand-drawn outline may cross itself, or be no more than a dot."""
    corners = np.reshape(np.asarray(vertices, float), (-1, 2))
    if not np.isfinite(corners).all():
        raise ValueError("a coordinate is not a number")
    if len(corners) < 3:
        return shapely.MultiPoint(corners).centroid
    shape = shapely.make_valid(shapely.Polygon(corners), method="structure", keep_collapsed=False)
    return shape if shape.area else shapely.MultiPoint(corners).centroid


def ellipse(centre: NDArray[np.float64], half_axes: NDArray[np.float64]) -> BaseGeometry:
    """``half_axes`` holds one vector in each row."""
    turn = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    return polygon(centre + np.column_stack([np.cos(turn), np.sin(turn)]) @ half_axes)


def napari_outline(kind: str, corners: NDArray[np.float64]) -> BaseGeometry | None:
    """The area of one of napari's shapes, which holds an ellipse as the corners of its box."""
    if kind == "ellipse":
        return ellipse(corners.mean(axis=0), (corners[[1, 3]] - corners[0]) / 2)
    return None if kind in ("line", "path") else polygon(corners)
