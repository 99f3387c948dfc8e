"""One model's candidates and the area searched, held tile by tile so that a view is quick."""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ...core.geometry import covers, from_grid, grid_index, join_areas
from ...core.grid import Bounds, Key, grid_bounds, grid_keys, group_by_square, grown
from ...core.nuclei import Nuclei
from ...core.raster import BitMask, rasterise, trace
from ...inference.tiles import Tile
from ...models.card import ModelCard
from ...slides.tissue import TissueMask
from ..summaries.searched import blank_samples

#: Areas are measured on a grid of one sample for this many model pixels each way.
SAMPLE_STEP = 4
_SEARCHED, _UNREAD = 0, 1


def wanted_samples(
    tile: Tile, scale: float, tissue: TissueMask, area: BaseGeometry
) -> NDArray[np.bool_]:
    """Tell which of a tile's samples are tissue within ``area``."""
    step = SAMPLE_STEP * scale
    column, row, columns, rows = (value // SAMPLE_STEP for value in tile[2:])
    x = from_grid(np.arange(column, column + columns), step)
    y = from_grid(np.arange(row, row + rows), step)
    return tissue.on_grid(x, y) & rasterise(area, step, (column, row), (rows, columns))


class DetectedTile(NamedTuple):
    tile: Tile
    candidates: Nuclei
    #: (2, rows, columns) samples: tissue that was searched, and tissue that could not be read.
    coverage: NDArray[np.bool_]

    @property
    def is_partly_unread(self) -> bool:
        return bool(self.coverage[_UNREAD].any())

    def pack(self) -> bytes:
        arrays = {name: np.ascontiguousarray(a) for name, a in self.candidates.columns.items()}
        arrays |= {"tile": np.array(self.tile), "coverage": np.packbits(self.coverage, axis=-1)}
        return bytes(safetensors.numpy.save(arrays))

    @staticmethod
    def unpack(blob: bytes) -> DetectedTile:
        arrays = safetensors.numpy.load(blob)
        tile = Tile(*arrays.pop("tile").tolist())
        coverage = np.unpackbits(arrays.pop("coverage"), axis=-1, count=tile.width // SAMPLE_STEP)
        return DetectedTile(tile, Nuclei(arrays), coverage.view(bool))


class _Block(NamedTuple):
    """What is known of one whole square of the tile grid."""

    candidates: Nuclei
    packed_coverage: NDArray[np.uint8]
    #: The numbers of searched and of unread samples.
    counts: NDArray[np.int64]


class Detections:
    """Candidates of every score. Blocks are replaced and never changed, so a copy is cheap."""

    def __init__(self, card: ModelCard, mpp: float, tile_size: int) -> None:
        self.card = card
        self.mpp = mpp
        #: Level-0 pixels for each of the model's.
        self.scale = card.mpp / mpp
        self.tile_size = tile_size
        self.blocks: dict[Key, _Block] = {}

    def copy(self) -> Detections:
        other = copy.copy(self)
        other.blocks = dict(self.blocks)
        return other

    @property
    def sample_step(self) -> float:
        """The distance between samples, in level-0 pixels."""
        return SAMPLE_STEP * self.scale

    @property
    def _samples_across(self) -> int:
        return self.tile_size // SAMPLE_STEP

    def bounds(self, key: Key) -> Bounds:
        return grid_bounds(key, self.tile_size * self.scale)

    def _first_sample(self, key: Key) -> tuple[int, int]:
        return key[0] * self._samples_across, key[1] * self._samples_across

    def _coverage(self, key: Key) -> NDArray[np.bool_]:
        side = self._samples_across
        if key not in self.blocks:
            return np.zeros((2, side, side), bool)
        return np.unpackbits(self.blocks[key].packed_coverage, axis=-1, count=side).view(bool)

    def _samples_in(self, key: Key, shape: BaseGeometry) -> NDArray[np.bool_]:
        size = (self._samples_across, self._samples_across)
        return rasterise(shape, self.sample_step, self._first_sample(key), size)

    def _store(self, key: Key, candidates: Nuclei, coverage: NDArray[np.bool_]) -> None:
        counts = np.array([np.count_nonzero(plane) for plane in coverage])
        self.blocks[key] = _Block(candidates, np.packbits(coverage, axis=-1), counts)

    def clear(self, key: Key, area: BaseGeometry) -> None:
        """Forget the part of one block that lies in ``area``."""
        if key in self.blocks:
            old = self.blocks[key].candidates
            outside = self._coverage(key) & ~self._samples_in(key, area)
            self._store(key, old[~covers(area, old["x"], old["y"])], outside)

    def add(self, part: DetectedTile) -> Key:
        """Add a tile to what its block holds, and return the block's key."""
        tile = part.tile
        key = (tile.column, tile.row)
        coverage = self._coverage(key)
        x, y = (start % self.tile_size // SAMPLE_STEP for start in (tile.x, tile.y))
        _, rows, columns = part.coverage.shape
        coverage[:, y : y + rows, x : x + columns] |= part.coverage
        earlier = [self.blocks[key].candidates] if key in self.blocks else []
        self._store(key, Nuclei.join([*earlier, part.candidates]), coverage)
        return key

    def add_unsearched(self, found: Nuclei) -> None:
        """Add candidates from anywhere on the slide, without adding to the area searched."""
        nowhere = np.zeros((2, 0, 0), bool)
        for key, group in group_by_square(found["x"], found["y"], self.tile_size * self.scale):
            self.add(DetectedTile(Tile(*key, 0, 0, 0, 0), found[group], nowhere))

    def as_tile(self, key: Key) -> DetectedTile:
        size = self.tile_size
        tile = Tile(*key, key[0] * size, key[1] * size, size, size)
        return DetectedTile(tile, self.blocks[key].candidates, self._coverage(key))

    def keys_in(self, bounds: Bounds | None) -> list[Key]:
        if bounds is None:
            return list(self.blocks)
        keys = grid_keys(grown(bounds, -1e-6), self.tile_size * self.scale)
        return [key for key in keys if key in self.blocks]

    def select(self, threshold: float, bounds: Bounds | None = None) -> Nuclei:
        """Give the candidates that score at least ``threshold``, within ``bounds`` if given."""
        parts = []
        for key in self.keys_in(bounds):
            candidates = self.blocks[key].candidates
            wanted = candidates.score >= threshold
            if bounds is not None:
                wanted &= ((candidates.xy >= bounds[:2]) & (candidates.xy < bounds[2:])).all(axis=1)
            parts.append(candidates if wanted.all() else candidates[wanted])
        return Nuclei.join(parts)

    def coverage_without(self, key: Key, excluded: BaseGeometry) -> NDArray[np.bool_]:
        """Give a block's searched samples and its unread ones, leaving out ``excluded``."""
        coverage = self._coverage(key)
        if shapely.box(*self.bounds(key)).intersects(excluded):
            coverage &= ~self._samples_in(key, excluded)
        return coverage

    @property
    def sample_mm2(self) -> float:
        return (SAMPLE_STEP * self.card.mpp / 1000) ** 2

    def areas_mm2(self) -> tuple[float, float]:
        """Measure the tissue that was searched, and the tissue that could not be read."""
        counts = sum((block.counts for block in self.blocks.values()), np.zeros(2))
        searched, unread = counts * self.sample_mm2
        return float(searched), float(unread)

    def searched_samples(self, slide_size: tuple[int, int]) -> BitMask:
        """Join the samples that were searched into one mask of the slide."""
        samples = blank_samples(slide_size, self.sample_step)
        for key in self.blocks:
            samples.paste(self._coverage(key)[_SEARCHED], *self._first_sample(key))
        return samples

    def on_searched_sample(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Tell which (N, 2) level-0 positions lie on a sample that was searched."""
        x, y = (grid_index(xy, self.sample_step) % self._samples_across).T
        found = np.zeros(len(xy), bool)
        for key, group in group_by_square(xy[:, 0], xy[:, 1], self.tile_size * self.scale):
            if key in self.blocks:
                eights = self.blocks[key].packed_coverage[_SEARCHED, y[group], x[group] // 8]
                found[group] = eights >> (7 - x[group] % 8) & 1
        return found

    def unread_shape(self) -> BaseGeometry:
        """Outline the tissue that could not be read."""
        pieces = [
            trace(self._coverage(key)[_UNREAD], self.sample_step, self._first_sample(key))
            for key, block in self.blocks.items()
            if block.counts[_UNREAD]
        ]
        return join_areas(pieces)
