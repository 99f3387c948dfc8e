"""Write a table of nuclei as CSV, Parquet or GeoJSON for QuPath."""

from __future__ import annotations

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..core.atomic import atomic_path
from ..core.errors import HistonucleiError
from .tables import as_text

FORMATS = ("csv", "parquet", "geojson")
_ROWS_AT_ONCE = 100_000


def export_nuclei(
    nuclei: pd.DataFrame, path: str | Path, *, origin: tuple[int, int] = (0, 0)
) -> None:
    """Write ``nuclei`` in the format that the file's ending names.

    ``origin`` is the slide's ``bounds_origin``, from which QuPath counts. Only GeoJSON uses it.
    """
    path = Path(path)
    kind = path.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise HistonucleiError(
            f"Cannot export to {path.name}: end the name in .csv, .parquet or .geojson."
        )
    if kind == "csv":
        write_csv(nuclei, path)
        return
    with atomic_path(path) as scratch:
        if kind == "parquet":
            nuclei.to_parquet(scratch, index=False, write_page_checksum=True)
        else:
            _write_geojson(nuclei, scratch, origin)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write any table so that a spreadsheet shows its text as text."""
    words = table.select_dtypes(exclude="number").columns
    safe = table.assign(**{name: table[name].map(as_text, na_action="ignore") for name in words})
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(table.head(0).to_csv(index=False, lineterminator="\n").encode())
        options = pyarrow.csv.WriteOptions(include_header=False)
        pyarrow.csv.write_csv(pa.Table.from_pandas(safe, preserve_index=False), file, options)


def _write_geojson(nuclei: pd.DataFrame, path: Path, origin: tuple[int, int]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[\n')
        for start in range(0, len(nuclei), _ROWS_AT_ONCE):
            features = _features(nuclei.iloc[start : start + _ROWS_AT_ONCE], origin)
            file.write((",\n" if start else "") + ",\n".join(features))
        file.write("\n]}\n")


def _features(nuclei: pd.DataFrame, origin: tuple[int, int]) -> list[str]:
    """Features are joined column by column, since millions of dictionaries would take a minute."""

    def numbers(values: pd.Series[float]) -> pa.Array:
        return pa.array(values.to_numpy(float), from_pandas=True).cast(pa.string())

    def join(*parts: pa.Array | str) -> pa.Array:
        return pc.binary_join_element_wise(*parts, "")

    def words(column: str) -> pa.Array:
        values = pd.Categorical(nuclei[column])
        quoted = pa.array([json.dumps(str(name)) for name in values.categories], pa.string())
        return quoted.take(pa.array(values.codes, mask=values.codes < 0))

    # QuPath counts from the pixel's corner, and we from its centre.
    x, y = (
        numbers((nuclei[axis] + 0.5 - start).round(2))
        for axis, start in zip("xy", origin, strict=True)
    )
    optional = [join(',"measurements":{"score":', numbers(nuclei["score"]), "}")]
    if "class" in nuclei:
        optional.append(join(',"classification":{"name":', words("class"), "}"))
    if "source" in nuclei:
        chooser = [',"class_source":', words("class_source")] if "class_source" in nuclei else []
        optional.append(join(',"metadata":{"source":', words("source"), *chooser, "}"))
    features = join(
        '{"type":"Feature","geometry":{"type":"Point","coordinates":[',
        x,
        ",",
        y,
        ']},"properties":{"objectType":"detection"',
        *(part.fill_null("") for part in optional),
        "}}",
    )
    return list(features.drop_null().to_pylist())
