"""What the parts of the Study widget have in common."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ...study.api import Study
from ..controls.workers import Worker
from ..panels.panel import Panel
from .live import LiveStudy


class StudyPanel(Panel):
    """Its jobs and messages are about the study, so they outlast the slide that shows."""

    def __init__(self, live: LiveStudy) -> None:
        super().__init__(live.session)
        self.live = live
        self._working_on = live.session.folder
        live.listed.connect(self._on_listed)
        self.jobs.busy_changed.connect(self._after_job)

    def _on_listed(self) -> None:
        if self._working_on is not self.session.folder:
            self._working_on = self.session.folder
            self.jobs.abandon()
            self.jobs.say("")
        self.refresh()

    def _on_switched(self) -> None:
        self.refresh()  # what was said is about the study, and stays

    def _after_job(self, is_busy: bool) -> None:
        if not is_busy:
            self.live.reload()

    def work(
        self,
        label: str,
        work: Callable[[Study, Worker], Any],
        on_result: Callable[[Any], None] | None = None,
        **options: Any,
    ) -> None:
        """Start a job on the study, which goes on whichever slide shows."""
        if self.shown:
            self.shown.commit()
        job = self.live.gui_thread.serving(partial(work, self.live.study))
        self.jobs.start(label, job, on_result, **options)

    def report(self, done: str, problems: list[str], most: int = 4) -> None:
        """Say what was done, and the first few of whatever went wrong."""
        more = [f"And {len(problems) - most:,} more."] if len(problems) > most else []
        say = self.jobs.complain if problems else self.jobs.say
        say("\n".join([done, *problems[:most], *more]))
