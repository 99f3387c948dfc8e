"""The size and shape of outlines, defined as in scikit-image's ``regionprops``."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...core.rays import Rays, outline_vertices
from .columns import ORIENTATION, SHAPE


def measure_shapes(rays: Rays) -> dict[str, NDArray[np.float64]]:
    """Measure polygons exactly, by Green's theorem.

    Length, width, eccentricity and orientation are those of the ellipse with the same moments.
    """
    x, y = outline_vertices(np.zeros((1, 2)), rays, mpp=1)
    next_x, next_y = np.roll(x, -1, axis=1), np.roll(y, -1, axis=1)
    # Each edge makes a triangle with the nucleus's point.
    triangles = (x * next_y - next_x * y) / 2
    area = triangles.sum(axis=1)

    def mean(per_triangle: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray((triangles * per_triangle).sum(axis=1) / area)

    sum_x, sum_y = x + next_x, y + next_y
    centre_x, centre_y = mean(sum_x) / 3, mean(sum_y) / 3
    variance_x = mean(sum_x * sum_x - x * next_x) / 6 - centre_x**2
    variance_y = mean(sum_y * sum_y - y * next_y) / 6 - centre_y**2
    covariance = mean(sum_x * sum_y + x * y + next_x * next_y) / 12 - centre_x * centre_y

    middle = (variance_x + variance_y) / 2
    difference = np.hypot((variance_x - variance_y) / 2, covariance)
    length, width = 4 * np.sqrt(middle + difference), 4 * np.sqrt(middle - difference)
    perimeter = np.sqrt((next_x - x) ** 2 + (next_y - y) ** 2).sum(axis=1)
    circularity = 4 * np.pi * area / perimeter**2
    eccentricity = np.sqrt(1 - (width / length) ** 2)
    # Anticlockwise from the horizontal as the slide is shown, where y runs downwards.
    orientation = np.degrees(np.arctan2(-2 * covariance, variance_x - variance_y)) / 2
    values = (area, length, width, circularity, eccentricity, orientation)
    return dict(zip((*SHAPE, ORIENTATION), values, strict=True))
