"""Write measured nuclei as GeoParquet 1.1, with each outline as a polygon."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..core.outline_column import table_vertices
from ..core.rays import OUTLINE, RAYS

GEOMETRY = "geometry"
_ROWS_IN_GROUP = 50_000
#: Well-known binary for a polygon with one ring, whose last corner repeats its first.
_POLYGON = np.dtype([("order", "u1"), ("header", "<u4", 3), ("xy", "<f8", (RAYS + 1, 2))])
_LITTLE_ENDIAN, _POLYGON_TYPE = 1, 3
#: A null coordinate system says that these are not longitudes and latitudes.
_GEO = {
    "version": "1.1.0",
    "primary_column": GEOMETRY,
    "columns": {GEOMETRY: {"encoding": "WKB", "geometry_types": ["Polygon"], "crs": None}},
}


def _well_known_binary(nuclei: pd.DataFrame) -> pa.Array:
    polygons = np.empty(len(nuclei), _POLYGON)
    polygons["order"], polygons["header"] = _LITTLE_ENDIAN, (_POLYGON_TYPE, 1, RAYS + 1)
    polygons["xy"][:, :-1] = np.stack(table_vertices(nuclei), axis=-1).round(2)
    polygons["xy"][:, -1] = polygons["xy"][:, 0]
    buffers = [None, pa.py_buffer(polygons.view(np.uint8))]
    sized = pa.Array.from_buffers(pa.binary(_POLYGON.itemsize), len(nuclei), buffers)
    return sized.cast(pa.binary())


def write_geoparquet(nuclei: pd.DataFrame, path: Path) -> None:
    """Write a table's columns, with ``geometry`` in place of ``outline``."""
    others = nuclei.drop(columns=[OUTLINE, GEOMETRY], errors="ignore")
    table = pa.Table.from_pandas(others, preserve_index=False)
    metadata = {"geo": json.dumps(_GEO), "PANDAS_ATTRS": json.dumps(nuclei.attrs)}
    schema = table.schema.append(pa.field(GEOMETRY, pa.binary()))
    schema = schema.with_metadata(table.schema.metadata | metadata)
    # A dictionary of values only costs time where nearly all of them differ.
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(path, schema, use_dictionary=repeating, write_page_checksum=True) as file:
        for start in range(0, len(nuclei), _ROWS_IN_GROUP):
            polygons = _well_known_binary(nuclei.iloc[start : start + _ROWS_IN_GROUP])
            file.write_table(table.slice(start, _ROWS_IN_GROUP).append_column(GEOMETRY, polygons))
