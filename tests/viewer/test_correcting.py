"""Correcting points and retraining."""

import json
import shutil
import time

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QCloseEvent
from qtpy.QtTest import QTest
from window import CTRL, User

from napari_histonuclei import open_slide
from napari_histonuclei.models.kinds import Task
from napari_histonuclei.slides.synthetic import synthetic_tissue, write_pyramid
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.viewer.controls import dialogs, workers

pytestmark = pytest.mark.gui


def test_an_edit_that_cannot_be_saved_is_taken_back_with_a_message(user, slide_file):
    user.open(slide_file)
    user.run_detect()
    count = len(user.points.data)
    user.viewer.layers.clear()
    elsewhere = SlideDocument(open_slide(slide_file), user.session.folder)
    user.open(slide_file)
    assert "another window" in user.correct.picker.saved_text.text()
    user.points.remove([0, 1])
    assert len(user.points.data) == len(user.table) == count
    assert "another window" in user.correct.complaint.text()
    user.draw_rectangle((0, 0), (200, 200))
    assert (user.state.regions, len(user.layer("regions").data)) == ((), 0)

    elsewhere.close()
    user.press(user.correct, user.correct.picker.retry_button)
    user.points.remove([0, 1])
    assert len(user.table) == count - 2


def test_import_counts_training_folder_and_another_study(user, slide_file, tmp_path, choose_file):
    widget = user.correct
    ring = [[300, 300], [600, 300], [600, 500], [300, 500], [300, 300]]
    hole = [[400, 350], [500, 350], [500, 450], [400, 450], [400, 350]]
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring, hole]},
            "properties": {"name": "core"},
        },
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [320, 320]},
            "properties": {"classification": {"name": "<i>odd</i>"}},
        },
    ]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    user.open(slide_file)
    user.run_detect()
    choose_file(tmp_path / "a.geojson")
    user.press(widget, widget.importing.import_button)
    choose_file(tmp_path / "counts.csv")
    user.press(widget, widget.counts.export_button)
    odd = (
        pd.read_csv(tmp_path / "counts.csv")
        .set_index(["region", "class"])
        .loc["core", "<i>odd</i>"]
    )
    assert (odd.nuclei, odd.tissue_mm2) == (1, pytest.approx(0.0125, rel=0.02))
    assert widget.counts.table.rowCount() == 3

    choose_file(tmp_path / "elsewhere")
    user.press(widget, widget.retraining.folder_button)
    assert len(list((tmp_path / "elsewhere").glob("corrections*/images/*.png"))) >= 1
    user.press(widget, widget.folder_button)
    assert user.points is None
    choose_file(tmp_path / "workspace")
    user.press(widget, widget.folder_button)
    assert (user.table.source == "person").sum() == 1


@pytest.mark.slow
def test_the_whole_loop_with_mouse_and_keys(user, make_napari_viewer, tmp_path):
    path = tmp_path / "loop.ome.tif"
    rgb, _ = synthetic_tissue(1024, 768, glass=False)
    write_pyramid(path, rgb, mpp=0.5)
    user.open(path)
    user.run_detect()
    count = len(user.table)
    widget = user.correct
    user.press(widget, widget.fields.next_button)
    centre = np.array(user.shown.layers.view().centroid.coords[0])
    first, second, third = user.nuclei_at(centre, 100)[["x", "y"]].to_numpy()[:3]
    gap = next(
        at
        for at in centre + np.mgrid[-60:60:5, -60:60:5].reshape(2, -1).T
        if user.nuclei_at(at, 16).empty
    )

    user.key("2")
    user.click(gap)
    assert user.nuclei_at(gap).source.tolist() == ["person"]
    user.key("3")
    user.click(first)
    user.key(Qt.Key.Key_Delete)
    assert user.nuclei_at(first).empty
    user.drag(second, second + 6)
    assert user.nuclei_at(second).empty
    assert user.nuclei_at(second + 6).source.tolist() == ["person"]
    user.key("z", CTRL)
    assert user.nuclei_at(second).source.tolist() == ["model"]
    user.key("z", CTRL | Qt.KeyboardModifier.ShiftModifier)
    QTest.keyClicks(widget.new_class, "tumour")
    QTest.keyClick(widget.new_class, Qt.Key.Key_Return)
    user.drag(third - 7, third + 7)
    user.key("c")
    assert user.nuclei_at(third)["class"].tolist() == ["tumour"]
    assert len(user.table) == len(user.points.data) == count

    user.viewer.scene.camera.zoom *= 4
    user.key("k")
    assert not user.state.corrections.fields  # most of it was out of sight
    user.key("k")
    assert len(user.state.corrections.fields) == 1

    user.viewer.reset_view()
    user.settle()
    shown = user.shown.nuclei.shown
    columns, rows = shown.xy.round().astype(int).T
    palest_last = np.argsort(rgb[rows, columns, 1])
    for name, chosen in (("dark", palest_last[:20]), ("pale", palest_last[-20:])):
        QTest.keyClicks(widget.new_class, name)
        QTest.keyClick(widget.new_class, Qt.Key.Key_Return)
        is_chosen = np.isin(user.shown.nuclei.shown.places, shown.places[chosen])
        user.points.selected_data = set(np.flatnonzero(is_chosen).tolist())
        user.key("c")
    user.press(widget, widget.retraining.retrain_button)
    assert "now in the list" in widget.retraining.result_text.text()
    user.press(widget, widget.retraining.use_button)
    assert user.detect.models.load().card.parent == "cnn"
    assert user.detect.result_text.text().startswith("my detector")
    assert (user.table["class"] == "dark").sum() > 40
    assert user.nuclei_at(first, 6).empty
    assert len(user.nuclei_at(gap, 6)) == len(user.nuclei_at(second + 6, 6)) == 1
    user.press(widget, widget.retraining.back_button)
    assert user.detect.result_text.text().startswith("All nuclei (H&E)")

    before = user.table
    user.viewer.layers.clear()
    user.viewer.window._qt_window.hide()
    later = User(make_napari_viewer(show=True), user.qtbot)
    later.open(shutil.move(path, tmp_path / "renamed.tif"))
    pd.testing.assert_frame_equal(later.table, before)
    assert len(later.points.data) == count
    assert "Checked fields: 1" in later.correct.fields.tally_text.text()


def test_nothing_to_learn_and_cancel_make_no_model(user, slide_file):
    user.open(slide_file)
    user.run_detect()
    panel = user.correct.retraining
    user.press(user.correct, panel.retrain_button)
    assert "no corrections yet" in panel.jobs.message.text()
    user.points.remove([0])
    panel.retrain_button.click()
    panel.jobs.cancel_button.click()
    user.settle()
    assert not user.session.folder.model_files(Task.DETECT)


def test_closing_during_work_asks_first_and_then_stops_it(user, monkeypatch):
    def endless(worker):
        while True:
            worker.progress(0, 1)
            time.sleep(0.01)

    jobs, window = user.correct.retraining.jobs, user.viewer.window._qt_window
    jobs.start("Retraining…", endless)
    answers = [True, False]
    monkeypatch.setattr(dialogs, "ask_yes", lambda *_: answers.pop())
    monkeypatch.setattr(QCloseEvent, "spontaneous", lambda _: True, raising=False)
    guard = window.findChild(workers._CloseGuard)
    assert guard.eventFilter(window, QCloseEvent())
    user.qtbot.wait(100)
    assert jobs.busy
    assert not guard.eventFilter(window, QCloseEvent())
    user.settle()
    assert jobs.message.text() == "Cancelled."
