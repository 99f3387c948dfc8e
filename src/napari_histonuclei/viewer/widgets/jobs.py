"""Work in the background, with progress, Cancel and a plain message if it fails."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QProgressBar, QPushButton, QWidget

from ...core.errors import HistonucleiError, explain
from ...core.progress import describe_time
from .controls import Text, column, row

_logger = logging.getLogger(__name__)


class Cancelled(Exception):
    """Raised inside a job at its next report of progress."""


class Job:
    """The worker thread's side. It touches no widget: the GUI thread collects what it leaves."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.items: deque[Any] = deque()
        self.done = self.total = 0
        self.counting_since: float | None = None
        self.label = ""
        self.result: Any = None
        self.error: Exception | None = None

    def progress(self, done: int, total: int) -> None:
        if self.cancelled.is_set():
            raise Cancelled
        if total != self.total:  # another stage, with its own pace
            self.counting_since = None
        self.done, self.total = done, total
        self.counting_since = self.counting_since or time.monotonic()

    def stage(self, label: str, done: int, total: int) -> None:
        self.label = f"{label}…"
        self.progress(done, total)

    def run(self, work: Callable[[Job], Any]) -> None:
        try:
            self.result = work(self)
        except Exception as error:
            self.error = error


class Every:
    """True at most once in so many seconds, to keep redrawing from holding up the window."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last = seconds, 0.0

    def due(self) -> bool:
        if time.monotonic() - self._last < self._seconds:
            return False
        self._last = time.monotonic()
        return True


class JobPanel(QWidget):
    """napari's own workers are not used, because they swallow a RuntimeError."""

    busy_changed = Signal(bool)

    def __init__(self) -> None:
        super().__init__()
        self.bar = QProgressBar()
        self.cancel_button = QPushButton("Cancel")
        self.cancel_button.clicked.connect(self.cancel)
        self.message = Text()
        self._running = row(self.bar, self.cancel_button)
        self._running.hide()
        self.setLayout(column(self._running, self.message))
        self._timer = QTimer(self, interval=30)
        self._timer.timeout.connect(self._poll)
        self._job: Job | None = None

    @property
    def busy(self) -> bool:
        return self._job is not None

    def start(
        self,
        label: str,
        work: Callable[[Job], Any],
        on_result: Callable[[Any], None],
        on_items: Callable[[list[Any]], None] | None = None,
        on_cancel: str = "Cancelled.",
        after_cancel: Callable[[], None] | None = None,
    ) -> None:
        """Run ``work`` in a thread. The callbacks run in the GUI thread."""
        if self.busy:
            return
        job = self._job = Job()
        self._label, self._on_result, self._on_items, self._on_cancel = (
            label,
            on_result,
            on_items,
            on_cancel,
        )
        self._after_cancel = after_cancel
        self._thread = threading.Thread(target=job.run, args=[work], daemon=True)
        self.destroyed.connect(job.cancelled.set)
        self.bar.setRange(0, 0)
        self.cancel_button.setEnabled(True)
        self._running.setVisible(bool(label))
        self.say(label)
        self._thread.start()
        self._timer.start()
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        if self._job:
            self._job.cancelled.set()
            self.cancel_button.setEnabled(False)

    def abandon(self) -> None:
        """Cancel, and drop whatever the job still delivers."""
        if self._job:
            self.cancel()
            self._finish()
            self.say("")

    def _finish(self) -> None:
        self._job = None
        self._timer.stop()
        self._running.hide()
        self.busy_changed.emit(False)

    def _poll(self) -> None:
        job = self._job
        if job is None:
            return
        over = not self._thread.is_alive()
        try:
            if job.items and self._on_items:
                self._on_items([job.items.popleft() for _ in range(min(len(job.items), 12))])
        except Exception as error:
            self.abandon()
            self.fail(error)
            return
        if not over or (job.items and self._on_items):
            self._show_progress(job)
            return
        self._finish()
        if isinstance(job.error, Cancelled):
            self.say(self._on_cancel)
            if self._after_cancel:
                with self.reporting():
                    self._after_cancel()
        elif job.error:
            self.fail(job.error)
        else:
            self.say("")
            with self.reporting():
                self._on_result(job.result)

    def _show_progress(self, job: Job) -> None:
        if job.counting_since and job.total:
            self.bar.setUpdatesEnabled(False)  # or it would repaint the window, canvas and all, now
            self.bar.setRange(0, 1000)
            self.bar.setValue(1000 * job.done // job.total)
            self.bar.setUpdatesEnabled(True)
            spent = time.monotonic() - job.counting_since
            if job.label and job.label != self._label:
                self._label = job.label
                self.say(job.label)
            if spent > 2 and job.done:
                left = spent * (job.total - job.done) / job.done
                self.say(f"{self._label} About {describe_time(left)} left.")

    def say(self, text: str) -> None:
        self.message.say(text)

    def fail(self, error: Exception) -> None:
        if not isinstance(error, HistonucleiError | OSError):
            _logger.error("Unexpected failure", exc_info=error)
        self.message.say(explain(error), problem=True)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show a failure in the block as a message, and carry on."""
        try:
            yield
        except Exception as error:
            self.fail(error)
