"""Run any analysis for a document: its tiles in a worker, and its results in the owner's thread."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from ..analyses.contract import Job
from ..analyses.detection.detections import DetectedTile
from ..analyses.detection.job import DetectionJob
from ..analyses.result import Provenance, Result
from ..core.progress import Progress
from .document import SlideDocument

AnyJob = Job[Any, Any, Any]
#: The job itself comes first. Nuclei follow tile by tile and end with their provenance. Any other
#: analysis sends its result so far, now and then, and ends with its result and its provenance.
Message = AnyJob | DetectedTile | Provenance | Result

_LEAST_PAUSE_SECONDS = 1.0
#: Making and saving a result so far should take no more than this share of a run.
_SHARE_FOR_UPDATES = 0.02


def run_and_send(
    job: AnyJob, send: Callable[[Message], None], progress: Progress | None, **options: Any
) -> None:
    """Run a job, in any thread. What it found is sent even if it is cancelled or fails.

    ``options`` are those of ``Job.stream``.
    """
    job.prepare(progress)
    send(job)
    if isinstance(job, DetectionJob):
        detections = job.collect(progress, lambda part, _: send(part), **options)
        send(job.check(detections))
        return

    collected, parts, due = None, 0, 0.0

    def on_part(_: object, so_far: Any) -> None:
        nonlocal collected, parts, due
        collected, parts = so_far, parts + 1
        started = time.monotonic()
        if job.parts_for_first_answer <= parts < len(job.tiles) and started >= due:
            send(job.result(so_far))
            spent = time.monotonic() - started
            due = started + max(_LEAST_PAUSE_SECONDS, spent / _SHARE_FOR_UPDATES)

    try:
        collected = job.collect(progress, on_part, **options)
    except BaseException:
        if parts >= job.parts_for_first_answer:
            send(job.result(collected))
        raise
    send(result := job.result(collected))
    send(result.provenance)


class Receiver:
    """Puts what ``run_and_send`` sent into a document, in the thread that owns it."""

    def __init__(self, document: SlideDocument) -> None:
        self._document = document
        self.job: AnyJob | None = None

    def take(self, messages: Sequence[Message]) -> None:
        document = self._document
        for message in messages:
            if isinstance(message, DetectionJob):
                self.job = message
                document.begin_search(message)
            elif isinstance(message, Job):
                self.job = message
                if message.slide.mpp == document.slide.mpp:
                    document.note_tissue(message.scope.tissue)
        results = [one for one in messages if isinstance(one, Result)]
        is_finished = bool(messages) and isinstance(messages[-1], Provenance)
        if results:
            document.set_result(results[-1], finished=is_finished)
        elif is_finished and self.job and not isinstance(self.job, DetectionJob):
            document.finish_result(self.job.analysis_name)
        if isinstance(self.job, DetectionJob):
            if tiles := [one for one in messages if isinstance(one, DetectedTile)]:
                document.add_tiles(self.job, tiles)
            if messages and isinstance(messages[-1], Provenance):
                document.finish_search(self.job, messages[-1])


def run_into(
    document: SlideDocument, job: AnyJob, progress: Progress | None = None, **options: Any
) -> None:
    """Run a job in the thread that owns the document, and wait until its result is saved."""
    receiver = Receiver(document)
    run_and_send(job, lambda message: receiver.take([message]), progress, **options)
    document.flush()
