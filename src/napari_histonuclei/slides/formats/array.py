"""NumPy, Dask and Zarr arrays, alone or as a pyramid, and OME-Zarr folders."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import HistonucleiError
from .. import colour
from ..pixel_size import declared_pixel_size
from ..source import Level, Pixels, Source, measure_downsample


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
    def __init__(
        self, pyramid: Sequence[Any], axes: str | None = None, name: str = "array"
    ) -> None:
        self._pyramid = list(pyramid)
        shape = self._pyramid[0].shape
        self._axes = axes = axes or _guess_axes(shape)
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
        self.unsuitable = colour.channel_problem(channels)
        self._top = 255.0
        if self._pyramid[0].dtype != np.uint8:
            last = self.levels[-1]
            across, down = (
                (last.width - 1) // last.chunk_width,
                (last.height - 1) // last.chunk_height,
            )
            spread = {(across * i // 4, down * j // 4) for i in range(5) for j in range(5)}
            self._top = colour.full_scale(self._samples(-1, *chunk) for chunk in spread)

    def _samples(self, level: int, column: int, row: int) -> NDArray[Any]:
        array, info = self._pyramid[level], self.levels[level]
        wanted = {
            "x": slice(column * info.chunk_width, (column + 1) * info.chunk_width),
            "y": slice(row * info.chunk_height, (row + 1) * info.chunk_height),
            "c": slice(0, 4),
        }
        part = array[
            tuple(
                wanted.get(axis, size // 2 if axis == "z" else 0)
                for axis, size in zip(self._axes, array.shape, strict=True)
            )
        ]
        if hasattr(part, "compute"):
            # Dask's callbacks are global, and napari's would be disturbed from this thread.
            part = part.compute(scheduler="synchronous", callbacks=[])
        kept = [axis for axis in self._axes if axis in wanted]
        return np.atleast_3d(
            np.asarray(part).transpose([kept.index(a) for a in "yxc" if a in kept])
        )

    def decode(self, level: int, column: int, row: int) -> Pixels:
        return colour.to_pixels(self._samples(level, column, row), self._top)

    def __reduce__(self) -> tuple[Any, ...]:
        return (ArraySource, (self._pyramid, self._axes, self.format_name))


def open_ome_zarr(path: Path) -> ArraySource:
    import zarr

    def multiscales(group: Any) -> Any:
        return group.attrs.get("ome", group.attrs).get("multiscales")

    group: Any = zarr.open_group(path, mode="r")
    if not multiscales(group) and "0" in group:  # bioformats2raw nests each image
        group = group["0"]
    if not multiscales(group):
        raise HistonucleiError(f"{path.name} is a Zarr folder, but holds no OME-Zarr image.")
    image = multiscales(group)[0]
    axes = [a if isinstance(a, dict) else {"name": a} for a in image.get("axes", "tczyx")]
    names = "".join("c" if a.get("type") == "channel" else a["name"][0].lower() for a in axes)
    source = ArraySource([group[d["path"]] for d in image["datasets"]], names, "OME-Zarr")
    if "c" in names and group[image["datasets"][0]["path"]].shape[names.index("c")] > 3:
        source.unsuitable = colour.FLUORESCENCE

    scale = np.ones(len(axes))
    for owner in (image["datasets"][0], image):
        for transform in owner.get("coordinateTransformations", []):
            scale *= transform.get("scale", 1)
    x, y = names.index("x"), names.index("y")
    source.pixel_size = declared_pixel_size(scale[x], scale[y], axes[x].get("unit"), "OME metadata")
    return source
