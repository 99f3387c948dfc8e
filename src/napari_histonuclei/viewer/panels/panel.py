"""What every widget and every part of one has in common."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from ...study.document import EVERYTHING, Change
from ...study.state import SlideState
from ..controls.jobs import JobPanel
from ..controls.workers import Worker
from ..session import Session
from ..shown_slide import ShownSlide


class Panel(QWidget):
    """It draws itself from the session in ``refresh``, and shows failures in its ``jobs``.

    A subclass calls ``refresh`` once it has made its controls.
    """

    #: The changes to the shown slide that make it refresh.
    watches = EVERYTHING

    def __init__(self, session: Session, jobs: JobPanel | None = None) -> None:
        super().__init__()
        self.session = session
        self.jobs = jobs or JobPanel()
        self._job_needs_slide = False
        session.switched.connect(self._on_switched)
        session.changed.connect(self._on_change)
        session.interrupted.connect(self._on_interrupted)
        session.study_changed.connect(self.refresh)
        self.jobs.busy_changed.connect(self._on_busy)

    @property
    def shown(self) -> ShownSlide | None:
        return self.session.shown

    def refresh(self) -> None:
        """Show the present state."""

    def forget_slide(self) -> None:
        """Drop whatever was said or kept about the last slide."""

    def _on_switched(self) -> None:
        if not self.jobs.busy:
            self.jobs.say("")
        self.forget_slide()
        self.refresh()

    def _on_change(self, change: Change) -> None:
        if change & self.watches:
            self.refresh()

    def _on_busy(self, is_busy: bool) -> None:
        self._job_needs_slide &= is_busy
        self.refresh()

    def _on_interrupted(self) -> None:
        if self._job_needs_slide:
            self.jobs.abandon()

    def run(
        self,
        label: str,
        work: Callable[[Worker], Any],
        on_result: Callable[[Any], None] | None = None,
        **options: Any,
    ) -> None:
        """Start a job, as ``JobPanel.start`` does, that ends when the shown slide is closed."""
        self.jobs.start(label, work, on_result, **options)
        self._job_needs_slide = True

    def guarded(self, act: Callable[[], object]) -> Callable[..., None]:
        """Wrap what a control does, so that a failure becomes a message."""

        def run(*_: object) -> None:
            if not self.jobs.busy:
                self.jobs.say("")
            with self.jobs.reporting():
                act()

        return run

    def action(
        self, act: Callable[[ShownSlide], object], *, mpp: bool = True
    ) -> Callable[..., None]:
        """The same, for what needs a slide, and perhaps its pixel size."""
        return self.guarded(lambda: act(self.session.require(mpp=mpp)))

    def save_file(self, path: Path, write: Callable[[], object]) -> None:
        """Write a file in the background, and say so."""
        self.jobs.start(
            "Saving…", lambda _: write(), lambda _: self.jobs.say(f"Saved {path.name}.")
        )


class Follower(JobPanel):
    """Works something out from a snapshot of the shown slide, again whenever that has changed.

    It waits for a pause in the changes, and never shows what has gone out of date meanwhile.
    """

    def __init__(
        self, session: Session, compute: Callable[[SlideState], Any], show: Callable[[Any], None]
    ) -> None:
        super().__init__()
        self._session, self._compute, self._show = session, compute, show
        self._wanted: object = None
        self._pause = QTimer(self, singleShot=True, interval=150)
        self._pause.timeout.connect(self._start)

    @property
    def is_settled(self) -> bool:
        return not self.busy and not self._pause.isActive()

    def follow(self, key: object) -> bool:
        """Work it out if ``key`` differs from the last, or with None stop. Say if it differs."""
        if key == self._wanted:
            return False
        self._wanted = key
        self._pause.stop() if key is None else self._pause.start()
        return True

    def _start(self) -> None:
        if self.busy:
            self._pause.start()
        elif shown := self._session.shown:
            state, key = shown.document.snapshot(), self._wanted

            def show(result: Any) -> None:
                if key == self._wanted:
                    self._show(result)

            self.start("", lambda _: self._compute(state), show)
