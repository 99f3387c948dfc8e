"""The Detect nuclei widget."""

import json
import threading

import napari
import numpy as np
import pandas as pd
import pytest
import tifffile
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication
from window import CTRL, PLAIN

from napari_histonuclei import detect_nuclei
from napari_histonuclei.analyses.detection.job import DetectionJob
from napari_histonuclei.slides.synthetic import write_pyramid
from napari_histonuclei.viewer.controls import dialogs
from napari_histonuclei.viewer.launch import PLUGIN
from napari_histonuclei.viewer.layers import nuclei as nuclei_view
from napari_histonuclei.viewer.panels.where import CURRENT_VIEW, THE_REGIONS

pytestmark = pytest.mark.gui


def test_detect_refilter_and_export(user, slide_file, tmp_path, choose_file, monkeypatch):
    user.open(slide_file)
    user.run_detect()
    expected = detect_nuclei(slide_file)
    assert len(user.points.data) == len(expected)
    assert f"{len(expected)} nuclei" in user.detect.result_text.text()
    assert f"{expected.attrs['nuclei_per_mm2']:,.0f} per mm²" in user.detect.result_text.text()

    stricter = detect_nuclei(slide_file, threshold=0.75)
    monkeypatch.setattr(DetectionJob, "__call__", None)
    user.detect.threshold.setValue(75)
    user.settle()
    assert len(user.points.data) == len(stricter) < len(expected)
    choose_file(tmp_path / "nuclei")
    user.press(user.detect, user.detect.export_button)
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "nuclei.csv").drop(columns="source"), stricter
    )


def test_many_nuclei_show_as_density_or_in_part_but_save_whole(
    user, slide_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(nuclei_view, "MOST_POINTS", 100)
    user.open(slide_file)
    user.run_detect()
    density = user.layer("density")
    assert density.visible
    assert len(user.points.data) == 0
    per_mm2 = user.state.table.summary().nuclei_per_mm2
    assert np.nanmean(density.data) == pytest.approx(per_mm2, rel=0.1)
    user.viewer.scene.camera.zoom *= 5
    user.settle()
    assert not density.visible
    assert 0 < len(user.points.data) <= 100
    assert "in view only" in user.points.name
    napari.save_layers(str(tmp_path / "all.geojson"), [user.points], plugin=PLUGIN)
    assert (
        len(json.loads((tmp_path / "all.geojson").read_text())["features"]) == len(user.table) > 100
    )


def test_the_view_and_drawn_shapes_limit_the_search(user, slide_file):
    user.open(slide_file)
    user.detect.where.choice.setCurrentText(THE_REGIONS)
    user.run_detect()
    assert "Nothing is drawn" in user.detect.jobs.message.text()
    user.press(user.detect, user.detect.where.draw_button)
    user.draw_rectangle((200, 300), (350, 500))
    user.run_detect()
    assert len(user.table) == len(
        detect_nuclei(slide_file).query("200 <= x < 350 and 300 <= y < 500")
    )

    user.detect.where.choice.setCurrentText(CURRENT_VIEW)
    user.viewer.scene.camera.center, user.viewer.scene.camera.zoom = (0, 190, 330), 8
    user.run_detect()
    half_width, half_height = user.canvas.width() / 8, user.canvas.height() / 8
    in_view = detect_nuclei(slide_file).query(
        f"abs(x - 660) < {half_width} and abs(y - 380) < {half_height}"
    )
    assert len(user.table.query("x > 400")) == len(in_view) > 0


def test_a_failure_is_a_message_and_the_widget_stays_usable(
    user, slide_file, rgb, tmp_path, monkeypatch
):
    user.run_detect()
    assert user.detect.jobs.message.text() == "Open a slide first."
    tifffile.imwrite(tmp_path / "grey.tif", rgb[..., 0])
    assert user.open(tmp_path / "grey.tif").data.shape == rgb.shape[:2]
    user.run_detect()
    assert "greyscale" in user.detect.jobs.message.text()

    def fail(*_):
        raise RuntimeError("out of memory")

    user.open(slide_file)
    with monkeypatch.context() as patch:
        patch.setattr(DetectionJob, "__call__", fail)
        user.run_detect()
    assert "out of memory" in user.detect.jobs.message.text()
    user.run_detect()
    assert len(user.points.data) > 100


@pytest.mark.parametrize("ending", ["cancel", "close"])
def test_points_stream_in_and_a_run_can_be_ended(user, rgb, tmp_path, monkeypatch, ending):
    write_pyramid(tmp_path / "wide.ome.tif", np.tile(rgb, (1, 12, 1)), mpp=0.5)
    layer = user.open(tmp_path / "wide.ome.tif")
    go_on, started, analyse = threading.Event(), [], DetectionJob.__call__

    def gated(job, tile):
        started.append(tile)
        assert tile.column == 0 or go_on.wait(30)
        return analyse(job, tile)

    monkeypatch.setattr(DetectionJob, "__call__", gated)
    user.detect.machine.workers.value = 1
    user.detect.detect_button.click()
    user.qtbot.waitUntil(lambda: len(user.points.data) > 0, timeout=30_000)
    user.detect.jobs.cancel_button.click() if ending == "cancel" else user.viewer.layers.remove(
        layer
    )
    go_on.set()
    user.settle()
    assert len(started) < 7
    assert user.detect.detect_button.isEnabled()
    assert (
        "Cancelled" in user.detect.jobs.message.text()
        if ending == "cancel"
        else not len(user.viewer.layers)
    )


def test_tissue_that_the_user_erases_is_not_searched(user, slide_file):
    user.open(slide_file)
    user.run_detect()
    user.press(user.detect, user.detect.tissue.show_button)
    mask = user.layer("tissue")
    mask.data[:, :125] = 0
    user.detect.tissue.sensitivity.setValue(70)
    user.settle()
    user.run_detect()
    assert 495 < user.table.x.min() < 540
    user.viewer.layers.clear()
    user.open(slide_file)
    assert not user.layer("tissue").data[:, :125].any()


def test_the_points_and_the_words_agree_on_the_detector(user, slide_file):
    widget = user.detect
    user.open(slide_file)
    user.run_detect()
    by_cnn = len(user.points.data)
    user.choose(widget.models.choice, "log")
    widget.smallest.value, widget.largest.value = 14, 20
    user.run_detect()
    by_log = len(user.points.data)
    assert by_log != by_cnn
    for name, title, count in (("cnn", "All nuclei", by_cnn), ("log", "Dark round", by_log)):
        user.choose(widget.models.choice, name)
        assert len(user.points.data) == count
        assert widget.result_text.text().startswith(title)
        assert f"{count} nuclei" in widget.result_text.text()


def test_the_wheel_only_scrolls_and_the_density_map_goes_with_the_points(user, slide_file):
    user.open(slide_file)
    user.run_detect()
    slider, before = user.detect.threshold, user.state.run.threshold
    at, turn = slider.rect().center().toPointF(), QPoint(0, 360)
    wheel = QWheelEvent(
        at, at, turn, turn, Qt.MouseButton.NoButton, PLAIN, Qt.ScrollPhase.NoScrollPhase, False
    )
    QApplication.sendEvent(slider, wheel)
    assert user.state.run.threshold == before

    user.detect.legend.density.setChecked(True)
    assert user.layer("density").visible
    user.viewer.layers.remove(user.points)
    user.settle()
    assert user.layer("density") is None
    user.press(user.detect, user.detect.picker.restore_button)
    assert len(user.points.data) == len(user.table)
    assert user.detect.picker.restore_button.isHidden()


def test_classes_are_hidden_renamed_and_merged_from_the_legend(user, slide_file, monkeypatch):
    widget, legend = user.detect, user.detect.legend
    user.open(slide_file)
    user.choose(widget.models.choice, "cnn-breast")
    user.run_detect()
    counts = user.table["class"].value_counts()
    [tumour] = legend.list.findItems("tumour", Qt.MatchFlag.MatchExactly)
    tumour.setCheckState(Qt.CheckState.Unchecked)
    assert len(user.points.data) == counts.sum() - counts["tumour"] < len(user.table)
    tumour.setCheckState(Qt.CheckState.Checked)

    legend.list.setCurrentItem(tumour)
    monkeypatch.setattr(dialogs, "ask_text", lambda *_: "Stroma")
    monkeypatch.setattr(dialogs, "ask_yes", lambda *_: True)
    user.press(widget, legend.rename_button)
    merged = (user.points.features["class"].str.lower() == "stroma").sum()
    assert merged == counts["tumour"] + counts["stroma"]
    user.key("z", CTRL)
    assert user.table["class"].value_counts().equals(counts)


def test_one_click_takes_the_pixel_size_that_a_warning_suggests(user, rgb, tmp_path):
    write_pyramid(tmp_path / "wrong.ome.tif", rgb, mpp=0.125)
    user.open(tmp_path / "wrong.ome.tif")
    user.run_detect()
    assert "pixel" in user.detect.doubts.text.text()
    user.press(user.detect, user.detect.doubts.accept_button)
    assert 0.3 < user.shown.slide.mpp < 0.8
    assert len(user.table) == pytest.approx(len(detect_nuclei(rgb, mpp=0.5)), rel=0.1)
    assert not user.detect.doubts.isVisible()
