"""Candidates and the area searched, held tile by tile so that a view is quick to query."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ..models.card import ModelCard
from ..models.detector import Candidates
from .regions import covers
from .tiles import Tile

#: Areas are measured on a grid of one sample for this many model pixels each way.
SAMPLE_STEP = 4

Bounds = tuple[float, float, float, float]


def sample_positions(start: int, length: int, scale: float) -> NDArray[np.float64]:
    """The level-0 positions of the area samples along one side of a tile."""
    return (np.arange(start, start + length, SAMPLE_STEP) + SAMPLE_STEP / 2) * scale - 0.5


class TileResult(NamedTuple):
    tile: Tile
    candidates: Candidates  # level-0 pixels
    #: (2, rows, columns) samples: tissue that was searched, and tissue that could not be read.
    coverage: NDArray[np.bool_]


class Summary(NamedTuple):
    nuclei: int
    tissue_mm2: float
    unread_mm2: float

    @property
    def nuclei_per_mm2(self) -> float | None:
        return self.nuclei / self.tissue_mm2 if self.tissue_mm2 else None

    def describe(self) -> str:
        if self.nuclei_per_mm2 is None:
            text = "No tissue found."
        else:
            text = (
                f"{self.nuclei:,} nuclei in {_area(self.tissue_mm2)} of tissue: "
                f"{self.nuclei_per_mm2:,.0f} per mm²."
            )
        if self.unread_mm2:
            text += f" {_area(self.unread_mm2)} could not be read and is left out."
        return text


def _area(mm2: float) -> str:
    return f"{mm2:,.1f} mm²" if mm2 >= 10 else f"{mm2:.3g} mm²"


@dataclass(frozen=True)
class _Cell:
    candidates: Candidates
    coverage: NDArray[np.uint8]  # the whole cell's samples, eight to a byte
    counts: NDArray[np.int64]  # of searched and of unread samples


class Detections:
    """One model's results on one slide. A later run replaces only the region that it covers."""

    def __init__(self, card: ModelCard, mpp: float, tile_size: int) -> None:
        self.card = card
        self.mpp = mpp
        self.scale = card.mpp / mpp
        self.tile_size = tile_size
        self.cells: dict[tuple[int, int], _Cell] = {}

    def _coverage(self, key: tuple[int, int]) -> NDArray[np.bool_]:
        side = self.tile_size // SAMPLE_STEP
        if key not in self.cells:
            return np.zeros((2, side, side), bool)
        return np.unpackbits(self.cells[key].coverage, axis=-1, count=side).view(bool)

    def _samples_in(self, key: tuple[int, int], region: BaseGeometry) -> NDArray[np.bool_]:
        x, y = (sample_positions(i * self.tile_size, self.tile_size, self.scale) for i in key)
        return covers(region, x, y[:, None])

    def _store(self, key: tuple[int, int], candidates: Candidates, coverage: NDArray[np.bool_]) -> None:
        counts = np.array([np.count_nonzero(plane) for plane in coverage])
        self.cells[key] = _Cell(candidates, np.packbits(coverage, axis=-1), counts)

    def clear(self, key: tuple[int, int], region: BaseGeometry) -> None:
        """Forget the part of one cell that lies in ``region``."""
        if key in self.cells:
            old = self.cells[key].candidates
            outside = self._coverage(key) & ~self._samples_in(key, region)
            self._store(key, old.select(~covers(region, *old.xy.T)), outside)

    def add(self, result: TileResult, region: BaseGeometry) -> None:
        tile = result.tile
        key = (tile.column, tile.row)
        self.clear(key, region)
        coverage = self._coverage(key)
        x, y = (start % self.tile_size // SAMPLE_STEP for start in (tile.x, tile.y))
        _, rows, columns = result.coverage.shape
        coverage[:, y : y + rows, x : x + columns] |= result.coverage
        kept = [self.cells[key].candidates] if key in self.cells else []
        self._store(key, Candidates.join([*kept, result.candidates]), coverage)

    def keys_in(self, bounds: Bounds | None) -> Iterator[tuple[int, int]]:
        if bounds is None:
            return iter(list(self.cells))
        left, top, right, bottom = (
            math.floor((edge + 0.5) / self.scale / self.tile_size) for edge in bounds
        )
        return (k for k in list(self.cells) if left <= k[0] <= right and top <= k[1] <= bottom)

    def select(self, threshold: float, bounds: Bounds | None = None) -> Candidates:
        """The candidates that score at least ``threshold``, within ``bounds`` if given."""
        parts = []
        for key in self.keys_in(bounds):
            candidates = self.cells[key].candidates
            wanted = candidates.score >= threshold
            if bounds is not None:
                wanted &= ((candidates.xy >= bounds[:2]) & (candidates.xy <= bounds[2:])).all(axis=1)
            parts.append(candidates.select(wanted))
        return Candidates.join(parts)

    def areas_mm2(self, region: BaseGeometry | None = None) -> tuple[float, float]:
        """The tissue that was searched, and the tissue that could not be read."""
        counts = np.zeros(2)
        for key in self.keys_in(region and region.bounds):
            if region is None:
                counts += self.cells[key].counts
            else:
                counts += (self._coverage(key) & self._samples_in(key, region)).sum(axis=(1, 2))
        searched, unread = counts * (SAMPLE_STEP * self.card.mpp / 1000) ** 2
        return float(searched), float(unread)

    def summary(self, threshold: float) -> Summary:
        cells = list(self.cells.values())
        count = sum(np.count_nonzero(cell.candidates.score >= threshold) for cell in cells)
        return Summary(int(count), *self.areas_mm2())

    def table(self, threshold: float) -> pd.DataFrame:
        return nucleus_table(self.select(threshold), self.card.classes, self.mpp)


def nucleus_table(nuclei: Candidates, classes: tuple[str, ...], mpp: float) -> pd.DataFrame:
    """One row for each nucleus, in an order that does not depend on the tiling."""
    xy, score, label = nuclei.select(np.argsort(nuclei.xy[:, 1] * 1e9 + nuclei.xy[:, 0], kind="stable"))
    table = pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "score": score.astype(float).round(4)})
    if classes:
        table["class"] = pd.Categorical.from_codes(label, pd.Index(classes))
    table[["x_um", "y_um"]] = (xy * mpp).round(2)
    return table
