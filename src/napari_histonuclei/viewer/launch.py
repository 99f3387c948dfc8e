"""Open napari with the widgets docked."""

from __future__ import annotations

import gc
from pathlib import Path
from typing import Any

import napari
from napari.settings import get_settings
from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtWidgets import QTabBar, QTabWidget

from ..slides.pixel_size import given_pixel_size
from .panels.figure import FigureButton
from .panels.slide_picker import load_slide, show_loaded
from .panels.view_bar import ViewBar
from .reader import show_scale_bar
from .session import session_for

_TITLE = "HistoNuclei"
#: napari's first window is too small for a slide beside a dock.
_SIZE = QSize(1400, 900)
PLUGIN = "napari-histonuclei"
WIDGETS = (
    *("Study", "Stains", "Detect nuclei", "Correct and retrain"),
    *("Measure nuclei", "Classify patches", "Predict subtype"),
)
#: Short, so that all of the tabs fit.
_TABS = ("Study", "Stains", "Detect", "Correct", "Measure", "Patches", "Subtype")
#: napari's own padding would cut the titles short.
_TAB_STYLE = "QTabBar::tab { padding: 3px 1px }"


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
    for bar in window.findChildren(QTabBar, options=Qt.FindChildOption.FindDirectChildrenOnly):
        bar.setStyleSheet(_TAB_STYLE)
    front.raise_()
    return {name: widget for name, (_, widget) in docked.items()}


def arrange_for_slides(viewer: napari.Viewer) -> ViewBar:
    """Give the slide the room of napari's own panels, with a bar above it and its name as title."""
    session = session_for(viewer)
    widgets = dock_widgets(viewer)
    window = widgets["Detect nuclei"].window()
    for button in window.findChildren(FigureButton):
        button.hide()  # the bar has one
    bar = ViewBar(session, window)
    window.addToolBar(bar)
    bar.show_panels(False)
    show_scale_bar(viewer)

    def name_the_slide() -> None:
        viewer.title = f"{session.shown.slide.name} - {_TITLE}" if session.shown else _TITLE

    session.switched.connect(name_the_slide)
    screen = window.screen().availableGeometry()
    if screen.width() <= _SIZE.width() or screen.height() <= _SIZE.height():
        window.setGeometry(screen)
        window.showMaximized()
    else:
        window.resize(window.size().expandedTo(_SIZE))
    return bar


def run(path: Path | None, *, sample: bool, mpp: float | None) -> None:
    # A bad path or pixel size is reported before any window opens.
    typed = None if mpp is None else given_pixel_size(mpp)
    loaded = load_slide(path) if path else None
    # napari would save this window's size and its folded panels for every later napari. It has
    # no public way to read the user's settings without writing them back.
    get_settings()._save_on_change = False
    viewer = napari.Viewer(title=_TITLE)
    arrange_for_slides(viewer)
    session = session_for(viewer)
    if loaded:
        show_loaded(session, loaded)
        if typed and session.shown:
            session.shown.document.set_mpp(typed.mpp)
    elif sample:
        viewer.open_sample(PLUGIN, "skin")
    else:
        QTimer.singleShot(0, viewer.window.dock_widgets[f"Study ({PLUGIN})"].parentWidget().raise_)
    QTimer.singleShot(0, viewer.reset_view)
    # This process is ours alone. Sparing napari's own objects from collection keeps a full
    # collection from holding the window for a fifth of a second.
    gc.freeze()
    napari.run()
