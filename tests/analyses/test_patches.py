import json
from functools import cache

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from napari_histonuclei import HistonucleiError, classify_patches, open_slide
from napari_histonuclei.analyses.patches.patch_map import describe_classes
from napari_histonuclei.slides.synthetic import synthetic_tissue
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.folder import StudyFolder


@pytest.mark.parametrize("mpp", [0.25, 0.346, 0.5])
def test_the_map_sits_on_the_nuclei(mpp):
    rgb, centres = synthetic_tissue(int(220 / mpp), int(150 / mpp), mpp=mpp, glass=False)
    patches = classify_patches(rgb, mpp=mpp, stride=1)
    column, row = ((centres + 0.5) // patches.stride).astype(int).T
    assert np.mean(patches.labels[row, column] == 2) > 0.95
    seen = cv2.resize(patches.probabilities[1], None, fx=patches.stride, fy=patches.stride)
    match = cv2.matchTemplate(255 - rgb[..., 0], seen[4:-8, 4:-8], cv2.TM_CCOEFF_NORMED)
    assert cv2.minMaxLoc(match)[3] == (4, 4)
    assert patches.tissue_mm2 == pytest.approx(0.22 * 0.15, rel=0.01)


@cache
def untiled(mpp, stride):
    rgb, _ = synthetic_tissue(int(160 / mpp), int(120 / mpp), mpp=mpp)
    slide = open_slide(rgb[40:, 60:], mpp=mpp)
    return slide, classify_patches(slide, stride=stride, tile_size=4096, workers=1)


@given(
    mpp=st.sampled_from([0.227, 0.5, 0.55]),
    stride=st.sampled_from([3, 8, 40]),
    tile_size=st.integers(30, 200),
    workers=st.integers(1, 3),
    box=st.none() | st.tuples(*[st.integers(0, 60)] * 2, *[st.integers(90, 600)] * 2),
)
def test_maps_do_not_depend_on_tiles_region_or_workers(mpp, stride, tile_size, workers, box):
    slide, whole = untiled(mpp, stride)
    part = classify_patches(slide, stride=stride, tile_size=tile_size, workers=workers, region=box)
    (rows, columns), (column, row) = part.labels.shape, part.first
    expected = whole.probabilities[:, row:, column:][:, :rows, :columns].astype(int)
    assert part.labels.any()
    assert np.abs(part.probabilities - expected)[:, part.labels > 0].max() <= 1
    if box is None:
        assert np.array_equal(part.labels > 0, whole.labels > 0)
        assert part.tissue_mm2 == pytest.approx(whole.tissue_mm2)


def test_the_command_writes_the_apis_map_and_its_regions(command, slide_file, tmp_path):
    out, region = tmp_path / "out", (0, 200, 600, 400)
    options = ("--stride", 5, "--region", *region, "--geojson", "--probabilities")
    command("patches", slide_file, "-o", out, *options)
    expected = classify_patches(slide_file, stride=5, region=region)
    labels = tifffile.imread(out / "case.ome.patches.ome.tif")
    assert labels.shape == (80, 120)
    assert np.array_equal(labels, expected)
    assert set(np.unique(labels)) == {0, 1, 2}
    levels = tifffile.imread(out / "case.ome.patches.probabilities.ome.tif")
    assert np.array_equal(levels, expected.probabilities)
    _, nuclei = json.loads((out / "case.ome.patches.geojson").read_text())["features"]
    assert nuclei["properties"]["classification"]["name"] == "nucleus"
    shape = shapely.geometry.shape(nuclei["geometry"])
    y, x = np.mgrid[202.5:600:5, 2.5:600:5]
    assert np.array_equal(shapely.contains_xy(shape, x, y), labels == 2)
    assert pd.read_csv(out / "summary.csv").mm2_nucleus[0] == pytest.approx(shape.area / 4e6)


def test_glass_is_not_analysed_and_bad_options_name_the_cause(rgb):
    glass = classify_patches(np.full((200, 300, 3), 240, np.uint8), mpp=0.5)
    assert (glass.labels.any(), describe_classes(glass)) == (False, "No tissue found.")
    for options, cause in [
        ({"mpp": 0.5, "stride": 0}, "stride"),
        ({"mpp": 0.5, "model": "cnn"}, "detecting nuclei"),
        ({"mpp": 8}, "too coarse"),
    ]:
        with pytest.raises(HistonucleiError, match=cause):
            classify_patches(rgb, **options)


@given(st.lists(st.tuples(st.integers(0, 990), st.integers(0, 750), st.integers(0, 2)), max_size=6))
def test_strokes_come_back_as_they_were_painted(slide_file, tmp_path_factory, dabs):
    folder, slide = StudyFolder(tmp_path_factory.mktemp("work")), open_slide(slide_file)
    document, image = SlideDocument(slide, folder), np.zeros((760, 1000), np.uint8)
    document.name_stroke_classes(["=tumour", "stroma"])
    for x, y, label in dabs:
        image[y : y + 300, x : x + 300] = label
        document.paint_strokes(image)
    document.close()
    later = SlideDocument(slide, folder)
    assert later.state.strokes.classes == ["=tumour", "stroma"]
    assert np.array_equal(later.state.strokes.image(), image)
    later.close()
