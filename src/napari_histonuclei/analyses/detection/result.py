"""Candidates and the area searched, held tile by tile so that a view is quick to query."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import safetensors.numpy
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ...core.geometry import covers
from ...core.grid import Bounds, group_by_square
from ...inference.tiles import Tile
from ...models.card import ModelCard
from ...models.detection.detector import Candidates
from ...slides.tissue import TissueMask

#: Areas are measured on a grid of one sample for this many model pixels each way.
SAMPLE_STEP = 4


def sample_positions(start: int, length: int, scale: float) -> NDArray[np.float64]:
    """The level-0 positions of the area samples along one side of a tile."""
    return (np.arange(start, start + length, SAMPLE_STEP) + SAMPLE_STEP / 2) * scale - 0.5


def wanted_samples(
    tile: Tile, scale: float, tissue: TissueMask, region: BaseGeometry
) -> NDArray[np.bool_]:
    """Which of a tile's area samples are tissue within the region."""
    x, y = sample_positions(tile.x, tile.width, scale), sample_positions(tile.y, tile.height, scale)
    return tissue.on_grid(x, y) & covers(region, x, y[:, None])


class TileResult(NamedTuple):
    tile: Tile
    candidates: Candidates  # level-0 pixels
    #: (2, rows, columns) samples: tissue that was searched, and tissue that could not be read.
    coverage: NDArray[np.bool_]


def pack(result: TileResult) -> bytes:
    arrays = {name: np.ascontiguousarray(a) for name, a in result.candidates._asdict().items()}
    arrays |= {"tile": np.array(result.tile), "coverage": np.packbits(result.coverage, axis=-1)}
    return bytes(safetensors.numpy.save(arrays))


def unpack(blob: bytes) -> TileResult:
    arrays = safetensors.numpy.load(blob)
    tile = Tile(*arrays["tile"].tolist())
    coverage = np.unpackbits(arrays["coverage"], axis=-1, count=tile.width // SAMPLE_STEP).view(
        bool
    )
    return TileResult(tile, Candidates(*(arrays[name] for name in Candidates._fields)), coverage)


class Summary(NamedTuple):
    nuclei: int
    tissue_mm2: float
    unread_mm2: float
    #: Nuclei outside the tissue that was searched, which the density leaves out.
    beyond: int = 0

    @property
    def nuclei_per_mm2(self) -> float | None:
        return (self.nuclei - self.beyond) / self.tissue_mm2 if self.tissue_mm2 else None

    def describe(self) -> str:
        if self.nuclei_per_mm2 is None:
            text = f"{_nuclei(self.nuclei)}." if self.nuclei else "No tissue found."
        else:
            text = (
                f"{_nuclei(self.nuclei - self.beyond)} in {describe_area(self.tissue_mm2)} of "
                f"tissue: {self.nuclei_per_mm2:,.0f} per mm²."
            )
            if self.beyond:
                text += f" {self.beyond:,} more outside the area searched."
        if self.unread_mm2:
            text += f" {describe_area(self.unread_mm2)} could not be read and is left out."
        return text


def _nuclei(count: int) -> str:
    return "1 nucleus" if count == 1 else f"{count:,} nuclei"


def describe_area(mm2: float) -> str:
    if mm2 < 0.01:
        return f"{mm2 * 1e6:,.0f} µm²"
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

    def _store(
        self, key: tuple[int, int], candidates: Candidates, coverage: NDArray[np.bool_]
    ) -> None:
        counts = np.array([np.count_nonzero(plane) for plane in coverage])
        self.cells[key] = _Cell(candidates, np.packbits(coverage, axis=-1), counts)

    def clear(self, key: tuple[int, int], region: BaseGeometry) -> None:
        """Forget the part of one cell that lies in ``region``."""
        if key in self.cells:
            old = self.cells[key].candidates
            outside = self._coverage(key) & ~self._samples_in(key, region)
            self._store(key, old.select(~covers(region, *old.xy.T)), outside)

    def add(self, result: TileResult, region: BaseGeometry) -> tuple[int, int]:
        """Replace ``region`` within one cell, and return the cell's key."""
        key = (result.tile.column, result.tile.row)
        self.clear(key, region)
        self.put(result)
        return key

    def put(self, result: TileResult) -> None:
        tile = result.tile
        key = (tile.column, tile.row)
        coverage = self._coverage(key)
        x, y = (start % self.tile_size // SAMPLE_STEP for start in (tile.x, tile.y))
        _, rows, columns = result.coverage.shape
        coverage[:, y : y + rows, x : x + columns] |= result.coverage
        kept = [self.cells[key].candidates] if key in self.cells else []
        self._store(key, Candidates.join([*kept, result.candidates]), coverage)

    def put_unsearched(self, found: Candidates) -> None:
        """Add candidates from anywhere on the slide, without adding to the area searched."""
        nowhere = np.zeros((2, 0, 0), bool)
        for key, group in group_by_square(
            found.xy[:, 0], found.xy[:, 1], self.tile_size * self.scale
        ):
            self.put(TileResult(Tile(*key, 0, 0, 0, 0), found.select(group), nowhere))

    def whole_cell(self, key: tuple[int, int]) -> TileResult:
        size = self.tile_size
        tile = Tile(*key, key[0] * size, key[1] * size, size, size)
        return TileResult(tile, self.cells[key].candidates, self._coverage(key))

    def keys_in(self, bounds: Bounds | None) -> list[tuple[int, int]]:
        if bounds is None:
            return list(self.cells)
        left, top, right, bottom = (
            math.floor((edge + 0.5) / self.scale / self.tile_size + nudge)
            for edge, nudge in zip(bounds, (1e-9, 1e-9, -1e-9, -1e-9), strict=True)
        )
        keys = itertools.product(range(left, right + 1), range(top, bottom + 1))
        return [key for key in keys if key in self.cells]

    def searched(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which (N, 2) level-0 positions lie in the tissue that was searched."""
        samples = ((xy + 0.5) / self.scale // SAMPLE_STEP).astype(int)
        keys, (x, y) = (part.T for part in np.divmod(samples, self.tile_size // SAMPLE_STEP))
        found = np.zeros(len(xy), bool)
        for key, group in group_by_square(keys[0], keys[1], 1):
            if key in self.cells:
                bits = self.cells[key].coverage[0, y[group], x[group] // 8]
                found[group] = bits >> (7 - x[group] % 8) & 1
        return found

    def select(self, threshold: float, bounds: Bounds | None = None) -> Candidates:
        """The candidates that score at least ``threshold``, within ``bounds`` if given."""
        parts = []
        for key in self.keys_in(bounds):
            candidates = self.cells[key].candidates
            wanted = candidates.score >= threshold
            if bounds is not None:
                wanted &= ((candidates.xy >= bounds[:2]) & (candidates.xy < bounds[2:])).all(axis=1)
            parts.append(candidates.select(wanted))
        return Candidates.join(parts)

    def areas_mm2(self, region: BaseGeometry | None = None) -> tuple[float, float]:
        """The tissue that was searched, and the tissue that could not be read."""
        counts = np.zeros(2)
        for key in self.keys_in(None if region is None else region.bounds):
            if region is None:
                counts += self.cells[key].counts
            else:
                counts += (self._coverage(key) & self._samples_in(key, region)).sum(axis=(1, 2))
        searched, unread = counts * (SAMPLE_STEP * self.card.mpp / 1000) ** 2
        return float(searched), float(unread)

    def unread_places(self) -> NDArray[np.float64]:
        """(N, 2) level-0 positions all over the tissue that could not be read."""
        places: list[NDArray[Any]] = [np.empty((0, 2))]
        for key, cell in self.cells.items():
            if cell.counts[1]:
                samples = np.argwhere(self._coverage(key)[1, ::2, ::2])[:, ::-1] * 2 * SAMPLE_STEP
                places.append((samples + np.multiply(key, self.tile_size)) * self.scale)
        return np.concatenate(places)

    def summary(self, threshold: float) -> Summary:
        cells = list(self.cells.values())
        count = sum(np.count_nonzero(cell.candidates.score >= threshold) for cell in cells)
        return Summary(int(count), *self.areas_mm2())

    def table(self, threshold: float) -> pd.DataFrame:
        return nucleus_table(self.select(threshold), self.card.classes, self.mpp)


def nucleus_table(
    nuclei: Candidates, classes: tuple[str, ...], mpp: float, **more: Any
) -> pd.DataFrame:
    """One row for each nucleus, in an order that does not depend on the tiling."""
    xy, score, label = nuclei
    table = pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "score": score.astype(float).round(4)})
    if classes:
        table["class"] = pd.Categorical.from_codes(label, pd.Index(classes))
    table[["x_um", "y_um"]] = (xy * mpp).round(2)
    order = np.argsort(xy[:, 1] * 1e9 + xy[:, 0])
    return table.assign(**more).take(order).reset_index(drop=True)
