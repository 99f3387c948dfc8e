"""A user at a real napari window."""

import numpy as np
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_histonuclei.viewer.launch import PLUGIN, dock_widgets
from napari_histonuclei.viewer.widgets.controls import Folded
from napari_histonuclei.viewer.widgets.jobs import JobPanel

LEFT, CTRL = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ControlModifier
PLAIN = Qt.KeyboardModifier.NoModifier


class User:
    """Drives one window."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        viewer.window.resize(1400, 950)
        self.widgets = list(dock_widgets(viewer).values())
        self.stains, self.detect, self.correct, self.patches, self.subtype = self.widgets
        self.canvas = viewer.window._qt_viewer.canvas.native

    def open(self, path):
        [layer] = self.viewer.open(path, plugin=PLUGIN)
        self.settle()
        return layer

    def settle(self):
        panels = [panel for widget in self.widgets for panel in widget.findChildren(JobPanel)]
        self.qtbot.waitUntil(lambda: not any(panel.busy for panel in panels), timeout=120_000)
        self.qtbot.wait(200)

    def press(self, widget, button):
        widget.parentWidget().raise_()
        for section in widget.findChildren(Folded):
            if section.isAncestorOf(button) and not section.header.isChecked():
                QTest.mouseClick(section.header, LEFT)
        self.qtbot.waitUntil(lambda: button.isVisible() and button.height() > 15)
        assert button.isEnabled()
        QTest.mouseClick(button, LEFT)
        self.settle()

    def run_detect(self):
        self.press(self.detect, self.detect.detect_button)

    @property
    def session(self):
        return self.detect.session

    @property
    def points(self):
        return self.session.layer("nuclei")

    @property
    def table(self):
        return self.session.work.table.to_frame()

    def on_canvas(self, xy):
        camera = self.viewer.scene.camera
        offset = (
            np.array(self.session.image.data_to_world(xy[::-1])) - camera.center[1:]
        ) * camera.zoom
        return QPoint(
            round(self.canvas.width() / 2 + offset[1]), round(self.canvas.height() / 2 + offset[0])
        )

    def click(self, xy):
        QTest.mouseClick(self.canvas, LEFT, PLAIN, self.on_canvas(xy))
        self.qtbot.wait(50)

    def drag(self, start, end):
        QTest.mousePress(self.canvas, LEFT, PLAIN, self.on_canvas(start))
        for xy in np.linspace(start, end, 4)[1:]:
            at = self.on_canvas(xy).toPointF()
            QApplication.sendEvent(
                self.canvas,
                QMouseEvent(
                    QMouseEvent.Type.MouseMove, at, at, Qt.MouseButton.NoButton, LEFT, PLAIN
                ),
            )
            self.qtbot.wait(30)
        QTest.mouseRelease(self.canvas, LEFT, PLAIN, self.on_canvas(end))
        self.qtbot.wait(50)

    def key(self, key, modifier=PLAIN):
        QTest.keyClick(self.canvas, key, modifier)
        self.settle()

    def nuclei_at(self, xy, radius=3):
        return self.table[np.hypot(self.table.x - xy[0], self.table.y - xy[1]) < radius]
