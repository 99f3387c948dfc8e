"""The Measure nuclei widget, in a real window."""

import json

import numpy as np
import pandas as pd
import pytest
from qtpy.QtWidgets import QToolTip

from napari_histonuclei import measure_nuclei, summarise
from napari_histonuclei.core.rays import RAYS
from napari_histonuclei.slides.synthetic import write_pyramid

pytestmark = pytest.mark.gui


@pytest.fixture
def measure(alone, slide_file, detect_into):
    """The widget, docked alone, on a slide whose nuclei have been detected."""
    widget = alone.dock("Measure nuclei")
    alone.open(slide_file)
    detect_into(alone.shown.document)
    alone.settle()
    return widget


def outlined(user):
    """Wait for the outlines, and give the measurements of the nuclei in view."""
    view = user.shown.measured
    user.qtbot.waitUntil(lambda: view.is_settled, timeout=60_000)
    columns = {name: one for name, one in view.nuclei.columns.items() if one.ndim == 1}
    return pd.DataFrame({"x": view.nuclei["x"], "y": view.nuclei["y"], **columns})


def assert_same_measurements(given, expected):
    names = [
        "x",
        "y",
        *expected.loc[:, "area_um2":].columns.drop("outline"),
        "nearest_neighbour_um",
    ]
    given, expected = (one.sort_values(["y", "x"])[names] for one in (given, expected))
    np.testing.assert_allclose(given.to_numpy(float), expected.to_numpy(float), atol=1e-4)


def test_outlines_follow_a_pan_an_edit_and_the_threshold(alone, measure, slide_file):
    def check():
        shown, expected = outlined(alone), measure_nuclei(slide_file, alone.table)
        left, top, right, bottom = alone.shown.layers.view().bounds
        expected = expected[expected.x.between(left, right) & expected.y.between(top, bottom)]
        assert len(expected) > 10
        assert_same_measurements(shown, expected)
        assert len(alone.layer("outlines").data) == RAYS * len(expected)
        return shown

    alone.shown.layers.look_at((300, 250, 550, 500))
    measure.outlining.tick.click()
    outlined(alone)
    alone.shown.layers.look_at((400, 300, 650, 550))
    x, y = outlined(alone)[["x", "y"]].iloc[20]
    alone.points.add([y, x + 9])
    check()
    alone.shown.document.set_threshold(alone.table.score.quantile(0.2))
    shown = check()

    largest = shown.loc[shown.area_um2.idxmax()]
    alone.hover((largest.x, largest.y))
    assert f"Area (µm²): {largest.area_um2:.1f}" in QToolTip.text()
    QToolTip.hideText()

    alone.choose(measure.outlining.colour_by, "Area (µm²)")
    measure.outlining.range.setValue((20, 40))
    alone.qtbot.waitUntil(lambda: "At least" in measure.outlining.range_text.text())
    least = float(measure.outlining.range_text.text().split()[2].rstrip(":"))
    count = ((shown.area_um2 >= least) & ~shown.on_edge).sum()
    assert f": {count} of " in measure.outlining.range_text.text()
    assert len(alone.layer("outlines").data) == RAYS * count

    alone.shown.layers.look_at((3000, 3000, 3200, 3200))
    assert outlined(alone).empty
    assert measure.outlining.note.text() == ""
    alone.shown.layers.look_at((-9000, -9000, 9000, 9000))
    assert outlined(alone).empty
    assert "Zoom in" in measure.outlining.note.text()
    alone.viewer.layers.remove(alone.layer("outlines"))
    assert not measure.outlining.tick.isChecked()


def test_figures_are_those_of_measure_nuclei_and_go_when_outdated(
    alone, measure, slide_file, rgb, choose_file, tmp_path
):
    def shown_row():
        return [measure.sizes.table.item(0, column).text() for column in range(1, 5)]

    def expected_row(summary):
        figures = summary[["nuclei_measured", "median_area_um2", "sd_area_um2", "pleomorphism"]]
        return "{:,.0f} {:.1f} {:.1f} {:.2f}".format(*figures.iloc[0]).split()

    def export(button, name):
        choose_file(tmp_path / name)
        alone.press(measure, button)
        return tmp_path / name

    alone.press(measure, measure.measure_button)
    expected = measure_nuclei(slide_file, alone.table)
    assert shown_row() == expected_row(summarise(expected, slide=slide_file))
    assert_same_measurements(pd.read_csv(export(measure.export_button, "nuclei.csv")), expected)
    features = json.loads(export(measure.export_button, "nuclei.geojson").read_text())["features"]
    assert [one["geometry"]["type"] for one in features] == ["Polygon"] * len(expected)

    alone.press(measure, measure.gallery.buttons[0])
    largest = expected[~expected.on_edge].nlargest(1, "area_um2")[["x", "y"]]
    assert np.allclose(alone.shown.layers.view().centroid.coords, largest, atol=1)

    # A region changes the figures, but needs no new measuring.
    alone.draw_rectangle((100, 100), (500, 400))
    in_region = summarise(expected, alone.state.regions, slide=slide_file)
    assert shown_row() == expected_row(in_region)
    statistics = pd.read_csv(export(measure.statistics_button, "statistics.csv"))
    assert statistics.query("level == 'region'").p90_length_um.item() == in_region.p90_length_um[0]

    alone.points.add([5, 5])
    assert not measure.export_button.isVisible()
    assert measure.sizes.table.rowCount() == 0
    alone.settle()
    assert "out of date" in measure.doubts.text()
    alone.shown.undo()
    alone.settle()
    assert shown_row() == expected_row(in_region)

    write_pyramid(other := tmp_path / "other.ome.tif", rgb[:300], mpp=0.5)
    alone.open(other)
    assert not measure.export_button.isVisible()
    assert measure.result_text.text() == measure.doubts.text() == ""
    assert "Outlines" not in alone.viewer.layers
