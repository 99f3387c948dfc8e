"""Classify patches, Predict subtype, log-cnn and batch results, in a real window."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tifffile
from window import CTRL

from napari_histonuclei import classify_patches, detect_nuclei
from napari_histonuclei.slides.synthetic import write_pyramid
from napari_histonuclei.training.patches import train as patches
from napari_histonuclei.viewer.panels.where import THE_REGIONS
from napari_histonuclei.viewer.widgets import detect as detect_widget

pytestmark = pytest.mark.gui


def value_at(layer, image, xy):
    row, column = np.rint(layer.world_to_data(image.data_to_world(xy[::-1]))).astype(int)
    return layer.data[row, column]


def test_the_overlay_lies_on_the_nuclei_of_a_turned_layer_and_exports(
    user, drawn, tmp_path, choose_file
):
    rgb, centres = drawn
    widget = user.patches
    image = user.viewer.add_image(rgb.copy(), scale=(0.5, 0.5), rotate=20, units="µm")
    user.settle()
    user.press(widget, widget.where.draw_button)
    user.draw_rectangle((300, 200), (700, 500))
    user.press(widget, widget.classify_button)
    inside = centres[((centres > [305, 205]) & (centres < [695, 495])).all(axis=1)]
    labels = user.layer("patches map")
    assert np.mean([value_at(labels, image, xy) == 2 for xy in inside]) > 0.95
    assert np.mean(labels.data == 2) < 0.3
    assert widget.legend.isVisible()
    widget.map.choice.setCurrentText("Probability of nucleus")
    levels = user.layer("patches probability")
    assert (levels.visible, labels.visible) == (True, False)
    assert np.median([value_at(levels, image, xy) for xy in inside]) > 230
    choose_file(tmp_path / "map")
    user.press(widget, widget.export_button)
    assert np.array_equal(tifffile.imread(tmp_path / "map.ome.tif"), labels.data)


def test_strokes_are_painted_learned_undone_and_kept(user, two_tissues, tmp_path, monkeypatch):
    monkeypatch.setitem(patches._FOR_STROKES, "tuning_steps", 200)
    widget, teaching, path = user.patches, user.patches.teaching, tmp_path / "two.ome.tif"
    write_pyramid(path, two_tissues, mpp=0.5)
    image = user.open(path)
    user.press(widget, teaching.train_button)
    assert "at least two classes" in widget.jobs.message.text()
    for line, x in enumerate((100, 700)):
        teaching.classes.setCurrentRow(line)
        user.press(widget, teaching.paint_button)
        user.drag(np.array([x, 100]), np.array([x, 350]))
    user.drag(np.array([250, 100]), np.array([250, 350]))
    assert user.state.strokes.image()[200, 250] == 2
    user.key("z", CTRL)
    assert user.state.strokes.image()[200, [100, 250, 700]].tolist() == [1, 0, 2]
    teaching.patch_size.value = 15
    user.press(widget, teaching.train_button)
    user.settle()
    assert widget.models.load().card.classes == ("tumour", "stroma")
    overlay = user.layer("patches map")
    assert [value_at(overlay, image, (x, 430)) for x in (300, 500)] == [1, 2]
    assert np.array_equal(overlay.data, classify_patches(path, model=widget.models.load()))

    painted = user.layer("strokes").data.copy()
    user.viewer.layers.clear()
    user.open(path)
    assert np.array_equal(user.layer("strokes").data, painted)


def test_a_subtype_model_is_trained_and_each_shape_gets_its_row(
    user, cases, backbone, two_tissues, tmp_path, choose_file
):
    widget = user.subtype
    write_pyramid(tmp_path / "two.ome.tif", two_tissues, mpp=0.5)
    image = user.open(tmp_path / "two.ome.tif")
    user.press(widget, widget.predict_button)
    assert "Choose a model" in widget.jobs.message.text()
    widget.training.backbone.value = str(backbone)
    choose_file(cases)
    user.press(widget, widget.training.train_button)
    assert "12 unseen patients" in widget.training.result_text.text()
    assert widget.training.confusion.isVisible()
    assert "unseen patients" in widget.models.card_text.text()

    widget.where.choice.setCurrentText(THE_REGIONS)
    user.draw_rectangle((0, 0), (380, 400))
    user.draw_rectangle((480, 100), (880, 490))
    user.press(widget, widget.predict_button)
    rows = [widget.answers.item(line).text() for line in range(widget.answers.count())]
    assert rows == ["Region 1: cellular", "Region 2: fibrous"]
    classes = user.layer("subtype map")
    down = range(120, 480, 40)
    shown = [{value_at(classes, image, (x, y)) for y in down} - {0} for x in (200, 430, 700)]
    assert shown == [{1}, set(), {2}]
    widget.answers.setCurrentRow(1)
    assert "fibrous" in widget.answer_text.text()
    user.press(widget, widget.tiles.buttons[0])
    view = user.shown.layers.view()
    assert view.centroid.x > 480
    assert view.area < 300**2
    choose_file(tmp_path / "table")
    user.press(widget, widget.export_button)
    assert pd.read_csv(tmp_path / "table.csv").prediction.tolist() == ["cellular", "fibrous"]


def test_a_long_run_of_log_cnn_says_how_long_and_waits(user, rgb, tmp_path, monkeypatch):
    monkeypatch.setattr(detect_widget, "LONG_SECONDS", 0)
    write_pyramid(tmp_path / "small.ome.tif", rgb[300:500, 400:600], mpp=0.5)
    user.open(tmp_path / "small.ome.tif")
    user.choose(user.detect.models.choice, "log-cnn")
    user.run_detect()
    assert "will take about" in user.detect.jobs.message.text()
    assert not user.state.runs
    user.press(user.detect, user.detect.confirm_button)
    assert len(user.table) == len(detect_nuclei(tmp_path / "small.ome.tif", model="log-cnn")) > 5


def test_a_batch_result_opens_for_correction(user, command, slide_file, tmp_path, choose_file):
    command("detect", slide_file, "-o", tmp_path / "out")
    choose_file(tmp_path / "out/case.ome.nuclei.csv")
    user.press(user.detect, user.detect.picker.open_button)
    count = len(pd.read_csv(tmp_path / "out/case.ome.nuclei.csv"))
    assert len(user.points.data) == count
    user.points.remove([0])
    user.viewer.layers.clear()
    user.press(user.detect, user.detect.picker.open_button)
    assert len(user.table) == count - 1


def test_a_backbone_loads_once_the_graphics_driver_has(subtype_model):
    script = (
        "import sys, napari, napari_histonuclei as h\n"
        "napari.Viewer().screenshot()\n"
        "h.load_model(sys.argv[1]).method('cpu')\n"
        "print('loaded')"
    )
    assert subprocess.check_output([sys.executable, "-c", script, subtype_model]) == b"loaded\n"
