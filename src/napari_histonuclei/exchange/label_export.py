"""Write the outlines of nuclei as an image of labels, a tile at a time."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pandas as pd
import tifffile
from numpy.typing import NDArray

from ..core.atomic import atomic_path
from ..core.errors import HistonucleiError
from ..core.geometry import to_grid
from ..core.outline_column import table_vertices
from ..core.rays import OUTLINE, fill_outlines
from ..core.version import __version__
from ..slides.slide import Slide, open_slide

_TILE = 512
#: Each level of the pyramid is this much coarser than the last, until one fits the given side.
_LEVEL_STEP, _COARSEST_SIDE = 4, 4096
#: Nuclei are turned into pixels so many at a time.
_BATCH = 20_000


def export_labels(nuclei: pd.DataFrame, path: str | Path, slide: Slide | str | Path) -> None:
    """Write measured nuclei as a pyramidal OME-TIFF of labels, at the slide's full size.

    A pixel is 0 outside the nuclei, 1 in the nucleus of the table's first row, and so on.

    Parameters
    ----------
    nuclei : pandas.DataFrame
        From ``measure_nuclei``, or some of its rows.
    path : str or Path
        Ends in ``.ome.tif``.
    slide : Slide, str or Path
        The slide that was measured.

    Examples
    --------
    >>> export_labels(measure_nuclei("case.svs"), "case.labels.ome.tif", "case.svs")
    """
    path, slide = Path(path), open_slide(slide)
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise HistonucleiError(f"Cannot export to {path.name}: end the name in .ome.tif.")
    extents = _vertical_extents(nuclei)
    about = {"labels": "row of the table, from 1", "origin": (0, 0), "version": __version__}
    metadata: dict[str, Any] = {"axes": "YX", "Description": json.dumps(about)}
    if slide.mpp:
        metadata |= {"PhysicalSizeX": slide.mpp, "PhysicalSizeY": slide.mpp}
    scales = [1]
    while max(slide.shape_at(scales[-1])) > _COARSEST_SIDE:
        scales.append(scales[-1] * _LEVEL_STEP)
    outlines = nuclei[["x", "y", OUTLINE]]
    outlines.attrs = {}
    with atomic_path(path) as scratch, tifffile.TiffWriter(scratch, ome=True, bigtiff=True) as tiff:
        for scale in scales:
            level = {"subifds": len(scales) - 1, "metadata": metadata}
            tiff.write(
                _tiles(outlines, to_grid(extents, scale), slide.shape_at(scale), scale),
                shape=slide.shape_at(scale),
                dtype=np.uint32,
                tile=(_TILE, _TILE),
                compression="zlib",
                photometric="minisblack",
                **(level if scale == 1 else {"subfiletype": 1}),
            )


def _vertical_extents(nuclei: pd.DataFrame) -> NDArray[np.float64]:
    """Find the (2, N) top and bottom of each outline."""
    extents = []
    for start in range(0, max(len(nuclei), 1), _BATCH):
        _, y = table_vertices(nuclei.iloc[start : start + _BATCH])
        extents.append([y.min(axis=1), y.max(axis=1)])
    return np.concatenate(extents, axis=1)


def _tiles(
    nuclei: pd.DataFrame, extents: NDArray[np.float64], shape: tuple[int, int], scale: int
) -> Iterator[bytes]:
    """Compress the tiles of one level, row by row."""

    def compress(tile: NDArray[np.uint32]) -> bytes:
        return bytes(imagecodecs.deflate_encode(tile.tobytes(), level=1))

    blank = compress(np.zeros((_TILE, _TILE), np.uint32))
    width = shape[1] + -shape[1] % _TILE
    for top in range(0, shape[0], _TILE):
        band = np.zeros((_TILE, width), np.uint32)
        in_band = np.flatnonzero((extents[1] >= top) & (extents[0] < top + _TILE))
        for rows in np.split(in_band, range(_BATCH, len(in_band), _BATCH)):
            x, y = (to_grid(axis, scale) for axis in table_vertices(nuclei.take(rows)))
            runs = fill_outlines(x, y, (0, top, width, _TILE))
            band.put(runs.pixels(), np.repeat(rows[runs.owners] + 1, runs.lengths))
        for tile in np.hsplit(band, width // _TILE):
            yield compress(tile) if tile.any() else blank
