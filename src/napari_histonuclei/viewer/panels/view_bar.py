"""The bar above the slide: magnification, the overview map, figures and napari's own panels."""

from __future__ import annotations

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QLabel, QMainWindow, QPushButton, QToolBar, QWidget

from ..session import Session
from .figure import FigureButton
from .overview_map import OverviewMap

OBJECTIVES = (2, 4, 10, 20, 40)
#: By the scanners' custom, 40x is 0.25 µm to a pixel, and 1x is this many.
_UM_AT_1X = 10.0
_STYLE = "QToolBar { spacing: 4px; border: 0; padding: 3px } QPushButton { padding: 3px 9px }"
_NAPARI_PANELS = ("layer controls", "layer list")


class ViewBar(QToolBar):
    def __init__(self, session: Session, window: QMainWindow) -> None:
        super().__init__("View", window)
        self.setObjectName("histonuclei view bar")
        self.setMovable(False)
        self.setStyleSheet(_STYLE)
        self._session = session
        self._panels = [
            dock for dock in window.findChildren(QDockWidget) if dock.objectName() in _NAPARI_PANELS
        ]
        canvas = next(one for one in window.findChildren(QWidget) if one.inherits("QOpenGLWidget"))
        self.overview = OverviewMap(session, canvas)

        self.layers = self._button("Layers", "Show napari's list of layers and their controls")
        self.layers.setCheckable(True)
        self.layers.clicked.connect(self.show_panels)
        for panel in self._panels:
            panel.visibilityChanged.connect(self._follow_panels)
        self.addSeparator()
        self.whole = self._button("Whole slide", "Fit the slide in the window")
        self.whole.clicked.connect(lambda: session.viewer.reset_view())
        self.objectives = {times: self._button(f"{times}x", "") for times in OBJECTIVES}
        for times, button in self.objectives.items():
            button.clicked.connect(partial(self._magnify, times))
        self.reading = QLabel(indent=6)
        self.reading.setMinimumWidth(130)  # so that the buttons beside it stay put
        self.addWidget(self.reading)
        self.addSeparator()
        self.map = self._button("Overview", "Show or hide the small map of the slide")
        self.map.setCheckable(True)
        self.map.setChecked(True)
        self.map.toggled.connect(self.overview.set_wanted)
        self.figure = FigureButton(session)
        self.addWidget(self.figure)

        camera = session.viewer.scene.camera.events
        for event in (camera.zoom, camera.center, session.viewer.canvas.events.size):
            event.connect(self._refresh)
        session.switched.connect(self._refresh)
        session.changed.connect(self._refresh)
        self._refresh()

    def _button(self, text: str, tip: str) -> QPushButton:
        button = QPushButton(text)
        button.setToolTip(tip)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # so that keys go on reaching the slide
        self.addWidget(button)
        return button

    def show_panels(self, is_shown: bool) -> None:
        for panel in self._panels:
            panel.setVisible(is_shown)

    def _follow_panels(self) -> None:
        self.layers.setChecked(any(panel.isVisible() for panel in self._panels))

    def magnification(self) -> float | None:
        shown = self._session.shown
        if shown is None or shown.slide.mpp is None:
            return None
        return _UM_AT_1X / (shown.slide.mpp * shown.layers.screen_pixel())

    def _magnify(self, times: int, _: bool = False) -> None:
        if now := self.magnification():
            self._session.viewer.scene.camera.zoom *= times / now

    def _refresh(self, *_: object) -> None:
        has_slide, times = self._session.shown is not None, self.magnification()
        if times:
            self.reading.setText(f"Now at {times:.0f}x" if times >= 10 else f"Now at {times:.2g}x")
        else:
            self.reading.setText("Pixel size unknown" if has_slide else "")
        for button in self.objectives.values():
            button.setEnabled(times is not None)
        self.whole.setEnabled(has_slide)
        self.overview.update()
