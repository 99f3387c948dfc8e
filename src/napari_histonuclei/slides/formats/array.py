"""NumPy, Dask and Zarr arrays, alone or as a pyramid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import HistonucleiError
from ...core.geometry import grid_index
from .. import colour
from ..source import UNSCANNED, Level, Pixels, Source, measure_downsample
from .channels import IN_ORDER, channel_problem


def _guess_axes(shape: Sequence[int]) -> str:
    """Name the axes of a bare array: colour is last or comes just before the rows."""
    if len(shape) == 2:
        return "yx"
    tail = "yxc" if shape[-1] in (3, 4) or shape[-1] < shape[-3:][0] else "cyx"
    if len(shape) < 2 or any(size > 1 for size in shape[:-3]):
        raise HistonucleiError(f"An array of shape {tuple(shape)} is not a single colour image.")
    return "t" * (len(shape) - 3) + tail


def _chunk_side(array: Any, axis: int) -> int:
    """A multiple of the array's own chunks, so that none is decoded twice."""
    own = (getattr(array, "chunksize", None) or getattr(array, "chunks", None) or [512] * 9)[axis]
    return int(min(own * max(1, 512 // own), 4096))


class ArraySource(Source):
    """Arrays from fine to coarse. Of a focus stack, ``plane`` is read, by default the middle."""

    def __init__(
        self,
        pyramid: Sequence[Any],
        axes: str | None = None,
        name: str = "array",
        order: tuple[int, ...] = IN_ORDER,
        plane: int | None = None,
    ) -> None:
        self._pyramid = list(pyramid)
        shape = self._pyramid[0].shape
        self._axes = axes = axes or _guess_axes(shape)
        self._order, self._plane = order, plane
        if 0 in shape:
            raise HistonucleiError("The image is empty.")
        x, y = axes.index("x"), axes.index("y")
        levels = []
        for array in self._pyramid:
            size = (array.shape[x], array.shape[y])
            downsample = measure_downsample((shape[x], shape[y]), size)
            levels.append(Level(*size, _chunk_side(array, x), _chunk_side(array, y), downsample))
        super().__init__(name, levels)
        channels = shape[axes.index("c")] if "c" in axes else 1
        self.unsuitable = channel_problem(channels)
        is_8_bit = self._pyramid[0].dtype == np.uint8
        self._top = 255.0 if is_8_bit else colour.full_scale(self._spread())
        self._use_alpha = channels != 4 or colour.alpha_is_used(self._spread())

    def _spread(self) -> Iterator[NDArray[Any]]:
        """The samples of some chunks from all over the coarsest level."""
        last = self.levels[-1]
        across = (last.width - 1) // last.chunk_width
        down = (last.height - 1) // last.chunk_height
        for chunk in {(across * i // 4, down * j // 4) for i in range(5) for j in range(5)}:
            yield self._samples(-1, *chunk)

    def _samples(self, level: int, column: int, row: int) -> NDArray[Any]:
        array, info = self._pyramid[level], self.levels[level]
        wanted = {
            "x": slice(column * info.chunk_width, (column + 1) * info.chunk_width),
            "y": slice(row * info.chunk_height, (row + 1) * info.chunk_height),
            "c": slice(0, 4),
        }
        lengths = zip(self._axes, array.shape, strict=True)
        part = array[tuple(wanted.get(axis, self._position(axis, n)) for axis, n in lengths)]
        if hasattr(part, "compute"):
            # Dask's callbacks are global, and napari's would be disturbed from this thread.
            part = part.compute(scheduler="synchronous", callbacks=[])
        kept = [axis for axis in self._axes if axis in wanted]
        return np.atleast_3d(
            np.asarray(part).transpose([kept.index(a) for a in "yxc" if a in kept])
        )

    def _position(self, axis: str, length: int) -> int:
        """Where to cut an axis that is not x, y or colour. Coarse levels may have fewer planes."""
        if axis != "z":
            return 0
        if self._plane is None:
            return length // 2
        return int(self._plane * length // self._pyramid[0].shape[self._axes.index("z")])

    def decode(self, level: int, column: int, row: int) -> Pixels:
        samples = self._samples(level, column, row)
        pixels = colour.to_pixels(samples, self._top, self._order, use_alpha=self._use_alpha)
        if pixels.gaps is None and getattr(self._pyramid[0], "fill_value", None) == 0:
            return Pixels(pixels.rgb, self._unwritten(pixels.rgb, level, column, row))
        return pixels

    def _unwritten(
        self, rgb: NDArray[np.uint8], level: int, column: int, row: int
    ) -> NDArray[np.uint8] | None:
        """Gaps where Zarr chunks were never written, which read as black at every level."""
        info = self.levels[level]
        origins = (row * info.chunk_height, column * info.chunk_width)
        starts, blocks = [], []
        for axis, (name, downsample) in enumerate(zip("yx", info.downsample[::-1], strict=True)):
            side = self._pyramid[0].chunks[self._axes.index(name)] / downsample
            numbers = grid_index(origins[axis] + np.arange(rgb.shape[axis]), side)
            _, start, block = np.unique(numbers, return_index=True, return_inverse=True)
            starts.append(start)
            blocks.append(block)
        if rgb[np.ix_(*starts)].any(axis=2).all():  # no block even starts with black
            return None
        in_rows = np.maximum.reduceat(rgb, starts[0], axis=0)
        black = np.maximum.reduceat(in_rows, starts[1], axis=1).max(axis=2) == 0
        return np.asarray(black[np.ix_(*blocks)] * UNSCANNED, np.uint8) if black.any() else None

    def as_stored(self) -> Source:
        if (self._order, self._plane) == (IN_ORDER, None):
            return self
        return ArraySource(self._pyramid, self._axes, self.format_name)

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            ArraySource,
            (self._pyramid, self._axes, self.format_name, self._order, self._plane),
        )
