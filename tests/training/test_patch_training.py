"""Training and measuring a patch classifier."""

import json

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from napari_histonuclei import classify_patches, load_model, open_slide
from napari_histonuclei.slides.synthetic import write_pyramid
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.folder import StudyFolder
from napari_histonuclei.training.datasets import read_dataset
from napari_histonuclei.training.patches.sets import nucleus_patches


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
    figures = json.loads(command("evaluate", file, tmp_path, "--json"))
    assert figures["balanced_accuracy"] > 0.97
    assert figures["majority_baseline"] == pytest.approx(max(counts) / sum(counts))
    assert "commonest class" in command("evaluate", file, tmp_path)


def test_a_few_strokes_teach_the_command_the_whole_slide(command, two_tissues, tmp_path):
    path, file = tmp_path / "two.ome.tif", tmp_path / "m.safetensors"
    write_pyramid(path, two_tissues, mpp=0.5)
    assert "Nothing is painted" in command("train", "patches", path, "-o", file, status=1)
    document = SlideDocument(open_slide(path), StudyFolder.current())
    document.name_stroke_classes(["tumour", "stroma"])
    strokes = np.zeros((500, 900), np.uint8)
    strokes[100:300, 100:112], strokes[100:300, 700:712] = 1, 2
    document.paint_strokes(strokes)
    document.close()
    command("train", "patches", path, "-o", file, "--patch-size", 15, "--steps", 200)
    patches = classify_patches(path, model=file, stride=10)
    assert (patches.classes, patches.stride) == (("tumour", "stroma"), 10)
    assert np.mean(patches.labels[:, :38] == 1) > 0.97
    assert np.mean(patches.labels[:, 42:] == 2) > 0.97
