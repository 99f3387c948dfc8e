"""What the dock widgets have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy, QWidget

from ..session import Session
from .controls import column
from .jobs import JobPanel
from .slide_picker import SlidePicker


class SlideWidget(QScrollArea):
    """A scrolling panel under a slide picker. Subclasses redraw themselves in ``refresh``."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # napari's proxy would wrap our own objects too, and break identity between layers.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.picker = SlidePicker(self.viewer)
        self.picker.switched.connect(self._on_switched)
        self.jobs = JobPanel()
        self.jobs.busy_changed.connect(self.refresh)
        self._watched: WeakSet[Session] = WeakSet()
        self._working_on: Session | None = None

    def lay_out(self, *parts: QWidget) -> None:
        content = QWidget()
        layout = column(self.picker, *parts)
        layout.setContentsMargins(8, 8, 8, 8)
        layout.addStretch()
        content.setLayout(layout)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(340)
        self.refresh()

    @property
    def session(self) -> Session | None:
        return self.picker.session

    def _on_switched(self) -> None:
        if not self.jobs.busy:
            self.jobs.say("")
        if (session := self.session) and session not in self._watched:
            self._watched.add(session)
            session.changed.connect(self.refresh)
            session.interrupted.connect(self._on_interrupted)
            self.watch(session)
        self.refresh()

    def watch(self, session: Session) -> None:
        """Called once for each slide that becomes current."""

    def refresh(self) -> None:
        """Show the current slide's state."""

    def run(self, session: Session, label: str, *job: Any) -> None:
        """Start a job, as ``JobPanel.start`` does, that ends if its slide's work is closed."""
        if not self.jobs.busy:
            self._working_on = session
            self.jobs.start(label, *job)

    def _on_interrupted(self) -> None:
        if self.sender() is self._working_on:
            self.jobs.abandon()

    def guarded(self, act: Callable[[], object]) -> Callable[[], None]:
        """Wrap a click, so that a failure becomes a message."""

        def run() -> None:
            if not self.jobs.busy:
                self.jobs.say("")
            with self.jobs.reporting():
                act()

        return run

    def action(self, act: Callable[[Session], object], *, mpp: bool = True) -> Callable[[], None]:
        """The same, for a click that needs the current slide's session."""
        return self.guarded(lambda: act(self.picker.require(mpp=mpp)))
