"""Drawn outlines as valid geometry."""

from __future__ import annotations

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely.geometry.base import BaseGeometry

from .geometry import valid_area

_ELLIPSE_VERTICES = 128
_SPLINE_STEPS = 24


def polygon(vertices: ArrayLike) -> BaseGeometry:
    """Close a hand-drawn outline, which may cross itself. One with no area becomes a point."""
    corners = np.reshape(np.asarray(vertices, float), (-1, 2))
    if not np.isfinite(corners).all():
        raise ValueError("a coordinate is not a number")
    if len(corners) < 3:
        return shapely.MultiPoint(corners).centroid
    shape: BaseGeometry = shapely.Polygon(corners)
    if shape.is_valid:
        return shape
    shape = valid_area(shape)
    return shape if shape.area else shapely.MultiPoint(corners).centroid


def ellipse(centre: NDArray[np.float64], half_axes: NDArray[np.float64]) -> BaseGeometry:
    """Outline an ellipse. ``half_axes`` holds one vector in each row."""
    turn = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)
    return polygon(centre + np.column_stack([np.cos(turn), np.sin(turn)]) @ half_axes)


def shape_in_box(corners: NDArray[np.float64], *, is_ellipse: bool) -> BaseGeometry:
    """Outline the upright rectangle, or the ellipse in it, that has these opposite corners."""
    (left, top), (right, bottom) = low, high = corners.min(axis=0), corners.max(axis=0)
    if is_ellipse:
        return ellipse((low + high) / 2, np.diag((high - low) / 2))
    return polygon([(left, top), (right, top), (right, bottom), (left, bottom)])


def closed_spline(vertices: NDArray[np.float64]) -> BaseGeometry:
    """Outline the closed centripetal Catmull-Rom spline through some vertices."""
    starts = vertices[(vertices != np.roll(vertices, 1, axis=0)).any(axis=1)]
    if len(starts) < 3:
        return polygon(vertices)
    ends = np.roll(starts, -1, axis=0)
    # "Centripetal": the time spent on a segment is the square root of its length.
    duration = np.sqrt(np.linalg.norm(ends - starts, axis=1, keepdims=True))
    velocity = (ends - starts) / duration
    last_duration, last_velocity = np.roll(duration, 1, axis=0), np.roll(velocity, 1, axis=0)
    tangent = (last_velocity * duration + velocity * last_duration) / (duration + last_duration)
    first_handle = starts + tangent * duration / 3
    second_handle = ends - np.roll(tangent, -1, axis=0) * duration / 3

    t = np.linspace(0, 1, _SPLINE_STEPS, endpoint=False)[:, None]
    bezier_weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return polygon(bezier_weights @ np.stack([starts, first_handle, second_handle, ends], axis=1))


def napari_outline(kind: str, corners: NDArray[np.float64]) -> BaseGeometry | None:
    """Give the area of one of napari's shapes, which holds an ellipse as the corners of its box."""
    if kind == "ellipse":
        return ellipse(corners.mean(axis=0), (corners[[1, 3]] - corners[0]) / 2)
    return None if kind in ("line", "path") else polygon(corners)
