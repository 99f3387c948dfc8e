"""Show work in the background: its progress, Cancel, and a plain message if it fails."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QProgressBar, QWidget

from ...core.errors import HistonucleiError, explain
from ...core.progress import describe_time
from .basic import Text, button, column, row
from .workers import Cancelled, Worker, guard_window

_logger = logging.getLogger(__name__)
#: More at once would hold up the window.
_ITEMS_AT_ONCE = 12
#: Any change repaints the whole window, canvas and all, which holds up the job if that is done
#: without a graphics card. So the bar never animates, and moves only after so many seconds.
_BAR_PAUSE_SECONDS = 0.5
_BAR_STEPS = 100
#: The time left is estimated after so many seconds.
_SETTLING_SECONDS = 2


class _Running(NamedTuple):
    worker: Worker
    on_result: Callable[[Any], None] | None
    on_items: Callable[[list[Any]], None] | None
    cancelled_text: str


class JobPanel(QWidget):
    busy_changed = Signal(bool)

    def __init__(self) -> None:
        super().__init__()
        self.bar = QProgressBar(maximum=_BAR_STEPS)
        self._moved_at = 0.0
        self.cancel_button = button("Cancel", self.cancel)
        self.message = Text()
        self._bar_row = row(self.bar, self.cancel_button)
        self._bar_row.hide()
        self.setLayout(column(self._bar_row, self.message))
        self._timer = QTimer(self, interval=30)
        self._timer.timeout.connect(self._poll)
        self._running: _Running | None = None

    @property
    def busy(self) -> bool:
        return self._running is not None

    def start(
        self,
        label: str,
        work: Callable[[Worker], Any],
        on_result: Callable[[Any], None] | None = None,
        *,
        on_items: Callable[[list[Any]], None] | None = None,
        cancelled_text: str = "Cancelled.",
    ) -> None:
        """Run ``work`` in a thread, and the callbacks in the GUI's. No label means no bar."""
        if self.busy:
            raise HistonucleiError("Wait until this has finished, or cancel it.")
        guard_window(self)
        worker = Worker(work, label)
        self._running = _Running(worker, on_result, on_items, cancelled_text)
        self.destroyed.connect(worker.cancelled.set)
        self.bar.reset()
        self.cancel_button.setEnabled(True)
        self._bar_row.setVisible(bool(label))
        self.say(label)
        self._timer.start()
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        if self._running:
            self._running.worker.cancelled.set()
            self.cancel_button.setEnabled(False)

    def abandon(self) -> None:
        """Cancel, and drop whatever the job still delivers."""
        if self._running:
            self.cancel()
            self._finish()
            self.say("")

    def _finish(self) -> None:
        self._running = None
        self._timer.stop()
        self._bar_row.hide()
        self.busy_changed.emit(False)

    def _poll(self) -> None:
        if self._running is None:
            return
        worker, on_result, on_items, cancelled_text = self._running
        is_over = not worker.thread.is_alive()
        try:
            if worker.items and on_items:
                count = min(len(worker.items), _ITEMS_AT_ONCE)
                on_items([worker.items.popleft() for _ in range(count)])
        except Exception as error:
            self.abandon()
            self.fail(error)
            return
        if not is_over or (worker.items and on_items):
            self._show_progress(worker)
            return
        self._finish()
        if isinstance(worker.error, Cancelled):
            self.say(cancelled_text)
        elif worker.error:
            self.fail(worker.error)
        else:
            self.say("")
            with self.reporting():
                if on_result:
                    on_result(worker.result)

    def _show_progress(self, worker: Worker) -> None:
        now = time.monotonic()
        if not (worker.counting_since and worker.total):
            return
        if now - self._moved_at < _BAR_PAUSE_SECONDS:
            return
        self._moved_at = now
        self.bar.setUpdatesEnabled(False)  # or it would repaint at once
        self.bar.setValue(int(_BAR_STEPS * worker.done / worker.total))
        self.bar.setUpdatesEnabled(True)
        text, spent = worker.label, now - worker.counting_since
        if spent > _SETTLING_SECONDS and worker.done:
            left = spent * (worker.total - worker.done) / worker.done
            text += f" About {describe_time(left)} left."
        self.say(text)

    def say(self, text: str) -> None:
        self.message.say(text)

    def complain(self, text: str) -> None:
        self.message.say(text, problem=True)

    def fail(self, error: Exception) -> None:
        if not isinstance(error, HistonucleiError | OSError):
            _logger.error("Unexpected failure", exc_info=error)
        self.complain(explain(error))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show a failure in the block as a message, and carry on."""
        try:
            yield
        except Exception as error:
            self.fail(error)
