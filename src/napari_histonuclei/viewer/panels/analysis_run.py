"""Run any analysis from a panel: planned and computed in a worker, shown as it comes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from shapely.geometry.base import BaseGeometry

from ...analyses.contract import Analysis
from ...analyses.detection.job import DetectionJob
from ...inference.engine import default_workers
from ...inference.tiles import Tile, touching
from ...models.devices import choose_device
from ...slides.slide import open_slide
from ...study.receiving import AnyJob, Receiver, run_and_send
from ..controls.forms import Machine
from ..controls.workers import Worker
from ..shown_slide import ShownSlide
from .panel import Panel


class Place(NamedTuple):
    """Where on the shown slide an analysis works. What is excluded is always left out."""

    in_regions: bool = False
    within: BaseGeometry | None = None


class AnalysisRun:
    """One press of a button. It reads the slide's state as it was at that moment."""

    def __init__(
        self, shown: ShownSlide, analysis: Analysis, place: Place, machine: Machine | None = None
    ) -> None:
        self._shown, self._analysis, self._place = shown, analysis, place
        self._slide, self._state = shown.slide, shown.document.snapshot()
        self.workers: int = machine.workers.value if machine else default_workers()
        self._device: str = machine.device.value if machine else "auto"
        self._view = shown.layers.view()
        self._ordered_for: BaseGeometry | None = None
        self._job: AnyJob | None = None

    def plan(self) -> AnyJob:
        """Plan the job, once. It takes time, so use a worker."""
        if self._job is None:
            slide = open_slide(self._slide)  # tries again what a drive failed to deliver
            scope = self._state.scope(
                slide, in_regions=self._place.in_regions, within=self._place.within
            )
            self._job = self._analysis.plan(scope, choose_device(self._device))
        return self._job

    def start(
        self,
        panel: Panel,
        label: str,
        cancelled_text: str = "Cancelled.",
        *,
        first: Callable[[], object] | None = None,
        then: Callable[[], object] | None = None,
    ) -> None:
        """Run it under a panel's progress bar. ``first`` runs in the worker, ``then`` after it."""
        receiver = Receiver(self._shown.document)

        def work(worker: Worker) -> None:
            job = self.plan()
            job.prepare(partial(worker.stage, "Downloading what the model needs, once"))
            if first:
                first()
            progress = partial(worker.stage, label.rstrip("…"))
            progress(0, len(job.tiles))
            focus = self._in_view if isinstance(job, DetectionJob) else None
            run_and_send(job, worker.items.append, progress, workers=self.workers, focus=focus)

        def take(messages: list[Any]) -> None:
            self._view = self._shown.layers.view()
            receiver.take(messages)

        def finish(_: None) -> None:
            self._shown.document.flush()
            if then:
                then()

        panel.run(label, work, finish, on_items=take, cancelled_text=cancelled_text)

    def _in_view(self) -> Callable[[Tile], bool] | None:
        """Give a test for the tiles that should go first, if the view has moved."""
        job, view = self._job, self._view
        if view == self._ordered_for or not isinstance(job, DetectionJob):
            return None
        self._ordered_for = view
        return set(touching(job.tiles, view, job.scale)).__contains__
