"""Tables of points: ours, QuPath's, Fiji's, napari's, and plain x and y."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from ...core.errors import HistonucleiError
from ...core.outlines import napari_outline
from ..tables import Table, column_name, read_table, require_size
from .found import Found, Origin, Outline, point_rows

#: Pairs of columns in order of preference, with their origin and whether they are in µm.
_COORDINATES = {
    ("x", "y"): (Origin.PIXEL_CENTRE, False),
    ("centroid x px", "centroid y px"): (Origin.QUPATH, False),
    ("centroid x µm", "centroid y µm"): (Origin.QUPATH, True),
    ("centroid x um", "centroid y um"): (Origin.QUPATH, True),
    ("xm", "ym"): (Origin.PIXEL_CORNER, False),
    ("x (px)", "y (px)"): (Origin.PIXEL_CENTRE, False),
    ("x px", "y px"): (Origin.PIXEL_CENTRE, False),
    ("x um", "y um"): (Origin.PIXEL_CENTRE, True),
    ("x µm", "y µm"): (Origin.PIXEL_CENTRE, True),
    ("x (µm)", "y (µm)"): (Origin.PIXEL_CENTRE, True),
    ("x (um)", "y (um)"): (Origin.PIXEL_CENTRE, True),
}
_FIJI_COLUMNS = {"area", "mean", "xm", "slice", "counter", "stddev"}
_QUPATH_POINT_COLUMNS = {"x", "y", "class", "name", "color", "c", "z", "t"}


def _coordinate_columns(names: Collection[str]) -> tuple[str, str] | None:
    axes = sorted(name for name in names if name.startswith("axis-"))
    if len(axes) >= 2:
        return axes[-1], axes[-2]  # napari puts the row before the column
    return next((pair for pair in _COORDINATES if {*pair} <= {*names}), None)


def _read_parquet(path: Path) -> Table:
    with path.open("rb") as stream:
        try:
            file = pyarrow.parquet.ParquetFile(stream, page_checksum_verification=True)
            require_size(path.name, file.metadata.num_rows, file.metadata.num_columns)
            cells = file.read().to_pandas(ignore_metadata=True)
        except (OSError, pyarrow.ArrowException) as error:
            raise HistonucleiError(f"{path.name} is damaged, or is not Parquet.") from error
    return Table(path.name, cells.rename(columns=column_name), ",")


def read_points_table(path: Path) -> Found:
    if path.suffix.lower() == ".parquet":
        table = _read_parquet(path)
    else:
        table = read_table(path, lambda names: bool(_coordinate_columns(names)), "columns x and y")
    names = set(table.cells.columns)
    columns = _coordinate_columns(names)
    if columns is None:
        raise HistonucleiError(f"{path.name} has no columns x and y.")
    origin, in_microns = _COORDINATES.get(columns, (Origin.PIXEL_CENTRE, False))
    if columns == ("x", "y"):
        if names & _FIJI_COLUMNS and "" in names:
            origin = Origin.PIXEL_CORNER
        elif table.separator == "\t" and names <= _QUPATH_POINT_COLUMNS:
            origin = Origin.QUPATH if names & {"name", "color"} else Origin.PERHAPS_QUPATH
    found = Found(origin, in_microns=in_microns)
    x, y = (table.numbers(column, allow_empty=True) for column in columns)
    if "shape-type" in names:
        found.outlines = _napari_shapes(table, np.column_stack([x, y]))
        return found

    score_column = next(
        (name for name in ("score", "detection probability") if name in names), None
    )
    score = table.numbers(score_column, allow_empty=True) if score_column else np.nan
    by_model: Any = columns[0].startswith("centroid") or "score" in names
    if "source" in names:
        source = pd.Series(table.text("source"), dtype=str).str.lower().to_numpy()
        by_model = (source == "model") | (by_model & (source != "person"))
    points = point_rows(
        x, y, _classes(table), score, by_model, np.array(table.text("class source")) == "person"
    )
    if columns[0].startswith("centroid"):
        points = points[~_annotation_rows(table)]
    found.points = points.dropna(subset=["x", "y"])
    if len(set(images := table.text("image")) - {""}) > 1:
        found.images = [images[row] for row in found.points.index]
    if missing := len(points) - len(found.points):
        found.notes.append(f"Rows without a position were left out: {missing:,}.")
    return found


def _classes(table: Table) -> list[str]:
    if len(set(counters := table.text("counter"))) > 1:
        return [f"Counter {number}" for number in counters]
    for column in ("classification", "class"):
        if column in table:
            return table.text(column)
    # Elsewhere "label" may number the objects, or hold Fiji's name for the image.
    labels = table.text("label")
    are_names = not _FIJI_COLUMNS & set(table.cells.columns) and not any(
        map(str.isdigit, set(labels))
    )
    return labels if are_names else [""] * len(table)


def _annotation_rows(table: Table) -> np.ndarray:
    """QuPath lists the regions that hold the cells in the same table."""
    kinds, names, counts = (
        np.array(table.text(c), str) for c in ("object type", "name", "num detections")
    )
    return (
        np.isin(kinds, ["Annotation", "TMA core"])
        | (names == "PathAnnotationObject")
        | (counts != "")
    )


def _napari_shapes(table: Table, xy: np.ndarray) -> list[Outline]:
    rows = pd.DataFrame({"shape": table.numbers("index"), "kind": table.text("shape-type")})
    shapes = [
        napari_outline(str(kind), xy[group.index])
        for (_, kind), group in rows.groupby(["shape", "kind"])
    ]
    return [Outline(shape) for shape in shapes if shape]
