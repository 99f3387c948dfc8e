"""Outlines as one compact column of a DataFrame, which follows its rows through any selection."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from .errors import HistonucleiError
from .rays import OUTLINE, RAYS, Rays, outline_vertices

#: Each outline carries its slide's pixel size, so that it needs nothing else but x and y.
_RECORD = np.dtype([("rays", np.uint8, RAYS), ("mpp", "<f4")])
_ARROW_TYPE = pa.binary(_RECORD.itemsize)


def outline_column(rays: Rays, mpp: float) -> Any:
    """Pack outlines as a pandas array."""
    records = np.empty(len(rays), _RECORD)
    records["rays"], records["mpp"] = rays, mpp
    buffers = [None, pa.py_buffer(records.view(np.uint8))]
    return pd.arrays.ArrowExtensionArray(pa.Array.from_buffers(_ARROW_TYPE, len(rays), buffers))


def has_outlines(table: pd.DataFrame) -> bool:
    return OUTLINE in table and table[OUTLINE].dtype == pd.ArrowDtype(_ARROW_TYPE)


def table_vertices(table: pd.DataFrame) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give the (N, RAYS) x and y of a table's outlines, in level-0 pixels."""
    if not has_outlines(table) or table[OUTLINE].hasnans:
        raise HistonucleiError("Some of these nuclei have no outline. Measure them first.")
    packed = pa.chunked_array(pa.array(table[OUTLINE])).combine_chunks()
    records = np.frombuffer(
        packed.buffers()[1] or b"", _RECORD, len(packed), packed.offset * _RECORD.itemsize
    )
    xy = table[["x", "y"]].to_numpy(float)
    return outline_vertices(xy, records["rays"], records["mpp"][:, None])


def outline_polygons(nuclei: pd.DataFrame) -> NDArray[np.object_]:
    """Give the outlines of measured nuclei as shapely polygons.

    Parameters
    ----------
    nuclei : DataFrame
        From ``measure_nuclei``, or some of its rows. A million polygons take about a gigabyte.

    Returns
    -------
    array of shapely.Polygon
        One for each row, in level-0 pixels.

    Examples
    --------
    >>> nuclei = measure_nuclei("case.svs")
    >>> largest = outline_polygons(nuclei.nlargest(20, "area_um2"))
    """
    return np.asarray(shapely.polygons(np.stack(table_vertices(nuclei), axis=-1)))
