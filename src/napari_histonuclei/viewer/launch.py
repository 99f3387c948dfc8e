"""Open napari with the widgets docked."""

from __future__ import annotations

import gc
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication, QTabWidget

from ..slides.pixel_size import given_pixel_size
from .panels.slide_picker import load_slide, show_loaded
from .reader import show_scale_bar
from .session import session_for

PLUGIN = "napari-histonuclei"
WIDGETS = ("Stains", "Detect nuclei", "Correct and retrain", "Classify patches", "Predict subtype")
#: Short, so that all five tabs fit.
_TABS = ("Stains", "Detect", "Correct", "Patches", "Subtype")


def dock_widgets(viewer: napari.Viewer) -> dict[str, Any]:
    """Dock every widget as a tab, with Detect nuclei in front."""
    docked = {
        name: viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True) for name in WIDGETS
    }
    for title, (dock, _) in zip(_TABS, docked.values(), strict=True):
        dock.setWindowTitle(title)
    front = docked["Detect nuclei"][0]
    window = front.parentWidget()
    window.setTabPosition(Qt.DockWidgetArea.RightDockWidgetArea, QTabWidget.TabPosition.North)
    window.resizeDocks([front], [370], Qt.Orientation.Horizontal)
    front.raise_()
    return {name: widget for name, (_, widget) in docked.items()}


def run(path: Path | None, *, sample: bool, mpp: float | None) -> None:
    # A bad path or pixel size is reported before any window opens.
    typed = None if mpp is None else given_pixel_size(mpp)
    loaded = load_slide(path) if path else None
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
    session = session_for(viewer)
    if loaded:
        show_loaded(session, loaded)
        if typed and session.shown:
            session.shown.document.set_mpp(typed.mpp)
    elif sample:
        viewer.open_sample(PLUGIN, "skin")
    QTimer.singleShot(0, viewer.reset_view)
    # This process is ours alone. Sparing napari's own objects from collection keeps a full
    # collection from holding the window for a fifth of a second.
    gc.freeze()
    napari.run()
