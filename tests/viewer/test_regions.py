"""Regions, drawn with the mouse and used by the analyses."""

import numpy as np
import pandas as pd
import pytest
import shapely
from qtpy.QtCore import Qt
from window import CTRL

from napari_histonuclei import detect_nuclei
from napari_histonuclei.viewer.layers.regions import Drawing

pytestmark = pytest.mark.gui


def names(user):
    return [region.name for region in user.state.regions]


def select(user, line):
    tree = user.detect.where.regions.list.tree
    tree.setCurrentItem(tree.topLevelItem(line))
    return tree.currentItem()


def test_each_tool_draws_a_region_that_keeps_its_name_and_is_saved(user, slide_file):
    widget, panel = user.detect, user.detect.where.regions
    user.open(slide_file)
    user.press(widget, widget.where.draw_button)
    user.choose(panel.class_choice, "Tumour")
    user.drag((50, 50), (250, 50), (250, 250), (50, 250), (50, 60))
    user.press(widget, panel.tools["Rectangle"])
    user.drag((300, 50), (500, 150))
    user.press(widget, panel.tools["Ellipse"])
    user.drag((600, 50), (800, 250))
    user.choose(panel.class_choice, "Stroma")
    user.press(widget, panel.tools["Polygon"])
    for corner in ((50, 400), (250, 400), (250, 600)):
        user.hover(corner)
        user.click(corner)
    user.key(Qt.Key.Key_Escape)
    user.press(widget, panel.tools["Brush"])
    user.drag((400, 500), (700, 500))
    user.drag((700, 500), (700, 700))
    user.settle()
    assert names(user) == ["Tumour 1", "Tumour 2", "Tumour 3", "Stroma 1", "Stroma 2"]
    areas = [region.shape.area for region in user.state.regions]
    assert areas[:4] == pytest.approx([40_000, 20_000, 31_416, 20_000], rel=0.06)
    assert user.state.regions[4].shape.contains(shapely.MultiPoint([(450, 500), (700, 650)]))

    select(user, 1).setText(0, "A2")
    select(user, 0)
    user.press(widget, panel.delete_button)
    assert names(user) == ["A2", "Tumour 3", "Stroma 1", "Stroma 2"]
    assert user.layer("region names").features["name"].tolist()[-4:-2] == [
        "A2 (Tumour)",
        "Tumour 3",
    ]
    user.key("z", CTRL)
    assert names(user)[:2] == ["Tumour 1", "A2"]

    before = user.state.regions
    user.viewer.layers.clear()
    user.open(slide_file)
    assert user.state.regions == before
    assert len(user.layer("regions").data) == 5


def test_a_region_is_cut_reshaped_and_given_a_margin(user, slide_file):
    widget, panel = user.detect, user.detect.where.regions
    user.open(slide_file)
    user.draw_rectangle((300, 200), (700, 600))
    user.choose(panel.drawing, Drawing.CUT)
    user.draw_rectangle((400, 300), (500, 400))
    [region] = user.state.regions
    assert (region.shape.area, len(region.shape.interiors)) == (150_000, 1)

    user.press(widget, panel.tools["Adjust"])
    user.click((700, 400))
    user.hover((700, 600))
    user.drag((700, 600), (800, 600))
    user.settle()
    [moved] = user.state.regions
    assert (moved.id, len(moved.shape.interiors)) == (region.id, 1)
    assert moved.shape.area == pytest.approx(170_000, rel=0.02)

    user.press(widget, panel.tools["Move"])
    user.click((100, 100))
    assert not panel.delete_button.isEnabled()
    user.click((300, 300))
    assert panel.delete_button.isEnabled()
    user.hover((300, 300))
    user.drag((300, 300), (300, 350))
    user.settle()
    [shifted] = user.state.regions
    assert (shifted.shape ^ shapely.affinity.translate(moved.shape, 0, 50)).area < 3000

    panel.outside.value, panel.inside.value = 50, 0
    user.press(widget, panel.band_button)
    band = user.state.regions[1].shape
    assert band.contains(shapely.Point(210, 400))
    assert band.disjoint(shapely.MultiPoint([(190, 400), (310, 400)]))


def test_counts_leave_out_what_is_excluded_and_say_what_was_searched(
    user, slide_file, tmp_path, choose_file
):
    widget, panel = user.detect, user.detect.where.regions
    user.open(slide_file)
    user.press(widget, widget.where.draw_button)
    user.draw_rectangle((300, 200), (600, 500))
    user.run_detect()
    user.choose(panel.class_choice, "Exclude")
    user.draw_rectangle((300, 200), (450, 500))
    expected = detect_nuclei(slide_file).query("450 <= x < 600 and 200 <= y < 500")
    assert len(user.points.data) == len(expected)

    select(user, 0)
    user.press(widget, panel.delete_button)
    assert "of the slide's tissue was searched" in widget.doubts.text.text()
    choose_file(tmp_path / "counts.csv")
    user.press(widget, widget.counts.export_button)
    [row] = pd.read_csv(tmp_path / "counts.csv").itertuples()
    assert row.nuclei == len(expected)
    assert row.tissue_mm2 == pytest.approx(0.01125, rel=0.03)
    assert row.share_searched < 0.2


def test_a_class_of_a_map_becomes_a_region_that_goes_to_qupath_and_back(
    user, slide_file, tmp_path, choose_file
):
    widget, panel = user.patches, user.patches.where.regions
    user.open(slide_file)
    user.press(widget, widget.classify_button)
    user.choose(widget.map.class_choice, "other")
    user.press(widget, widget.map.region_button)
    [made] = user.state.regions
    assert made.region_class == "other"
    assert made.shape.area > 0.5 * np.count_nonzero(user.layer("patches map").data == 1)

    choose_file(tmp_path / "regions.geojson")
    user.press(widget, panel.export_button)
    user.press(widget, panel.delete_button)
    assert not user.state.regions
    user.press(widget, panel.importing.import_button)
    [back] = user.state.regions
    assert (back.name, back.region_class) == (made.name, made.region_class)
    assert (back.shape ^ made.shape).area < 0.001 * made.shape.area
