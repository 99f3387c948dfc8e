"""The optical density of each stain, in nuclei and in the ring of cytoplasm around them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...core.rays import Runs
from ...stains.density import optical_density
from ...stains.vectors import Stains
from .columns import stain_prefixes

#: How far a ring reaches beyond its nucleus.
RING_UM = 2.0


class PixelGroups:
    """Some pixels of a window for each of ``count`` nuclei, without any that are ``left_out``."""

    def __init__(self, runs: Runs, count: int, left_out: NDArray[np.bool_] | None = None) -> None:
        self.pixels = runs.pixels()
        ends = np.bincount(runs.owners, runs.lengths, count).cumsum().astype(np.intp)
        if left_out is not None:
            kept = np.flatnonzero(~left_out.take(self.pixels))
            self.pixels, ends = self.pixels.take(kept), np.searchsorted(kept, ends)
        self._sizes = np.diff(ends, prepend=0)
        self._starts = ends - self._sizes

    def mean(self, values: NDArray[np.generic]) -> NDArray[np.float64]:
        """Average one value for each pixel, by nucleus. A nucleus with no pixel gets NaN."""
        means, filled = np.full(len(self._sizes), np.nan), self._sizes > 0
        sums = np.add.reduceat(values.astype(np.float64), self._starts[filled])
        means[filled] = sums / self._sizes[filled]
        return means

    def stains(self, rgb: NDArray[np.uint8], stains: Stains) -> list[NDArray[np.float32]]:
        """Give each stain's optical density in each pixel."""
        if not len(self.pixels):
            return [np.empty(0, np.float32)] * 2
        colours = rgb.reshape(-1, 3).take(self.pixels, axis=0)
        red, green, blue = optical_density(colours[None], stains.white)[0].T.copy()
        # A matrix product could round a pixel differently from one batch to the next.
        unmixing = np.linalg.inv(stains.matrix).T[:2].astype(np.float32)
        return [red * r + green * g + blue * b for r, g, b in unmixing]


def measure_stains(
    rgb: NDArray[np.uint8], stains: Stains, nuclei: PixelGroups, rings: PixelGroups
) -> dict[str, NDArray[np.float64]]:
    columns = {}
    densities = nuclei.stains(rgb, stains), rings.stains(rgb, stains)
    for stain, inside, around in zip(stain_prefixes(stains), *densities, strict=True):
        mean = columns[f"{stain}_mean"] = nuclei.mean(inside)
        columns[f"{stain}_sd"] = np.sqrt(np.maximum(nuclei.mean(inside**2) - mean**2, 0))
        columns[f"{stain}_ring_mean"] = rings.mean(around)
    return columns
