import pytest
import shapely
import tifffile
from drawn_arrays import MPP, draw_array
from qtpy.QtCore import Qt
from window import CTRL

pytestmark = pytest.mark.gui


def test_cores_are_found_and_mended_with_the_mouse_and_each_step_is_undone(user, tmp_path):
    places = draw_array(rows=3, columns=4).cores
    path, size = tmp_path / "array.ome.tif", {"PhysicalSizeX": MPP, "PhysicalSizeY": MPP}
    tifffile.imwrite(path, draw_array(rows=3, columns=4, absent=["B2"]).rgb(), metadata=size)
    user.open(path)
    user.detect.where.section.expand()
    user.settle()
    panel = user.detect.where.regions.microarray

    def name_at(place):
        point = shapely.Point(places[place])
        return next((one.name for one in user.state.regions if one.shape.covers(point)), None)

    user.press(user.detect, panel.find_button)
    assert panel.summary.text().startswith("11 cores.")
    assert list(user.layer("region names").features["name"][:2]) == ["A1", "A2"]

    user.press(user.detect, panel.add_button)
    user.click(places["B2"])
    assert name_at("B2") == panel.core.currentText() == "B2"

    user.click(places["C1"])
    user.press(user.detect, panel.insert_buttons["row"])
    assert name_at("C4") == "D4"
    assert panel.jobs.message.text().startswith("4 names changed")
    assert "counted as 1 empty row" in panel.doubts.text()
    user.key(Qt.Key.Key_Z, CTRL)
    assert name_at("C4") == "C4"
    assert not panel.doubts.text()

    user.press(user.detect, panel.delete_button)
    user.click(places["A4"])
    user.press(user.detect, panel.move_button)
    user.click(places["C1"])
    assert (name_at("A4"), name_at("C1")) == (None, "C1")

    user.choose(panel.corner, "bottom right")
    user.choose(panel.letters, "columns")
    assert (name_at("C4"), name_at("C1"), name_at("A1")) == ("A1", "D1", "D3")
    while user.shown.document.undo():
        pass
    assert not user.state.regions


def test_a_section_is_refused_in_words(user, slide_file):
    user.open(slide_file)
    user.detect.where.section.expand()
    user.settle()
    panel = user.detect.where.regions.microarray
    user.press(user.detect, panel.find_button)
    assert "does not look like a tissue microarray" in panel.jobs.message.text()
    assert not user.state.regions
