"""The Stains widget."""

import numpy as np
import pytest

from napari_histonuclei import Stains

pytestmark = pytest.mark.gui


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
