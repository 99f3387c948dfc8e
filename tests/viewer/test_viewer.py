"""The plugin in a real window."""

import json
import shutil
import threading

import napari
import numpy as np
import pandas as pd
import pytest
import tifffile
from napari.layers import Points
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from window import CTRL, User

from napari_histonuclei import Stains, detect_nuclei
from napari_histonuclei.analyses.detection.job import DetectionJob
from napari_histonuclei.models.kinds import Task
from napari_histonuclei.slides.synthetic import synthetic_tissue, write_pyramid
from napari_histonuclei.training.detection import retraining
from napari_histonuclei.training.detection.metrics import score_points
from napari_histonuclei.training.detection.recipes import RECIPES
from napari_histonuclei.viewer.launch import PLUGIN
from napari_histonuclei.viewer.layers import nuclei as nuclei_view
from napari_histonuclei.viewer.panels.where import CURRENT_VIEW, THE_REGIONS

pytestmark = pytest.mark.gui


def test_the_reader_gives_a_lazy_pyramid_in_microns(user, slide_file, tmp_path, choose_file):
    layer = user.open(slide_file.rename(tmp_path / "CASE.TIF"))
    assert layer.multiscale
    assert not isinstance(layer.data[0], np.ndarray)
    assert (tuple(layer.scale), str(layer.units[0])) == ((0.5, 0.5), "micrometer")
    assert user.viewer.canvas.overlays.scale_bar.visible
    user.viewer.layers.clear()
    choose_file(tmp_path / "CASE.TIF")
    user.press(user.detect, user.detect.picker.open_button)
    assert user.shown.slide.mpp == 0.5


def test_the_synthetic_sample_opens_from_the_menu(user):
    [layer] = user.viewer.open_sample(PLUGIN, "synthetic")
    assert "Synthetic" in layer.name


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
    assert density.data.sum() * 0.032**2 == pytest.approx(len(user.table), rel=0.02)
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


def test_results_land_on_a_turned_layer_from_another_reader(user, drawn):
    rgb, centres = drawn
    image = user.viewer.add_image(
        rgb.copy(), scale=(0.0005, 0.0005), translate=(0.3, -1), rotate=30, units="mm"
    )
    user.settle()
    user.run_detect()
    image.translate = (2, 2)
    world = [user.points.data_to_world(point) for point in user.points.data]
    landed = np.array([image.world_to_data(point)[::-1] for point in world])
    assert score_points(landed, centres, mpp=0.5).f1 > 0.95


def test_an_unknown_pixel_size_is_asked_for_and_remembered(user, rgb, tmp_path):
    Image.fromarray(rgb).save(tmp_path / "snap.png", dpi=(96, 96))
    layer = user.open(tmp_path / "snap.png")
    shapes = user.viewer.add_shapes([[[0, 0], [760, 1000]]], shape_type="rectangle")
    user.run_detect()
    assert "20x or 40x" in user.detect.jobs.message.text()
    user.press(user.detect, user.detect.picker.button_20x)
    assert tuple(layer.scale) == tuple(shapes.scale) == (0.5, 0.5)
    user.run_detect()
    count = len(user.points.data)
    user.viewer.layers.clear()
    user.open(tmp_path / "snap.png")
    assert "set by you" in user.detect.picker.size_text.text()
    assert len(user.points.data) == count > 0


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


def test_stains_are_separated_edited_saved_and_loaded(user, slide_file, tmp_path, choose_file):
    widget = user.stains
    user.open(slide_file)
    user.press(widget, widget.separate_button)
    assert {"hematoxylin", "eosin", "residual", "normalised"} < {
        layer.name for layer in user.viewer.layers
    }
    assert "Macenko" in widget.origin_text.text()
    assert widget.plot.isVisible()
    before = np.asarray(user.viewer.layers["eosin"].data[0])

    widget.boxes[1][2].value = 0.6
    user.press(widget, widget.apply_button)
    assert not np.allclose(user.viewer.layers["eosin"].data[0], before, atol=0.01)
    choose_file(tmp_path / "mine.json")
    user.press(widget, widget.save_button)
    widget.method.setCurrentText("Standard H-DAB")
    user.press(widget, widget.separate_button)
    assert "DAB" in user.viewer.layers
    user.press(widget, widget.load_button)
    assert user.state.stains.vectors == Stains.load(tmp_path / "mine.json").vectors
    assert len(user.viewer.layers) == 5


def test_work_follows_the_file_between_readers_and_regions_stay_with_their_slide(
    user, slide_file, rgb, tmp_path
):
    tifffile.imwrite(tmp_path / "flat.tif", rgb, resolution=(2e4, 2e4), resolutionunit="centimeter")
    user.open(tmp_path / "flat.tif")
    user.run_detect()
    user.points.remove([0, 1])
    before = user.table
    user.viewer.layers.clear()
    user.viewer.open(tmp_path / "flat.tif", plugin="napari")
    user.settle()
    pd.testing.assert_frame_equal(user.table, before)
    user.draw_rectangle((0, 0), (99, 99))
    assert user.state.regions
    user.open(slide_file)
    assert not user.state.regions


def test_duplicated_layers_are_ordinary_ones(user, slide_file, tmp_path):
    from napari.layers._layer_actions import _duplicate_layer

    image = user.open(slide_file)
    user.run_detect()
    user.viewer.layers.selection = {image, user.points}
    _duplicate_layer(user.viewer.layers)
    copy = next(
        one for one in user.viewer.layers if isinstance(one, Points) and one is not user.points
    )
    copy.remove(list(range(5, len(copy.data))))
    napari.save_layers(str(tmp_path / "copy.csv"), [copy], plugin=PLUGIN)
    assert len(pd.read_csv(tmp_path / "copy.csv")) == 5 < user.state.table.count()


def test_an_edit_that_cannot_be_saved_is_taken_back_with_a_message(user, slide_file):
    user.open(slide_file)
    user.run_detect()
    count = len(user.points.data)
    user.open(slide_file)
    assert "another window" in user.correct.picker.saved_text.text()
    user.points.remove([0, 1])
    assert len(user.points.data) == len(user.table) == count
    assert "another window" in user.correct.jobs.message.text()


def test_import_counts_training_folder_and_workspace(user, slide_file, tmp_path, choose_file):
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
        .loc["core 1", "<i>odd</i>"]
    )
    assert (odd.nuclei, odd.tissue_mm2) == (1, pytest.approx(0.0125, rel=0.02))
    user.qtbot.waitUntil(lambda: widget.counts.table.rowCount() == 6)

    choose_file(tmp_path / "elsewhere")
    user.press(widget, widget.retraining.folder_button)
    assert len(list((tmp_path / "elsewhere").glob("corrections*/images/*.png"))) == 1
    user.press(widget, widget.folder_button)
    assert len(user.points.data) == 0
    choose_file(tmp_path / "workspace")
    user.press(widget, widget.folder_button)
    assert (user.table.source == "person").sum() == 1


def test_the_whole_loop_with_mouse_and_keys(user, make_napari_viewer, tmp_path, monkeypatch):
    monkeypatch.setitem(RECIPES, "heatmap", RECIPES["heatmap"]._replace(retraining_steps=20))
    monkeypatch.setattr(retraining, "_FEWEST_TO_TELL", 10)
    path = tmp_path / "loop.ome.tif"
    write_pyramid(path, synthetic_tissue(1024, 768, glass=False)[0], mpp=0.5)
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
    for _ in range(4):
        user.key("k")
        user.key("n")
    assert len(user.state.corrections.fields) == 4
    monkeypatch.setattr(retraining.Retrained, "no_worse", True)
    user.press(widget, widget.retraining.retrain_button)
    assert "before" in widget.retraining.result_text.text()
    assert len(widget.retraining.losses) == 20
    user.press(widget, widget.retraining.use_button)
    assert user.detect.models.load().card.parent == "cnn"
    assert user.detect.result_text.text().startswith("my detector: ")
    assert user.nuclei_at(first, 6).empty
    assert len(user.nuclei_at(gap, 6)) == len(user.nuclei_at(second + 6, 6)) == 1
    user.press(widget, widget.retraining.back_button)
    assert user.detect.result_text.text().startswith("cnn: ")

    before = user.table
    user.viewer.layers.clear()
    user.viewer.window._qt_window.hide()
    later = User(make_napari_viewer(show=True), user.qtbot)
    later.open(shutil.move(path, tmp_path / "renamed.tif"))
    pd.testing.assert_frame_equal(later.table, before)
    assert len(later.points.data) == count
    assert "Checked fields: 4" in later.correct.fields.tally_text.text()


def test_a_worse_model_is_listed_but_not_offered_and_cancel_makes_none(
    user, slide_file, monkeypatch
):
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

    good, bad = (score_points(np.zeros((n, 2)), np.zeros((1, 2)), mpp=1) for n in (1, 5))
    monkeypatch.setattr(
        retraining, "retrain", lambda parent, *_, **__: retraining.Retrained(parent, (good, bad), 1)
    )
    user.press(user.correct, panel.retrain_button)
    assert "is worse" in panel.result_text.text()
    assert panel.use_button.isHidden()
    assert user.detect.models.name == "cnn"
    assert user.detect.models.choice.findText("my detector") > 0
