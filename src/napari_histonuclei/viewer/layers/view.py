"""What every view of a document in napari's layers has in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QApplication

from ...core.errors import HistonucleiError
from ...study.document import Change, SlideDocument
from .appearance import Appearance
from .stack import LayerStack


class Stage(NamedTuple):
    """What a view shows, where, and whom it tells if an edit on the canvas is refused."""

    document: SlideDocument
    layers: LayerStack
    appearance: Appearance
    complain: Callable[[str], None]


class LayerView:
    """It reads the document, asks it for edits and listens. The layers own nothing."""

    #: The changes that make it redraw.
    watches = Change(0)

    def __init__(self, stage: Stage) -> None:
        self.document, self.layers, self.appearance, self._complain = stage
        self.is_closed = False
        self._timers: list[QTimer] = []
        self._after_camera = self.timer(self.camera_moved, milliseconds=60)
        camera = self.layers.viewer.scene.camera.events
        self._camera_events = (camera.center, camera.zoom, self.layers.viewer.canvas.events.size)
        for event in self._camera_events:
            event.connect(self._on_camera)
        self.document.changed.connect(self._on_change)
        self.document.folder.colours_changed.connect(self.redraw)

    def timer(self, action: Callable[[], None], milliseconds: int) -> QTimer:
        """Make a timer that fires once after each start, and never after the slide is closed."""
        timer = QTimer(singleShot=True, interval=milliseconds)
        timer.timeout.connect(action)
        self._timers.append(timer)
        return timer

    def _on_camera(self) -> None:
        self._after_camera.start()  # restarted by each step, so that a pan is not interrupted

    def _on_change(self, change: Change) -> None:
        if change & self.watches:
            self.redraw()

    def redraw(self) -> None:
        """Bring the layers in line with the document."""

    def camera_moved(self) -> None:
        """Follow a view that has come to rest."""

    def commit(self) -> None:
        """Hand the document whatever the user has done to the layers and it has not yet got."""

    @contextmanager
    def editing(self) -> Iterator[None]:
        """If the document refuses an edit, say why and show what it holds."""
        try:
            yield
        except HistonucleiError as error:
            self._complain(str(error))
            self.redraw()

    def close(self) -> None:
        self.is_closed = True
        for timer in self._timers:
            timer.stop()
            timer.timeout.disconnect()
        for event in self._camera_events:
            event.disconnect(self._on_camera)
        self.document.changed.disconnect(self._on_change)
        self.document.folder.colours_changed.disconnect(self.redraw)


def is_mouse_down() -> bool:
    return QApplication.mouseButtons() != Qt.MouseButton.NoButton
