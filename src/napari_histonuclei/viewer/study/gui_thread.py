"""Let a worker reach the open document, which only the window's thread may touch."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from qtpy.QtCore import QObject, Signal

from ..controls.workers import Cancelled, Worker

_POLL_SECONDS = 0.05


class GuiThread(QObject):
    _asked = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._own = threading.local()
        self._asked.connect(self._answer)

    def serving(self, work: Callable[[Worker], Any]) -> Callable[[Worker], Any]:
        """Wrap a job that may ``call``."""

        def run(worker: Worker) -> Any:
            self._own.worker = worker
            return work(worker)

        return run

    def call(self, function: Callable[[], Any]) -> Any:
        """Call a function in the window's thread, and wait for what it returns."""
        future: Future[Any] = Future()
        self._asked.emit((function, future))  # from the window's own thread, a plain call
        while not wait([future], _POLL_SECONDS).done:
            # A window that is closing waits for its workers, and would never answer.
            if self._own.worker.cancelled.is_set() and future.cancel():
                raise Cancelled
        return future.result()

    def _answer(self, question: tuple[Callable[[], Any], Future[Any]]) -> None:
        function, future = question
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)
