import json

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_histonuclei import export_nuclei, read_annotations
from napari_histonuclei.core.outlines import polygon, valid_area
from napari_histonuclei.core.regions import EXCLUDE, Region
from napari_histonuclei.exchange.region_export import export_regions

NUCLEI = pd.DataFrame(
    {
        "x": [10.25, 900],
        "y": [20.0, 700],
        "class": ["tumour", ""],
        "positive": [True, False],
        "area_um2": [31.5, np.inf],
        "intensity": pd.array([3, None], "Int64"),
        "region": ["=A2", None],
        "label": ["first", 2],
    }
)


@pytest.mark.parametrize("kind", ["csv", "parquet", "geojson"])
@pytest.mark.parametrize("count", [2, 0])
def test_every_column_is_written_and_none_disturbs_an_import(tmp_path, blank, kind, count):
    path = tmp_path / f"n.{kind}"
    export_nuclei(NUCLEI[:count], path, origin=(7, 9))
    if kind == "geojson":
        assert len(json.loads(path.read_text(), parse_constant=pytest.fail)["features"]) == count
    else:
        table = (pd.read_csv if kind == "csv" else pd.read_parquet)(path)
        assert list(table) == list(NUCLEI)
        assert table.positive.tolist() == [True, False][:count]
    if count:
        points = read_annotations(path, blank(origin=(7, 9))).points
        pd.testing.assert_frame_equal(points[["x", "y", "class"]], NUCLEI[["x", "y", "class"]])


def test_in_geojson_numbers_are_measurements_and_text_is_metadata(tmp_path):
    export_nuclei(NUCLEI, tmp_path / "n.geojson", class_colours={"tumour": "#ff0080"})
    first, second = json.loads((tmp_path / "n.geojson").read_text())["features"]
    assert first["properties"] == {
        "objectType": "detection",
        "classification": {"name": "tumour", "color": [255, 0, 128]},
        "measurements": {"positive": 1, "area_um2": 31.5, "intensity": 3},
        "metadata": {"region": "=A2", "label": "first"},
    }
    assert second["properties"]["measurements"] == {"positive": 0}
    assert "classification" not in second["properties"]


def test_an_exclusion_is_qupaths_ignore_and_corners_are_whole_numbers(tmp_path):
    shape = shapely.box(9.5, 19.5, 49.5, 59.5)
    export_regions([Region(shape, region_class=EXCLUDE)], tmp_path / "r.geojson", origin=(4, 5))
    [feature] = json.loads((tmp_path / "r.geojson").read_text())["features"]
    assert feature["properties"]["classification"] == {"name": "Ignore*"}
    assert shapely.geometry.shape(feature["geometry"]).bounds == (6, 15, 46, 55)


scribbles = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 759)), min_size=3, max_size=7)
outlines = st.builds(
    lambda xy, size: polygon(np.array(xy) * size), scribbles, st.sampled_from([0.01, 1])
)
shapes = st.builds(lambda one, two: valid_area(one ^ two), outlines, outlines)
regions = st.builds(
    Region,
    shapes.filter(lambda shape: shape.area > 0.01),
    name=st.text(max_size=8),
    region_class=st.sampled_from(["", "Tumour", EXCLUDE, '<b>"é"']),
    colour=st.sampled_from(["", "#000000", "#12ab9f"]),
    id=st.uuids().map(str),
)


@settings(max_examples=40)
@given(sent=st.lists(regions, min_size=1, max_size=4), mpp=st.sampled_from([None, 0.25]))
def test_regions_go_to_qupath_and_back_unchanged(tmp_path, blank, sent, mpp):
    path, colours = tmp_path / "r.geojson", {"Tumour": "#c80000", EXCLUDE: "#b4b4b4"}
    export_regions(sent, path, origin=(17, 5), class_colours=colours)
    for feature in json.loads(path.read_text())["features"]:
        assert shapely.geometry.shape(feature["geometry"]).is_valid
    found = read_annotations(path, blank(mpp, origin=(17, 5)))
    assert (found.points.empty, found.notes) == (True, [])
    assert found.class_colours.items() <= colours.items()
    assert set(found.class_colours) == {region.region_class for region in sent} & set(colours)
    for before, after in zip(sent, found.regions, strict=True):
        assert vars(after) | {"shape": None} == vars(before) | {"shape": None}
        assert shapely.symmetric_difference(before.shape, after.shape, grid_size=1e-6).area < 0.01
