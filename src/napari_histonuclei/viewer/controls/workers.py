"""Threads for long work, which stop cleanly when the window closes."""

from __future__ import annotations

import atexit
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QMainWindow, QWidget

from . import dialogs

_running: set[Worker] = set()


class Cancelled(Exception):
    """Raised inside a job at its next report of progress."""


class Worker:
    """A job's thread. It touches no widget: the GUI thread collects what it leaves.

    napari's own workers are not used, because they swallow a RuntimeError.
    """

    def __init__(self, work: Callable[[Worker], Any], label: str) -> None:
        #: What it is doing, for the user. A job without one is not worth asking about.
        self.label = label
        self.cancelled = threading.Event()
        #: What it has to show so far.
        self.items: deque[Any] = deque()
        self.done = self.total = 0
        self.counting_since: float | None = None
        self.result: Any = None
        self.error: Exception | None = None
        self.thread = threading.Thread(target=self._run, args=[work], daemon=True)
        _running.add(self)
        self.thread.start()

    def _run(self, work: Callable[[Worker], Any]) -> None:
        try:
            self.result = work(self)
        except Exception as error:
            self.error = error
        finally:
            _running.discard(self)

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


@atexit.register
def stop_workers() -> None:
    """Cancel every job and wait. A thread left inside PyTorch would abort the process at exit."""
    workers = list(_running)
    for worker in workers:
        worker.cancelled.set()
    for worker in workers:
        worker.thread.join()


class _CloseGuard(QObject):
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close or not isinstance(watched, QWidget):
            return False
        busy = [one.label for one in list(_running) if one.label and not one.cancelled.is_set()]
        # A program that closes its viewer has nobody to ask.
        if busy and event.spontaneous():
            question = f"Still at work: {busy[0].rstrip('…')}. Stop it, and close?"
            if not dialogs.ask_yes(watched, "Close", question):
                event.ignore()
                return True
            stop_workers()
        return False


def guard_window(widget: QWidget) -> None:
    """Make the main window that holds a widget ask before it closes on running work."""
    window: QObject | None = widget
    while window is not None and not isinstance(window, QMainWindow):
        window = window.parent()
    if window is not None and window.findChild(_CloseGuard) is None:
        window.installEventFilter(_CloseGuard(window))
