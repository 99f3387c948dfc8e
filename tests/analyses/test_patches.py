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
from hypothesis.extra.numpy import arrays
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from napari_histonuclei import HistonucleiError, classify_patches, load_model, open_slide
from napari_histonuclei.exchange.map_export import outline
from napari_histonuclei.models.autoencoder import Plan, StackFit
from napari_histonuclei.models.dense import dense_logits
from napari_histonuclei.slides.synthetic import synthetic_tissue, write_pyramid
from napari_histonuclei.study.document import SlideWork
from napari_histonuclei.study.folder import Workspace
from napari_histonuclei.training.datasets import read_dataset
from napari_histonuclei.training.patches.sets import nucleus_patches


@given(step=st.integers(1, 20))
def test_convolutions_equal_the_network_patch_by_patch(rgb, step):
    model, piece = load_model("sdae"), rgb[300:350, 400:470].copy()
    patches = sliding_window_view(piece, (15, 15), axis=(0, 1))[::step, ::step]
    expected = model.predict(patches.reshape(-1, 3, 15, 15)).T.reshape(2, *patches.shape[:2])
    assert np.allclose(model.classify(piece, step, "cpu"), expected, atol=1e-4)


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
    rows, columns = part.labels.shape
    expected = whole.probabilities[:, part.row :, part.column :][:, :rows, :columns].astype(int)
    assert part.labels.any()
    assert np.abs(part.probabilities - expected)[:, part.labels > 0].max() <= 1
    if box is None:
        assert np.array_equal(part.labels > 0, whole.labels > 0)
        assert part.tissue_mm2 == pytest.approx(whole.tissue_mm2)


@given(mask=arrays(bool, (7, 9), fill=st.nothing()).filter(np.any))
def test_outlines_are_valid_and_cover_exactly_their_cells(mask):
    shape = outline(mask)
    y, x = np.mgrid[:7, :9] + 0.5
    assert shape.is_valid
    assert shape.area == mask.sum()
    assert np.array_equal(shapely.contains_xy(shape, x, y), mask)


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
    assert (glass.labels.any(), glass.describe()) == (False, "No tissue found.")
    for options, cause in [
        ({"mpp": 0.5, "stride": 0}, "stride"),
        ({"mpp": 0.5, "model": "cnn"}, "detecting nuclei"),
        ({"mpp": 8}, "too coarse"),
    ]:
        with pytest.raises(HistonucleiError, match=cause):
            classify_patches(rgb, **options)


def test_patches_are_labelled_by_their_centre_and_nuclear_share(command, tmp_path):
    mask = np.zeros((60, 80), np.uint8)
    cv2.circle(mask, (30, 28), 9, 1, -1)
    for part in ("images", "points", "labels"):
        (tmp_path / part).mkdir()
    rgb = np.array([[230, 170, 200], [70, 50, 130]], np.uint8)[mask]
    Image.fromarray(rgb).save(tmp_path / "images/a.png")
    Image.fromarray(mask).save(tmp_path / "labels/a.png")
    (tmp_path / "points/a.csv").write_text("x,y\n30,28\n")
    (tmp_path / "index.csv").write_text("id,mpp\na,0.5\n")
    [image] = read_dataset(tmp_path)
    patches = nucleus_patches(image, 0.5, 10**6, standardised=False)
    windows = sliding_window_view(mask, (15, 15))
    share, centre = windows.mean(axis=(2, 3)), windows[..., 7, 7] > 0
    counts = [(~centre & (share <= 0.2)).sum(), (centre & (share >= 0.6)).sum()]
    assert np.bincount(patches.labels).tolist() == counts
    assert np.array_equal(patches.pixels[:, 0, 7, 7] < 100, patches.labels)

    file = tmp_path / "m.safetensors"
    command("train", "patches", tmp_path, "-o", file, "--layers", "30,20,10", "--steps", 300)
    assert load_model(file).settings.sizes == (30, 20, 10)
    assert json.loads(command("evaluate", file, tmp_path, "--json"))["balanced_accuracy"] > 0.97


@pytest.mark.parametrize("optimiser", ["adam", "lbfgs"])
def test_pretraining_rebuilds_sparsely_and_tuning_classifies(optimiser):
    rng = np.random.default_rng(0)
    shapes = rng.random((3, 40), np.float32)

    def draw(count):
        labels = rng.integers(3, size=count)
        return shapes[labels], labels

    losses = []
    plan = Plan(
        sizes=(16,), optimiser=optimiser, pretraining_steps=400, tuning_steps=200, rate=0.02
    )
    weights = StackFit(plan, 3).run(lambda n: draw(n)[0], draw, lambda *step: losses.append(step))
    rebuilding = [loss for step, steps, loss in losses if step < 0.6 * steps]
    assert rebuilding[-1] < rebuilding[0] / 2
    assert losses[-1][0] == losses[-1][1]
    assert dense_logits(weights, shapes, 1, "sigmoid").argmax(axis=1).tolist() == [0, 1, 2]


@given(st.lists(st.tuples(st.integers(0, 990), st.integers(0, 750), st.integers(0, 2)), max_size=6))
def test_strokes_come_back_as_they_were_painted(slide_file, tmp_path_factory, dabs):
    workspace, slide = Workspace(tmp_path_factory.mktemp("work")), open_slide(slide_file)
    work, image = SlideWork(slide, workspace), np.zeros((760, 1000), np.uint8)
    work.name_strokes(1, "=tumour")
    work.name_strokes(2, "stroma")
    for x, y, label in dabs:
        image[y : y + 300, x : x + 300] = label
        work.paint(image)
    work.close()
    later = SlideWork(slide, workspace)
    assert later.strokes.classes == ["=tumour", "stroma"]
    assert np.array_equal(later.strokes.image(), image)
    later.close()


def test_a_few_strokes_teach_the_command_the_whole_slide(command, two_tissues, tmp_path):
    path, file = tmp_path / "two.ome.tif", tmp_path / "m.safetensors"
    write_pyramid(path, two_tissues, mpp=0.5)
    assert "Nothing is painted" in command("train", "patches", path, "-o", file, status=1)
    work, image = SlideWork(open_slide(path), Workspace.current()), np.zeros((500, 900), np.uint8)
    for label, (name, x) in enumerate([("tumour", 100), ("stroma", 700)], 1):
        work.name_strokes(label, name)
        image[100:300, x : x + 12] = label
    work.paint(image)
    work.close()
    command("train", "patches", path, "-o", file, "--patch-size", 15, "--steps", 200)
    patches = classify_patches(path, model=file, stride=10)
    assert (patches.classes, patches.stride) == (("tumour", "stroma"), 10)
    assert np.mean(patches.labels[:, :38] == 1) > 0.97
    assert np.mean(patches.labels[:, 42:] == 2) > 0.97
