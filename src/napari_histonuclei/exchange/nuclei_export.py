"""Write a table of nuclei as CSV, Parquet or GeoJSON for QuPath."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..core.atomic import atomic_path
from ..core.errors import HistonucleiError
from ..core.geometry import to_corner_coordinates
from ..core.outline_column import has_outlines, table_vertices
from ..core.rays import OUTLINE
from .qupath import classification, write_features
from .tables import encode_texts, write_csv

FORMATS = ("csv", "parquet", "geojson")
_ROWS_AT_ONCE = 20_000


def export_nuclei(
    nuclei: pd.DataFrame,
    path: str | Path,
    *,
    origin: tuple[int, int] = (0, 0),
    class_colours: Mapping[str, str] | None = None,
) -> None:
    """Write a table of nuclei, with all its columns, in the format that the file's ending names.

    In GeoJSON each nucleus is a detection. Its numbers are QuPath's measurements, with true and
    false as 1 and 0, and its text is QuPath's metadata. Measured nuclei are polygons there and in
    Parquet, which is then GeoParquet. CSV holds no outlines.

    Parameters
    ----------
    nuclei : pandas.DataFrame
        ``x`` and ``y`` in level-0 pixels, and any other columns.
    path : str or Path
        Ends in ``.csv``, ``.parquet`` or ``.geojson``.
    origin : (int, int)
        The slide's ``bounds_origin``, from which QuPath counts. Only GeoJSON uses it.
    class_colours : mapping, optional
        From the name of a class to ``#rrggbb``. Only GeoJSON uses it.

    Examples
    --------
    >>> slide = open_slide("case.svs")
    >>> export_nuclei(detect_nuclei(slide), "case.geojson", origin=slide.bounds_origin)
    """
    path = Path(path)
    kind = path.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise HistonucleiError(
            f"Cannot export to {path.name}: end the name in .csv, .parquet or .geojson."
        )
    nuclei = nuclei.rename(columns=str).infer_objects()
    if not {"x", "y"} <= set(nuclei.columns) or not nuclei.columns.is_unique:
        raise HistonucleiError(
            f"Cannot export to {path.name}: the table needs columns x and y, and no two columns "
            "of one name."
        )
    if kind == "csv":
        write_csv(_without_outlines(nuclei), path)
    elif kind == "parquet":
        _write_parquet(nuclei, path)
    else:
        starts = range(0, len(nuclei), _ROWS_AT_ONCE)
        parts = (nuclei.iloc[start : start + _ROWS_AT_ONCE] for start in starts)
        write_features((_features(part, origin, class_colours or {}) for part in parts), path)


def _without_outlines(nuclei: pd.DataFrame) -> pd.DataFrame:
    return nuclei.drop(columns=OUTLINE) if has_outlines(nuclei) else nuclei


def _write_parquet(nuclei: pd.DataFrame, path: Path) -> None:
    # A column of Parquet has one type.
    untyped = nuclei.columns[nuclei.dtypes == np.dtype(object)]
    mixed = [name for name in untyped if pd.api.types.infer_dtype(nuclei[name]).startswith("mixed")]
    typed = nuclei.astype(dict.fromkeys(mixed, str))
    # Parquet keeps attrs. The file may be sent on, and folders' names can say who the patient is.
    typed.attrs = {name: value for name, value in nuclei.attrs.items() if name != "slide_path"}
    with atomic_path(path) as scratch:
        if has_outlines(typed):
            from .geoparquet import write_geoparquet

            write_geoparquet(typed, scratch)
        else:
            typed.to_parquet(scratch, index=False, write_page_checksum=True)


def _join(*parts: pa.Array | str) -> pa.Array:
    """Join texts row by row. A row in which any part is missing is itself missing."""
    return pc.binary_join_element_wise(*parts, "")


def _json_numbers(column: pd.Series[Any]) -> pa.Array:
    """Write numbers as JSON does; NaN and infinity, which it lacks, become missing."""
    values = column.to_numpy(np.float32 if column.dtype == np.float32 else float, na_value=np.nan)
    return pa.array(values, mask=~np.isfinite(values)).cast(pa.string())


def _json_member(name: str, values: pa.Array) -> pa.Array:
    """Write ``,"name":value`` for each row, or nothing where the value is missing."""
    return _join(f",{json.dumps(name)}:", values).fill_null("")


def _json_object(name: str, columns: dict[str, pa.Array]) -> list[pa.Array | str]:
    """Give the parts of ``,"name":{...}`` for each row."""
    if any(values.null_count for values in columns.values()):
        members = _join(*(_json_member(key, values) for key, values in columns.items()))
        return [f',"{name}":{{', pc.utf8_ltrim(members, ","), "}"]
    parts: list[pa.Array | str] = []
    for key, values in columns.items():
        parts += ["," if parts else f',"{name}":{{', f"{json.dumps(key)}:", values]
    return [*parts, "}"]


def _json_geometry(nuclei: pd.DataFrame, origin: tuple[int, int]) -> list[pa.Array | str]:
    """Give the parts of each row's polygon, or of its point if the table has no outlines."""

    def pairs(*axes: NDArray[np.float64]) -> pa.Array:
        x, y = (
            _json_numbers(pd.Series((to_corner_coordinates(axis.ravel()) - start).round(2)))
            for axis, start in zip(axes, origin, strict=True)
        )
        return _join(x, ",", y)

    if not has_outlines(nuclei):
        points = pairs(*nuclei[["x", "y"]].to_numpy(float).T)
        return ['{"type":"Point","coordinates":[', points, "]}"]
    x, y = (np.column_stack([axis, axis[:, 0]]) for axis in table_vertices(nuclei))
    rings = pa.ListArray.from_arrays(np.arange(len(x) + 1) * x.shape[1], pairs(x, y))
    return ['{"type":"Polygon","coordinates":[[[', pc.binary_join(rings, "],["), "]]]}"]


def _features(
    nuclei: pd.DataFrame, origin: tuple[int, int], class_colours: Mapping[str, str]
) -> list[str]:
    """Write features column by column, since millions of dictionaries would take a minute."""

    def json_class(name: str) -> str | None:
        return json.dumps(classification(name, class_colours.get(name))) if name else None

    measurements, metadata = {}, {}
    properties: list[pa.Array | str] = []
    for name, column in _without_outlines(nuclei).drop(columns=["x", "y"]).items():
        if name == "class":
            properties.append(_json_member("classification", encode_texts(column, json_class)))
        elif pd.api.types.is_numeric_dtype(column):
            measurements[str(name)] = _json_numbers(column)
        else:
            metadata[str(name)] = encode_texts(column, json.dumps)
    for group, columns in (("measurements", measurements), ("metadata", metadata)):
        if columns:
            properties += _json_object(group, columns)

    features = _join(
        '{"type":"Feature","geometry":',
        *_json_geometry(nuclei, origin),
        ',"properties":{"objectType":"detection"',
        *properties,
        "}}",
    )
    return list(features.drop_null().to_pylist())
