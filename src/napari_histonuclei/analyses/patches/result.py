"""A slide's patches as a grid of classes and probabilities."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray
from shapely.geometry.base import BaseGeometry

from ...core.errors import HistonucleiError
from ...inference.tiles import Tile
from ...models.card import ModelCard
from ..detection.result import describe_area

MAX_MAP_BYTES = 1_000_000_000


class PatchTile(NamedTuple):
    tile: Tile  # in cells
    #: (1 + classes, rows, columns): the labels, then each class's probability out of 255.
    planes: NDArray[np.uint8]
    #: In cells, which the slide's edge may cut: the area that was unread, then each class's.
    areas: NDArray[np.float64]
    #: (N, 2) columns and rows, within the tile, of the cells that could not be read.
    unread: NDArray[np.intp]


def cells_spanning(region: BaseGeometry, stride: float) -> tuple[int, int, int, int]:
    """The first column and row, and the numbers of columns and rows."""
    left, top, right, bottom = ((edge + 0.5) / stride for edge in region.bounds)
    column, row = int(left + 1e-9), int(top + 1e-9)
    return column, row, math.ceil(right - 1e-9) - column, math.ceil(bottom - 1e-9) - row


class PatchMap:
    """One cell for each patch, on a grid that starts at the slide's corner.

    Attributes
    ----------
    labels
        (rows, columns): 0 where nothing was analysed, then 1 for the first of ``classes``.
    probabilities
        (classes, rows, columns), out of 255.
    stride, origin
        A cell's side, and the x, y of the first cell's corner, in level-0 pixels from the
        slide's corner.
    """

    def __init__(self, card: ModelCard, mpp: float, stride: float, region: BaseGeometry) -> None:
        self.card, self.classes = card, card.classes
        self.mpp, self.stride = mpp, stride
        self.column, self.row, columns, rows = cells_spanning(region, stride)
        if (1 + len(self.classes)) * rows * columns > MAX_MAP_BYTES:
            raise HistonucleiError(
                f"A map of {columns:,} × {rows:,} patches is over the limit of "
                f"{MAX_MAP_BYTES // 10**9} GB. Choose a larger stride or a smaller region."
            )
        self._planes = np.zeros((1 + len(self.classes), rows, columns), np.uint8)
        self.labels, self.probabilities = self._planes[0], self._planes[1:]
        self.origin = (self.column * stride, self.row * stride)
        #: (N, 2) level-0 positions of the cells that could not be read, tile by tile.
        self.unread_places: list[NDArray[np.float64]] = []
        self._areas = np.zeros(1 + len(self.classes))

    def add(self, result: PatchTile) -> None:
        x, y = result.tile.x - self.column, result.tile.y - self.row
        part = result.planes[:, max(0, -y) :, max(0, -x) :]
        window = self._planes[:, max(0, y) :, max(0, x) :][:, : part.shape[1], : part.shape[2]]
        window[:] = part[:, : window.shape[1], : window.shape[2]]
        self._areas += result.areas
        if result.areas[0]:
            corner = np.array([result.tile.x, result.tile.y])
            self.unread_places.append((result.unread + corner + 0.5) * self.stride)

    @property
    def _mm2(self) -> NDArray[np.float64]:
        return self._areas * (self.stride * self.mpp / 1000) ** 2

    @property
    def tissue_mm2(self) -> float:
        return float(self._mm2[1:].sum())

    @property
    def unread_mm2(self) -> float:
        return float(self._mm2[0])

    def areas(self) -> pd.DataFrame:
        """A row for each class: its ``label``, ``area_mm2`` and ``share`` of what was analysed."""
        areas = self._mm2[1:]
        return pd.DataFrame(
            {
                "class": self.classes,
                "label": range(1, len(areas) + 1),
                "area_mm2": areas.round(8),
                "share": (areas / (self.tissue_mm2 or np.nan)).round(4),
            }
        )

    def describe(self, *, shares: bool = True) -> str:
        if not self.tissue_mm2:
            text = "No tissue found."
        else:
            each = zip(self.classes, self._mm2[1:] / self.tissue_mm2, strict=True)
            listed = ": " + ", ".join(f"{name} {share:.1%}" for name, share in each)
            text = f"{describe_area(self.tissue_mm2)} of tissue{listed if shares else ''}."
        if self.unread_mm2:
            text += f" {describe_area(self.unread_mm2)} could not be read and is left out."
        return text

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.labels, dtype, copy=copy)
