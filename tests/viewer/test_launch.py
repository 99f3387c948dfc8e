"""``histonuclei view`` runs in a process of its own, since it takes napari's settings over."""

import os
import subprocess
import sys

import numpy as np
import pytest

pytestmark = pytest.mark.gui


def test_view_gives_a_pathologists_window_and_leaves_naparis_settings_alone(slide_file, tmp_path):
    settings = tmp_path / "napari" / "settings.yaml"
    settings.parent.mkdir()
    settings.write_text(before := "application:\n  first_time: false\n  save_window_state: true\n")
    finished = subprocess.run(
        [sys.executable, __file__, "view", slide_file],
        env=os.environ | {"NAPARI_CONFIG": str(settings), "XDG_CONFIG_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert finished.returncode == 0, finished.stderr
    assert "used the window" in finished.stdout
    assert settings.read_text() == before


def use_the_window():
    """Stands in for napari's event loop."""
    from qtpy.QtCore import QPoint, Qt
    from qtpy.QtTest import QTest
    from qtpy.QtWidgets import QDockWidget

    from napari_histonuclei.viewer.panels.view_bar import ViewBar
    from napari_histonuclei.viewer.session import session_for

    def click(widget, *at):
        QTest.mouseClick(widget, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier, *at)
        QTest.qWait(100)

    viewer = napari.current_viewer()
    window, shown = viewer.window._qt_window, session_for(viewer).shown
    window.showNormal()
    window.resize(1366, 768)
    QTest.qWait(300)
    bar, layer_list = window.findChild(ViewBar), window.findChild(QDockWidget, "layer list")
    assert window.windowTitle().startswith("case.ome.tif")
    assert (window.width(), window.height()) == (1366, 768)
    assert viewer.canvas.size[1] >= 0.65 * 1366

    for times, microns in {40: 0.25, 10: 1, 2: 5}.items():
        click(bar.objectives[times])
        assert 1 / viewer.scene.camera.zoom == pytest.approx(microns)
        assert bar.reading.text() == f"Now at {times}x"
    click(bar.overview, QPoint(bar.overview.width() // 5, bar.overview.height() // 2))
    assert np.allclose(shown.layers.view().centroid.coords[0], (200, 380), atol=6)

    for is_shown in (False, True, False):
        assert layer_list.isVisible() == bar.layers.isChecked() == is_shown
        click(bar.layers)
    viewer.layers.clear()
    QTest.qWait(100)
    assert window.windowTitle() == "HistoNuclei"
    assert not bar.overview.isVisible()
    viewer.close()
    print("used the window")


if __name__ == "__main__":
    import napari

    from napari_histonuclei.cli.main import app

    napari.run = use_the_window
    app()
