import numpy as np
import pytest
import tifffile
from PIL import Image
from qtpy.QtWidgets import QFileDialog
from slide_files import whole

from napari_histonuclei import open_slide, separate_stains
from napari_histonuclei.stains.vectors import H_DAB
from napari_histonuclei.viewer.panels.figure import FigureButton, FigurePanel

pytestmark = pytest.mark.gui


def test_a_figure_of_a_region_is_previewed_and_saved(user, slide_file, choose_file, tmp_path):
    user.open(slide_file)
    user.draw_rectangle((200, 200), (600, 400))
    user.press(user.detect, user.detect.findChild(FigureButton))
    panel = user.detect.window().findChild(FigurePanel)
    user.choose(panel.part, "Around Region 1")
    user.qtbot.waitUntil(lambda: not panel.preview.pixmap().isNull(), timeout=60_000)

    panel.dpi_box.setValue(2400)
    assert "limit is 36 million" in panel.size_text.text()
    assert not panel.save_button.isEnabled()
    panel.dpi_box.setValue(100)
    panel.width_box.setValue(127)
    choose_file(tmp_path / "figure")
    panel.save_button.click()
    user.qtbot.waitUntil(
        lambda: not panel.jobs.busy and panel.previewing.is_settled, timeout=60_000
    )
    assert panel.jobs.message.text() == "Saved figure.png."
    assert Image.open(tmp_path / "figure.png").size == (500, round(500 * 240 / 440))
    panel.close_button.click()


def test_the_slide_is_normalised_to_a_reference_and_saved_in_both_ways(
    user, slide_file, rgb, choose_file, tmp_path, monkeypatch
):
    tifffile.imwrite(reference := tmp_path / "dark.tif", np.uint8(255 * (rgb / 255) ** 1.5))
    expected = separate_stains(slide_file, reference=reference, lazy=False).normalised
    user.open(slide_file)
    user.press(user.stains, user.stains.separate_button)
    panel = user.stains.normalising

    H_DAB.save(tmp_path / "brown.json")
    choose_file(tmp_path / "brown.json")
    user.press(user.stains, panel.choose_button)
    assert "same stains" in panel.jobs.message.text()

    choose_file(reference)
    user.press(user.stains, panel.choose_button)
    assert "like dark.tif" in panel.text.text()
    assert user.layer("normalised").visible
    assert np.array_equal(user.layer("normalised").data[0], expected)

    choose_file(tmp_path / "button")
    user.press(user.stains, panel.save_button)

    def accept_the_first_kind(*_, filter, **__):
        return str(tmp_path / "menu.tif"), filter.split(";;")[0]

    monkeypatch.setattr(QFileDialog, "getSaveFileName", accept_the_first_kind)
    user.viewer.layers.selection.active = user.layer("normalised")
    user.viewer.window._qt_viewer._save_layers_dialog(selected=True)
    for name in ("button.ome.tif", "menu.tif"):
        with open_slide(tmp_path / name) as saved:
            assert (saved.mpp, len(saved.source.stored_levels)) == (0.5, 2)
            assert np.array_equal(whole(saved), expected)

    user.session.reopen()
    assert "like dark.tif" in panel.text.text()
    user.press(user.stains, panel.standard_button)
    assert "standard colours" in panel.text.text()


def test_a_saved_layer_has_the_typed_pixel_size_and_other_layers_save_as_before(
    user, slide_file, tmp_path
):
    layer = user.open(slide_file)
    user.shown.document.set_mpp(0.25)
    layer.save(str(tmp_path / "slide.tif"))
    assert open_slide(tmp_path / "slide.tif").mpp == 0.25
    pixels = np.arange(12, dtype=np.uint16).reshape(3, 4)
    user.viewer.add_image(pixels).save(str(tmp_path / "plain.tif"))
    assert np.array_equal(tifffile.imread(tmp_path / "plain.tif"), pixels)
