"""Maps: an array over a slide, with its step, its origin and perhaps its classes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray
from shapely.geometry.base import BaseGeometry

from .classes import NO_CLASS, find_class
from .errors import HistonucleiError
from .geometry import USUAL_MPP, to_corner_coordinates, valid_area
from .raster import rasterise, trace
from .warnings import ResultWarning

#: Pieces and holes smaller than this, a patch of 100 µm, are specks in a region made from a map.
SPECK_UM2 = 10_000.0
#: In a smaller area, a speck is at most this share of the class.
_SPECK_SHARE = 0.02
#: In squares. Under a half, so that an outline keeps every square but not all their corners.
_SMOOTHING = 0.45


def squares_spanning(shape: BaseGeometry, step: float) -> tuple[int, int, int, int]:
    """Give the first column and row that a shape touches, and its numbers of columns and rows."""
    left, top, right, bottom = to_corner_coordinates(shape.bounds) / step
    column, row = math.floor(left + 1e-9), math.floor(top + 1e-9)
    return column, row, math.ceil(right - 1e-9) - column, math.ceil(bottom - 1e-9) - row


@dataclass(frozen=True, eq=False, kw_only=True)
class SlideMap:
    """One value for each square of a grid that starts at the slide's corner.

    Attributes
    ----------
    values : (rows, columns) array
        With ``classes``, 0 where nothing was analysed and then 1 for the first class.
    step : float
        A square's side, in level-0 pixels.
    first : (int, int)
        The column and row, on the slide's grid, of the first square.
    classes : tuple of str
    probabilities : (classes, rows, columns) uint8 array, or None
        Out of 255. Any last classes that stand for "no answer" have none.
    slide_size : (int, int)
        The slide's width and height, which may cut the last squares.
    mpp : float or None
        The slide's µm per pixel.
    model : str
        The name of the model that made it.
    warnings : tuple of ResultWarning
    """

    values: NDArray[Any]
    step: float
    first: tuple[int, int] = (0, 0)
    classes: tuple[str, ...] = ()
    probabilities: NDArray[np.uint8] | None = None
    slide_size: tuple[int, int]
    mpp: float | None = None
    model: str = ""
    warnings: tuple[ResultWarning, ...] = ()

    @property
    def labels(self) -> NDArray[np.uint8]:
        """The values of a map of classes."""
        return self.values

    @property
    def origin(self) -> tuple[float, float]:
        """The x, y of the first square's corner, in level-0 pixels from the slide's corner."""
        return self.first[0] * self.step, self.first[1] * self.step

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)

    def _window(self, shape: BaseGeometry) -> tuple[tuple[slice, slice], NDArray[np.bool_]]:
        """Give the rows and columns around ``shape``, and which squares there lie in it."""
        column, row, columns, rows = (
            (0,) * 4 if shape.is_empty else squares_spanning(shape, self.step)
        )
        low = np.subtract([row, column], self.first[::-1])
        top, left = low.clip(0, self.values.shape).tolist()
        bottom, right = np.add(low, [rows, columns]).clip(0, self.values.shape).tolist()
        first = (self.first[0] + left, self.first[1] + top)
        inside = rasterise(shape, self.step, first, (bottom - top, right - left))
        return np.s_[top:bottom, left:right], inside

    def without(self, excluded: BaseGeometry) -> Self:
        """Give a copy in which nothing was analysed within ``excluded``."""
        if excluded.is_empty:
            return self
        (rows, columns), inside = self._window(excluded)
        values = self.values.copy()
        values[rows, columns] *= ~inside
        probabilities = None
        if self.probabilities is not None:
            probabilities = self.probabilities.copy()
            probabilities[:, rows, columns] *= ~inside
        return replace(self, values=values, probabilities=probabilities)

    def _on_slide(self, axis: int) -> NDArray[np.float64]:
        """Give the share of each row (axis 0) or column (axis 1) that lies on the slide."""
        starts = self.first[1 - axis] + np.arange(self.values.shape[axis])
        return np.asarray((self.slide_size[1 - axis] / self.step - starts).clip(0, 1).round(6))

    def class_areas_mm2(self, within: BaseGeometry | None = None) -> NDArray[np.float64]:
        """Measure each class, on the whole map or ``within`` a shape."""
        labels, heights, widths = self.values, self._on_slide(0), self._on_slide(1)
        if within is not None:
            (rows, columns), inside = self._window(within)
            labels, heights, widths = labels[rows, columns] * inside, heights[rows], widths[columns]
        # Squares that the slide's right or bottom edge cuts count in part.
        whole_rows, whole_columns = np.count_nonzero(heights == 1), np.count_nonzero(widths == 1)
        whole = labels[:whole_rows, :whole_columns]
        bins = len(self.classes) + 1
        squares = np.array([np.count_nonzero(whole == label) for label in range(1, bins)], float)
        for rows, columns in (np.s_[whole_rows:, :], np.s_[:whole_rows, whole_columns:]):
            shares = np.outer(heights[rows], widths[columns])
            squares += np.bincount(labels[rows, columns].ravel(), shares.ravel(), bins)[1:]
        return squares * (self.step * (self.mpp or np.nan) / 1000) ** 2

    def areas(self, within: BaseGeometry | None = None) -> pd.DataFrame:
        """Give a row for each class: its ``label``, ``area_mm2`` and ``share`` of the analysed."""
        areas = self.class_areas_mm2(within)
        return pd.DataFrame(
            {
                "class": self.classes,
                "label": range(1, len(areas) + 1),
                "area_mm2": areas.round(8),
                "share": (areas / (areas.sum() or np.nan)).round(4),
            }
        )

    def class_shape(self, name: str, *, speck_um2: float = SPECK_UM2) -> BaseGeometry:
        """Outline a class, without the specks and pinholes that are smaller than ``speck_um2``."""
        from skimage import morphology

        label = find_class(self.classes, name)
        if label == NO_CLASS or not (mask := self.values == label + 1).any():
            raise HistonucleiError(f"The map has no {name}.")
        square_um2 = (self.step * (self.mpp or USUAL_MPP)) ** 2
        speck = int(min(speck_um2 / square_um2, _SPECK_SHARE * np.count_nonzero(mask)))
        mask = morphology.remove_small_objects(mask, max_size=speck)
        mask = morphology.remove_small_holes(mask, max_size=speck)
        if not mask.any():
            raise HistonucleiError(f"The map has only specks of {name}, too small for a region.")
        return valid_area(trace(mask, self.step, self.first).simplify(_SMOOTHING * self.step))
