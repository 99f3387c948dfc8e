import numpy as np
import pytest
import shapely

from napari_histonuclei import HistonucleiError, SlideMap
from napari_histonuclei.core.geometry import pixel_box


def as_map(values, **more):
    """Squares of 10 µm."""
    fields = {"slide_size": (20 * values.shape[1], 20 * values.shape[0])} | more
    return SlideMap(values=values, step=20, classes=("stroma", "tumour"), mpp=0.5, **fields)


def test_a_class_becomes_a_region_with_its_holes_and_pieces_but_no_specks():
    values = np.ones((200, 200), np.uint8)
    values[20:120, 20:120] = values[150:180, 150:180] = 2
    values[50:80, 50:80] = 1
    noisy = np.where(np.random.default_rng(0).random(values.shape) < 0.02, 3 - values, values)
    shape = as_map(noisy, first=(5, 0)).class_shape("Tumour")
    expected = pixel_box(500, 400, 2000, 2000) - pixel_box(1100, 1000, 600, 600)
    expected |= pixel_box(3100, 3000, 600, 600)
    assert sorted(len(piece.interiors) for piece in shapely.get_parts(shape)) == [0, 1]
    assert (shape ^ expected).area < 0.01 * expected.area


def test_a_class_that_is_absent_or_only_specks_makes_no_region():
    values = np.ones((100, 100), np.uint8)
    with pytest.raises(HistonucleiError, match="no tumour"):
        as_map(values).class_shape("tumour")
    values[::4, ::4] = 2
    with pytest.raises(HistonucleiError, match="only specks"):
        as_map(values).class_shape("tumour")


def test_areas_stop_at_the_slides_edge_and_leave_out_what_is_excluded():
    class_map = as_map(np.full((10, 10), 2, np.uint8), slide_size=(190, 185))
    assert class_map.class_areas_mm2() == pytest.approx([0, 190 * 185 / 4e6])
    left = pixel_box(-50, -50, 150, 900)
    assert class_map.class_areas_mm2(left)[1] == pytest.approx(100 * 185 / 4e6)
    assert class_map.without(left).class_areas_mm2()[1] == pytest.approx(90 * 185 / 4e6)
