"""Predicting with a subtype model."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from drawings import draw_kind
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from napari_histonuclei import load_model, predict_subtype
from napari_histonuclei.analyses.subtype.tiles import plan_boxes


def test_each_region_gets_its_own_row(two_tissues, subtype_model):
    regions = {
        "left": (0, 0, 380, 500),
        "core": shapely.Point(650, 250).buffer(200),
        "speck": (10, 10, 20, 20),
        "away": (5000, 0, 99, 99),
        "sliver": shapely.LineString([(20, 20), (350, 400)]).buffer(12),
        "border": (402, 96, 70, 96),
    }
    table = predict_subtype(two_tissues, subtype_model, mpp=0.5, region=regions)
    assert table.region.tolist() == list(regions)
    assert table.prediction[:5].tolist() == ["cellular", "fibrous", *["undetermined"] * 3]
    assert "narrow" in table.reason[4]
    blacked = two_tissues.copy()
    blacked[:, :400] = 60
    beside = predict_subtype(blacked, subtype_model, mpp=0.5, region={"border": regions["border"]})
    pd.testing.assert_frame_equal(beside, table[5:].reset_index(drop=True), check_dtype=False)
    assert np.allclose((table.p_cellular + table.p_fibrous)[:2], 1, atol=1e-3)
    assert "too small" in table.reason[2]
    assert "outside" in table.reason[3]


def test_a_finer_scan_is_resampled_and_workers_change_nothing(two_tissues, subtype_model):
    doubled = two_tissues[:, :384].repeat(2, axis=0).repeat(2, axis=1)
    expected = predict_subtype(two_tissues[:, :384], subtype_model, mpp=0.5, workers=1)
    found = predict_subtype(doubled, subtype_model, mpp=0.25, workers=3)
    pd.testing.assert_frame_equal(found, expected, atol=0.01)


def test_glass_strange_and_broken_images_keep_their_rows(command, subtype_model, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    tissue = draw_kind("cellular", 192, 192, 99)
    for name, rgb in {
        "a tissue": tissue,
        "b glass": np.full_like(tissue, 240),
        "c noise": np.random.default_rng(0).integers(256, size=tissue.shape, dtype=np.uint8),
        "d brown": tissue[..., [0, 1, 1]] // np.uint8([1, 1, 2]),
    }.items():
        Image.fromarray(rgb).save(folder / f"{name}.png")
    (folder / "e broken.png").write_text("nothing")
    command("subtype", folder, "-o", tmp_path, "--model", subtype_model, "--mpp", 0.5, status=1)
    table = pd.read_csv(tmp_path / "subtypes.csv")
    assert table.prediction.tolist() == ["cellular", *["undetermined"] * 4]
    assert table.p_cellular[0] > 0.8
    assert table.p_cellular[1:].isna().all()
    assert table.reason[1] == "no tissue found"
    assert "unlike" in table.reason[3]
    assert table.reason[1:].notna().all()


@given(width=st.integers(2000, 9000), height=st.integers(2000, 9000), count=st.integers(48, 300))
def test_boxes_tile_a_region_and_any_beginning_is_an_even_sample(width, height, count):
    region = shapely.box(0, 0, width, height)
    boxes = plan_boxes(region, None, 100)
    assert shapely.area(shapely.box(*boxes.T)).sum() == pytest.approx(region.area)
    centres = (boxes[:count, :2] + boxes[:count, 2:]) / 2
    assert np.abs((centres < [width / 2, height / 2]).mean(axis=0) - 0.5).max() < 0.2


@given(length=st.integers(20, 200), high=st.integers(1, 3), gap=st.integers(1, 12))
def test_the_first_ten_tiles_come_from_both_cores(length, high, gap):
    cores = [shapely.box(0, y, 100 * length, y + 100 * high) for y in (0, 100 * (high + gap))]
    boxes = plan_boxes(shapely.union_all(cores), None, 100)
    assert 0.2 <= np.mean(boxes[:10, 1] < 100 * high) <= 0.8


def test_the_command_gives_each_outlined_core_a_row(command, two_tissues, subtype_model, tmp_path):
    Image.fromarray(two_tissues).save(tmp_path / "array.png")
    cores = {"A1": shapely.Point(200, 250).buffer(190), "A2": shapely.Point(650, 250).buffer(190)}
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(core),
            "properties": {"name": name},
        }
        for name, core in cores.items()
    ]
    (tmp_path / "cores.geojson").write_text(json.dumps(features))
    options = ("--model", subtype_model, "--mpp", 0.5, "--regions", tmp_path / "cores.geojson")
    command("subtype", tmp_path / "array.png", "-o", tmp_path / "out", *options)
    table = pd.read_csv(tmp_path / "out/subtypes.csv")
    assert table[["region", "prediction"]].to_numpy().tolist() == [
        ["A1", "cellular"],
        ["A2", "fibrous"],
    ]


def test_a_model_of_unknown_pixel_size_does_not_judge_a_slide(subtype_model, two_tissues):
    model = load_model(subtype_model)
    vague = model.with_card(settings=model.card.settings | {"resolutions": None})
    assert "magnification" in predict_subtype(two_tissues, vague, mpp=0.25).reason[0]
    assert predict_subtype(two_tissues[:96, :96], vague).likeliest[0] == "cellular"
