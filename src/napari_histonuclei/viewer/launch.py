"""Open napari with the widgets docked."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QTabWidget

from ..slides.pixel_size import given_pixel_size
from ..slides.slide import open_slide
from .reader import show_scale_bar, slide_layer
from .session import session_for

PLUGIN = "napari-histonuclei"
WIDGETS = ("Stains", "Detect nuclei", "Correct and retrain")


def dock_widgets(viewer: Any) -> dict[str, Any]:
    """Dock every widget as a tab, with Detect nuclei in front."""
    docked = {
        name: viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True) for name in WIDGETS
    }
    for name, (dock, _) in docked.items():
        dock.setWindowTitle(name)
    front = docked["Detect nuclei"][0]
    window = front.parentWidget()
    window.setTabPosition(Qt.DockWidgetArea.RightDockWidgetArea, QTabWidget.TabPosition.North)
    window.resizeDocks([front], [370], Qt.Orientation.Horizontal)
    front.raise_()
    return {name: widget for name, (_, widget) in docked.items()}


def run(path: Path | None, *, sample: bool, mpp: float | None) -> None:
    # A bad path or pixel size is reported before any window opens.
    slide = open_slide(path) if path else None
    typed = mpp is not None and given_pixel_size(mpp)
    viewer = napari.Viewer(title="HistoNuclei")
    # napari's first window is too small for a slide between two docks.
    screen, (_, _, width, height) = (
        QApplication.primaryScreen().availableSize(),
        viewer.window.geometry(),
    )
    viewer.window.resize(
        max(width, min(1400, screen.width())), max(height, min(900, screen.height()))
    )
    show_scale_bar(viewer)
    dock_widgets(viewer)
    if slide:
        data, options, _ = slide_layer(slide)
        layer = viewer.add_image(data, **options)
        if typed:
            session_for(viewer, layer).set_mpp(typed.mpp)
    elif sample:
        viewer.open_sample(PLUGIN, "skin")
    QTimer.singleShot(0, viewer.reset_view)
    napari.run()
