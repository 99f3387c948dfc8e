"""Tables of points: ours, QuPath's, Fiji's, HALO's, napari's, and plain x and y."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.errors import HistonucleiError
from ...core.outlines import napari_outline
from ...slides.slide import Slide
from ..tables import Table, read_parquet, read_table
from .class_names import as_classes
from .found import LINES, TILES, Found, Origin, Outline, hex_colour, is_persons, point_rows
from .objects import LARGEST_NUCLEUS_UM2
from .slide_names import choose_image, is_image_name


class _Positions(NamedTuple):
    """The columns that hold a position. Where an axis has two, they are the edges of a box."""

    x: tuple[str, ...]
    y: tuple[str, ...]
    origin: Origin = Origin.PIXEL_CENTRE
    in_microns: bool = False
    #: True for the columns in which programs put the objects that they found.
    by_model: bool = False


def _named(pattern: str, **facts: Any) -> _Positions:
    return _Positions((pattern.format("x"),), (pattern.format("y"),), **facts)


#: In order of preference.
_POSITIONS = (
    _named("{}"),
    _named("centroid {} px", origin=Origin.QUPATH, by_model=True),
    _named("centroid {} µm", origin=Origin.QUPATH, in_microns=True, by_model=True),
    _named("centroid {} um", origin=Origin.QUPATH, in_microns=True, by_model=True),
    _named("{}m", origin=Origin.PIXEL_CORNER),  # Fiji's centre of mass
    *(_named(pattern) for pattern in ("{} (px)", "{} px")),
    *(_named(pattern, in_microns=True) for pattern in ("{} um", "{} µm", "{} (µm)", "{} (um)")),
    *(_named(pattern, by_model=True) for pattern in ("centroid {}", "{} centroid")),
    _Positions(("centroid-1",), ("centroid-0",), by_model=True),  # scikit-image's regionprops
    _Positions(("xmin", "xmax"), ("ymin", "ymax")),  # HALO's objects, or any boxes
)
_FIJI_COLUMNS = {"area", "mean", "xm", "slice", "counter", "stddev"}
_QUPATH_POINT_COLUMNS = {"x", "y", "class", "name", "color", "c", "z", "t", ""}
_SCORE_COLUMNS = ("score", "detection probability")
#: These hold the score only if all their values are from 0 to 1.
_PERHAPS_SCORE_COLUMNS = ("prob", "probability", "confidence")
_IMAGE_COLUMNS = ("image", "image location", "image name")
#: These name the image only if they hold the name of a slide's file.
_PERHAPS_IMAGE_COLUMNS = ("slide", "file", "filename", "file name", "label")
_CLASS_COLUMNS = ("classification", "class", "class name")
#: These hold the class if none of those above does, unless they turn out to be ids.
_PERHAPS_CLASS_COLUMNS = (
    *("cell type", "celltype", "cell class", "predicted class", "phenotype", "category"),
    *("type", "label", "name", "class id"),
)


def _positions(names: Collection[str]) -> _Positions | None:
    axes = sorted(name for name in names if name.startswith("axis-"))
    if len(axes) >= 2:
        return _Positions((axes[-1],), (axes[-2],))  # napari puts the row before the column
    return next((columns for columns in _POSITIONS if {*columns.x, *columns.y} <= {*names}), None)


def read_points_table(path: Path, slide: Slide, image: str | None) -> Found:
    """Read a table's rows for ``slide``, or for the ``image`` that the caller chose."""
    if path.suffix.lower() == ".parquet":
        table = read_parquet(path)
    else:
        table = read_table(path, lambda names: bool(_positions(names)), "columns x and y")
    columns = _positions(list(table.cells.columns))
    if columns is None:
        raise HistonucleiError(f"{path.name} has no columns x and y.")
    is_fiji = _is_from_fiji(table, columns)
    found = Found(_origin(table, columns, is_fiji), in_microns=columns.in_microns)
    found.unit_unstated = is_fiji

    if image_column := _image_column(table, is_fiji):
        table = _rows_of_slide(table, image_column, slide, image, found)
    if columns.origin is Origin.QUPATH:
        table = replace(table, cells=table.cells[_nucleus_rows(table, found)])

    x, y = (
        np.mean([table.numbers(column, allow_empty=True) for column in axis], axis=0)
        for axis in (columns.x, columns.y)
    )
    if "shape-type" in table:
        _add_napari_shapes(table, np.column_stack([x, y]), found)
        return found
    scores = _scores(table)
    by_model = columns.by_model or scores is not None or _is_from_a_program(table)
    classes = _classes(table, found, image_column)
    classified = None
    if "class source" in table:
        classified = [is_persons(source) for source in table.text("class source")]
    score = np.nan if scores is None else scores
    points = point_rows(x, y, classes, score, _by_model(table, by_model), classified)
    found.points = points.dropna(subset=["x", "y"])
    if missing := len(points) - len(found.points):
        found.notes.append(f"Rows without a position were left out: {missing:,}.")
    if "color" in table and found.origin is Origin.QUPATH:
        found.class_colours = _class_colours(classes, table.text("color"))
    return found


def _is_from_fiji(table: Table, columns: _Positions) -> bool:
    """Tell Fiji's results, which number their rows under a blank heading unless told not to."""
    if columns.x not in (("x",), ("xm",)) or "source" in table:
        return False
    has_measurements = bool(_FIJI_COLUMNS & set(table.cells.columns))
    if table.headings in (("", "X", "Y"), ("", "Label", "X", "Y")):
        return True
    return has_measurements and ("" in table or table.headings[0] in ("Label", "Area", "Mean"))


def _is_qupath_points(table: Table) -> bool:
    """Tell QuPath's points by their tabs, or by their packed colours if they were saved again."""
    if "x" in table and "name" in table and "color" in table and len(table):
        colour = str(table.cells["color"].iloc[0])
        if colour.startswith("-") and colour[1:].isdecimal():
            return True
    return table.separator == "\t" and set(table.cells.columns) <= _QUPATH_POINT_COLUMNS


def _origin(table: Table, columns: _Positions, is_fiji: bool) -> Origin:
    if is_fiji:
        return Origin.PIXEL_CORNER
    if _is_qupath_points(table):
        is_certain = "name" in table or "color" in table or "" in table
        return Origin.QUPATH if is_certain else Origin.PERHAPS_QUPATH
    return columns.origin


def _is_from_a_program(table: Table) -> bool:
    """Tell HALO's objects, and the points that HoVer-Net and HoVer-NeXt write for QuPath.

    Those have a name and a colour but no class, and lack the tab that ends QuPath's own header.
    """
    if "algorithm name" in table or "analysis region" in table:
        return True
    is_named = _is_qupath_points(table) and "name" in table and "color" in table
    return is_named and "" not in table and not any(table.text("class"))


def _by_model(table: Table, usually: bool) -> NDArray[np.bool_] | bool:
    if "source" not in table:
        return usually
    source = pd.Series(table.text("source"), dtype=str).str.lower()
    return ((source == "model") | (usually & (source != "person"))).to_numpy()


def _scores(table: Table) -> NDArray[np.float64] | None:
    if column := table.first_of(_SCORE_COLUMNS):
        return table.numbers(column, allow_empty=True)
    if column := table.first_of(_PERHAPS_SCORE_COLUMNS):
        with suppress(HistonucleiError):
            scores = table.numbers(column, allow_empty=True)
            if not ((scores < 0) | (scores > 1)).any():
                return scores
    return None


def _image_column(table: Table, is_fiji: bool) -> str | None:
    """Find the column that says which image each row is for."""
    if is_fiji and "Label" in table.headings:
        return "label"
    first_row = replace(table, cells=table.cells.head(1))
    naming_a_file = (
        column
        for column in _PERHAPS_IMAGE_COLUMNS
        if any(map(is_image_name, _images(first_row, column)))
    )
    return table.first_of(_IMAGE_COLUMNS) or next(naming_a_file, None)


def _images(table: Table, column: str) -> list[str]:
    names = table.text(column)
    # Fiji's label is the image's title, then the names of the ROI and the slice after colons.
    return [name.partition(":")[0] for name in names] if column == "label" else names


def _rows_of_slide(
    table: Table, column: str, slide: Slide, chosen: str | None, found: Found
) -> Table:
    images = _images(table, column)
    listed = sorted(set(images) - {""})
    if not listed:
        return table
    own = choose_image(listed, slide, table.name, chosen)
    found.image = own if chosen is None else ""
    if len(listed) == 1:
        return table
    is_own = np.array(images, object) == own
    found.notes.append(f"Rows for other images were left out: {(~is_own).sum():,}.")
    return replace(table, cells=table.cells[is_own])


def _nucleus_rows(table: Table, found: Found) -> NDArray[np.bool_]:
    """Pick the cells from QuPath's measurements, which list every kind of object."""

    def column(name: str) -> pd.Series[str]:
        return pd.Series(table.text(name) if name in table else "", table.cells.index, str)

    kind, name = column("object type").str.lower(), column("name")
    # Before the column "Object type", an object with no name was listed under its type.
    is_tile = (kind == "tile") | name.str.fullmatch(r"PathTileObject|Tile \d+")
    is_region = (
        kind.isin(["annotation", "tma core", "image", "root"])
        | name.isin(["PathAnnotationObject", "TMACoreObject"])
        | ((kind == "") & (column("num detections") != ""))
    )
    if "area µm^2" in table:
        is_region |= table.numbers("area µm^2", allow_empty=True) > LARGEST_NUCLEUS_UM2
    found.left_out[TILES] += int(is_tile.sum())
    found.left_out["Rows for annotations and other areas"] += int((is_region & ~is_tile).sum())
    return ~(is_tile | is_region).to_numpy()


def _classes(table: Table, found: Found, image_column: str | None) -> list[str]:
    if "counter" in table and len(set(counters := table.text("counter"))) > 1:
        return [f"Counter {number}" for number in counters]
    stated = table.first_of(_CLASS_COLUMNS)
    classes = table.text(stated or "class")
    if any(classes) or "source" in table or (stated and not _is_qupath_points(table)):
        return classes
    for column in _PERHAPS_CLASS_COLUMNS:
        if column in table and column != image_column:
            names = table.text(column)
            if guessed := as_classes(names, column.removesuffix(" id").capitalize()):
                return guessed
            if len(set(names)) > 1 and not names[0].isdigit():
                found.notes.append(f"The column '{column}' names single nuclei, not classes.")
    return classes


def _class_colours(classes: list[str], packed_colours: list[str]) -> dict[str, str]:
    packed = dict(zip(classes, packed_colours, strict=True))
    return {
        name: hex_colour(int(colour))
        for name, colour in packed.items()
        if colour.removeprefix("-").isdecimal()
    }


def _add_napari_shapes(table: Table, xy: NDArray[np.float64], found: Found) -> None:
    rows = pd.DataFrame({"shape": table.numbers("index"), "kind": table.text("shape-type")})
    for _, group in rows.groupby("shape"):
        if (shape := napari_outline(group["kind"].iloc[0].lower(), xy[group.index])) is None:
            found.left_out[LINES] += 1
        else:
            found.outlines.append(Outline([shape]))
