import gzip
import io
import json
import uuid
import zipfile

import pytest
import shapely

from napari_histonuclei import HistonucleiError
from napari_histonuclei.core.errors import UnknownPixelSizeError
from napari_histonuclei.core.warnings import HistonucleiWarning
from napari_histonuclei.exchange.importing.reading import read_regions


def box(x, y, side):
    return shapely.box(x, y, x + side, y + side)


def feature(shape, kind=None, name_of_class=None, **properties):
    if kind:
        properties["objectType"] = kind
    if name_of_class:
        properties["classification"] = {"name": name_of_class}
    geometry = shapely.geometry.mapping(shape)
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


NUCLEI = [box(20 + 40 * n, 50, 14) for n in range(6)]
CELLS = [feature(nucleus, "detection", "Tumor") for nucleus in NUCLEI]


@pytest.mark.parametrize("as_points", [False, True])
def test_cellvits_one_object_for_each_class_is_many_nuclei_of_a_model(imported, as_points):
    def crowd(nuclei):
        centres = shapely.centroid(nuclei)
        return shapely.MultiPoint(centres) if as_points else shapely.MultiPolygon(nuclei)

    classes = {"Neoplastic": NUCLEI[:5], "Dead": NUCLEI[5:]}
    found = imported("a.geojson", [feature(crowd(v), "annotation", k) for k, v in classes.items()])
    assert found.points["class"].tolist() == ["Neoplastic"] * 5 + ["Dead"]
    assert found.points.x.tolist() == [26.5 + 40 * n for n in range(6)]
    assert (set(found.points.source), found.regions) == ({"model"}, [])


def test_a_persons_points_and_a_nucleus_brushed_with_a_speck_stay_a_persons(imported):
    brushed = shapely.MultiPolygon([box(100, 100, 14), box(116, 100, 1)])
    clicks = shapely.MultiPoint([(5, 5), (500, 5)])
    found = imported("a.geojson", [feature(s, "annotation", "Tumor") for s in (brushed, clicks)])
    assert found.points.source.tolist() == ["person"] * 3


@pytest.mark.parametrize(
    "other",
    [
        feature(box(0, 0, 20), "tile"),
        {**feature(box(0, 0, 20)), "id": "PathTileObject"},
        feature(box(0, 0, 20), object_type="tile"),
        feature(box(0, 0, 3), "detection", "Subcellular spot: DAB object"),
        feature(box(0, 0, 400), "detection", "Gland"),
        feature(shapely.LineString([(0, 0), (9, 9)]), "annotation"),
    ],
)
def test_no_other_kind_of_object_is_a_nucleus(imported, other):
    found = imported("a.geojson", [*CELLS, other])
    assert (len(found.points), found.regions) == (6, [])
    assert "left out" in found.notes[0]


@pytest.mark.parametrize(
    "region",
    [
        feature(box(500, 500, 20), "tmaCore"),
        feature(box(500, 500, 20), "annotation", "Ignore*"),
        feature(box(10, 20, 80), "annotation"),  # holds two cells
    ],
)
def test_a_core_an_exclusion_and_a_field_of_cells_are_regions_however_small(imported, region):
    found = imported("a.geojson", [*CELLS, region])
    assert (len(found.points), len(found.regions)) == (6, 1)


def test_a_region_in_pieces_is_one_region_with_its_name_class_colour_and_id(imported):
    shape = shapely.MultiPolygon([box(0, 0, 300) - box(50, 50, 100), box(400, 0, 10)])
    region = feature(shape, "annotation", name="A2", color=[1, 2, 3]) | {"id": str(uuid.uuid4())}
    region["properties"]["classification"] = {"names": ["Tumor", "DCIS"], "colorRGB": -3670016}
    found = imported("a.geojson", [region, region])
    first, copy = found.regions
    assert (first.name, first.region_class, first.colour) == ("A2", "Tumor: DCIS", "#010203")
    assert (first.shape.area, first.id) == (80_100, region["id"])
    assert copy.id != first.id
    assert found.class_colours == {"Tumor: DCIS": "#c80000"}


def test_the_pixel_size_is_needed_only_where_nothing_else_says_what_an_outline_is(imported, blank):
    unknown = blank(mpp=None)
    found = imported("a.geojson", [*CELLS, feature(box(300, 300, 100), "annotation")], unknown)
    assert (len(found.points), len(found.regions)) == (6, 1)
    with pytest.raises(UnknownPixelSizeError):
        imported("a.geojson", [feature(box(300, 300, 100))], unknown)


@pytest.mark.parametrize("key", ["class", "cell_type", "label", "type", "name", "classification"])
def test_a_scripts_classes_are_found_under_any_usual_key(imported, key):
    features = [feature(n, prob=0.75, **{key: "ab"[i % 2]}) for i, n in enumerate(NUCLEI)]
    points = imported("a.json", features).points
    assert ("".join(points["class"]), set(points.source)) == ("ababab", {"model"})
    assert set(points.score) == {0.75}


@pytest.mark.parametrize("key", ["label", "name"])
def test_a_scripts_ids_are_not_classes(imported, key):
    features = [feature(n, "detection", **{key: i + 1}) for i, n in enumerate(NUCLEI)]
    assert set(imported("a.json", features).points["class"]) == {""}


def test_hover_next_outlines_its_nuclei_with_lines(imported):
    lines = [feature(shapely.LineString(n.exterior), None, "a", Type="Polygon") for n in NUCLEI]
    assert imported("poly.geojson", lines).points.source.tolist() == ["model"] * 6


RECORDS = [{"bbox": [], "centroid": [100, 40], "type": kind} for kind in (1, 2, 0)]


@pytest.mark.parametrize(
    ("document", "x", "classes"),
    [
        ({"mag": None, "nuc": dict(enumerate(RECORDS))}, 100, ["Type 1", "Type 2", ""]),
        ({"mag": 20, "nuc": dict(enumerate(RECORDS))}, 100, ["Type 1", "Type 2", ""]),
        ({"mag": 40, "nuc": dict(enumerate(RECORDS))}, 50, ["Type 1", "Type 2", ""]),
        ({"type_map": {"a": 1, "b": 2}, "cells": RECORDS}, 100, ["a", "b", ""]),
        ({"type_map": {"1": "a", "2": "b"}, "cells": RECORDS}, 100, ["a", "b", ""]),
    ],
)
def test_hover_nets_and_cellvits_records_are_a_models_nuclei(imported, document, x, classes):
    points = imported("a.json", document).points
    assert (set(points.x), points["class"].tolist()) == ({x}, classes)
    assert set(points.source) == {"model"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.geojson.gz", gzip.compress(json.dumps(CELLS).encode())),
        ("a.zip", zipped({"cells.geojson": json.dumps(CELLS), "__MACOSX/._cells.geojson": "?"})),
        ("a.zip", zipped({"case.json": json.dumps(CELLS), "case 2.json": "[]"})),
        (
            "a.zip",
            zipped({"Points 1.txt": "Name\tTumor\nColor\t-1\nCoordinates\t6\n" + "9\t9\n" * 6}),
        ),
    ],
    ids=["gzip", "zip", "zip of a project", "QuPath 0.1's points"],
)
def test_compressed_files_are_read(imported, name, content):
    assert imported(name, content).points["class"].tolist() == ["Tumor"] * 6


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.geojson.gz", gzip.compress(json.dumps(CELLS).encode())[:-20], "cannot be imported"),
        ("a.zip", b"text", "not a zip"),
        ("a.zip", zipped({"b.json": "[]", "c.json": "[]"}), "holds 2 files"),
        ("a.qpdata", b"\xac\xed", "Export objects as GeoJSON"),
        ("a.json", b'{"1": [2, [3, 4]]}', "not GeoJSON"),
    ],
    ids=["cut", "no zip", "several", "qpdata", "other JSON"],
)
def test_a_file_that_cannot_be_read_names_the_cause(imported, name, content, cause):
    with pytest.raises(HistonucleiError, match=cause):
        imported(name, content)


def test_the_limit_on_size_holds_for_what_a_file_unpacks_to(imported, monkeypatch):
    monkeypatch.setattr("napari_histonuclei.exchange.tables.MAX_FILE_BYTES", 5000)
    with pytest.raises(HistonucleiError, match="over the limit"):
        imported("a.csv.gz", gzip.compress(b"x,y\n" + b"1,1\n" * 9000))


def test_read_regions_takes_every_drawn_area_and_no_detection(imported, blank):
    drawn = [feature(box(0, 0, 5), "annotation"), feature(box(9, 9, 5), None, "Ignore*")]
    regions = imported("a.geojson", CELLS + drawn, blank(mpp=None), read_regions)
    assert [region.region_class for region in regions] == ["", "Exclude"]
    with pytest.raises(HistonucleiError, match="outlines no region"):
        imported("a.geojson", CELLS, reader=read_regions)
    with pytest.warns(HistonucleiWarning, match="1 of 3 regions lie outside"):
        imported("a.geojson", [*drawn, feature(box(5000, 0, 99))], reader=read_regions)
