"""Opening slides, and what follows them from one to the next."""

import napari
import numpy as np
import pandas as pd
import pytest
import tifffile
from napari.layers import Points
from PIL import Image

from napari_histonuclei.slides.synthetic import write_pyramid
from napari_histonuclei.training.detection.metrics import score_points
from napari_histonuclei.viewer.launch import PLUGIN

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


def test_one_slide_shows_at_a_time_and_each_gets_its_own_work_back(
    user, slide_file, two_tissues, tmp_path
):
    write_pyramid(tmp_path / "other.ome.tif", two_tissues, mpp=0.5)
    user.open(slide_file)
    user.draw_rectangle((300, 200), (600, 500))
    user.run_detect()
    user.press(user.patches, user.patches.classify_button)
    user.press(user.stains, user.stains.separate_button)
    texts = (user.detect.result_text, user.patches.result_text, user.stains.origin_text)
    said, points = [one.text() for one in texts], len(user.points.data)
    labels = user.layer("patches map").data

    user.open(tmp_path / "other.ome.tif")
    assert [layer.name for layer in user.viewer.layers] == ["other.ome.tif"]
    assert [one.text() for one in texts] == ["", "", ""]
    assert not user.patches.legend.isVisible()

    user.open(slide_file)
    assert [one.text() for one in texts] == said
    assert len(user.points.data) == points > 0
    assert np.array_equal(user.layer("patches map").data, labels)
    assert len(user.layer("regions").data) == 1

    user.viewer.scene.camera.center = (0, 50, 50)
    user.viewer.layers.remove(user.shown.image)  # while the pan is still being followed
    user.settle()
    assert not user.viewer.layers


def test_a_pixel_size_rescales_only_its_own_slide(user, rgb):
    other = user.viewer.add_image(rgb[:300].copy())
    drawn_on_other = user.viewer.add_points([[5, 5]])
    image = user.viewer.add_image(rgb.copy())
    user.session.show_layer(image)
    user.press(user.detect, user.detect.picker.button_40x)
    assert user.shown.slide.mpp == 0.25
    assert tuple(other.scale) == tuple(drawn_on_other.scale) == (1, 1)


@pytest.mark.parametrize(
    ("name", "button", "role"),
    [
        ("Stains", "separate_button", "first stain"),
        ("Detect nuclei", "detect_button", "nuclei"),
        ("Correct and retrain", "add_button", "nuclei"),
        ("Classify patches", "classify_button", "patches map"),
        ("Predict subtype", "predict_button", "subtype map"),
    ],
)
def test_each_widget_works_docked_alone(alone, slide_file, request, name, button, role):
    widget = alone.dock(name)
    alone.open(slide_file)
    if name == "Predict subtype":
        alone.add_model(widget.models, request.getfixturevalue("subtype_model"))
    alone.press(widget, getattr(widget, button))
    assert widget.jobs.message.text() == ""
    result = widget.session.shown.state.result("subtype")
    assert result or widget.session.shown.layers.get(role) is not None
