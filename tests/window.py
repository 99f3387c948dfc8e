"""A user at a real napari window."""

import shutil
from itertools import pairwise

import numpy as np
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_histonuclei.viewer.controls.basic import Folded
from napari_histonuclei.viewer.controls.jobs import JobPanel
from napari_histonuclei.viewer.launch import PLUGIN, dock_widgets
from napari_histonuclei.viewer.panels.panel import Follower

LEFT, CTRL = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ControlModifier
PLAIN = Qt.KeyboardModifier.NoModifier


class User:
    """Drives one window."""

    def __init__(self, viewer, qtbot, *, all_widgets=True):
        self.viewer, self.qtbot = viewer, qtbot
        viewer.window.resize(1400, 950)
        self.canvas = viewer.window._qt_viewer.canvas.native
        self.widgets = []
        if all_widgets:
            self._dock_all()

    def _dock_all(self):
        docked = dock_widgets(self.viewer)
        self.widgets = list(docked.values())
        self.stains, self.detect = docked["Stains"], docked["Detect nuclei"]
        self.correct, self.patches = docked["Correct and retrain"], docked["Classify patches"]
        self.subtype = docked["Predict subtype"]

    def dock(self, name):
        self.widgets.append(self.viewer.window.add_plugin_dock_widget(PLUGIN, name)[1])
        return self.widgets[-1]

    def add_model(self, chooser, path):
        shutil.copy(path, chooser.new_file(path.stem))
        self.session.study_changed.emit()
        self.choose(chooser.choice, path.stem)

    def open(self, path):
        [layer] = self.viewer.open(path, plugin=PLUGIN)
        self.settle()
        return layer

    def settle(self):
        panels = [panel for widget in self.widgets for panel in widget.findChildren(JobPanel)]

        def is_settled():
            return all(one.is_settled if type(one) is Follower else not one.busy for one in panels)

        self.qtbot.waitUntil(is_settled, timeout=120_000)
        self.qtbot.wait(130)
        self.qtbot.waitUntil(is_settled, timeout=120_000)

    def press(self, widget, button):
        widget.parentWidget().raise_()
        for section in widget.findChildren(Folded):
            if section.isAncestorOf(button) and not section.isExpanded():
                header = section.toggleButton()
                self.qtbot.waitUntil(lambda header=header: header.height() > 15)
                QTest.mouseClick(header, LEFT)
        self.qtbot.waitUntil(lambda: button.isVisible() and button.height() > 15)
        assert button.isEnabled()
        QTest.mouseClick(button, LEFT)
        self.settle()

    def run_detect(self):
        self.press(self.detect, self.detect.detect_button)

    @property
    def session(self):
        return self.widgets[0].session

    @property
    def shown(self):
        return self.session.shown

    @property
    def state(self):
        return self.shown.state

    def layer(self, role):
        return self.shown.layers.get(role)

    @property
    def points(self):
        return self.layer("nuclei")

    @property
    def table(self):
        return self.state.table.to_frame()

    def choose(self, choice, text):
        """Pick from a list, by an item's title or its value."""
        index = max(choice.findText(text), choice.findData(text))
        assert index >= 0
        choice.setCurrentIndex(index)
        choice.activated.emit(index)
        self.settle()

    def draw_rectangle(self, corner, opposite):
        """Draw a region between two corners, each x, y."""
        self.shown.regions.show().add_rectangles([[corner[::-1], opposite[::-1]]])
        self.settle()

    def on_canvas(self, xy):
        camera = self.viewer.scene.camera
        offset = (
            np.array(self.shown.image.data_to_world(xy[::-1])) - camera.center[1:]
        ) * camera.zoom
        return QPoint(
            round(self.canvas.width() / 2 + offset[1]), round(self.canvas.height() / 2 + offset[0])
        )

    def click(self, xy):
        QTest.mouseClick(self.canvas, LEFT, PLAIN, self.on_canvas(xy))
        self.qtbot.wait(50)

    def hover(self, xy, held=Qt.MouseButton.NoButton):
        at = self.on_canvas(xy).toPointF()
        move = QMouseEvent(QMouseEvent.Type.MouseMove, at, at, Qt.MouseButton.NoButton, held, PLAIN)
        QApplication.sendEvent(self.canvas, move)
        self.qtbot.wait(30)

    def drag(self, *path):
        start, end = path[0], path[-1]
        steps = [np.linspace(a, b, 4)[1:] for a, b in pairwise(path)]
        QTest.mousePress(self.canvas, LEFT, PLAIN, self.on_canvas(start))
        for xy in np.concatenate(steps):
            self.hover(xy, LEFT)
        QTest.mouseRelease(self.canvas, LEFT, PLAIN, self.on_canvas(end))
        self.qtbot.wait(50)

    def key(self, key, modifier=PLAIN):
        QTest.keyClick(self.canvas, key, modifier)
        self.settle()

    def nuclei_at(self, xy, radius=3):
        return self.table[np.hypot(self.table.x - xy[0], self.table.y - xy[1]) < radius]
