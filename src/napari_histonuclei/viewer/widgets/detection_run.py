"""One press of Detect: tiles run in a worker thread and stream into the slide's work."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from shapely.geometry.base import BaseGeometry

from ...analyses.detection.job import DetectionJob
from ...inference.engine import run_tiles
from ...inference.tiles import Tile, touching
from ..session import Session
from .jobs import Job

_REDRAW_SECONDS = 0.7


class DetectionRun:
    def __init__(self, session: Session, plan: Callable[[], DetectionJob], workers: int) -> None:
        self._session, self._work = session, session.work
        self._plan, self._workers = plan, workers
        self._view: BaseGeometry = session.view()
        self._ordered_for: BaseGeometry | None = None
        self._drawn = 0.0
        self.detection: DetectionJob | None = None

    def work(self, job: Job) -> None:
        # A full collection of napari's objects would freeze the window for a fifth of a second.
        gc.freeze()
        try:
            self._search(job)
        finally:
            gc.unfreeze()

    def _search(self, job: Job) -> None:
        detection = self._plan()
        job.items.append(detection)
        job.progress(0, len(detection.tiles))

        def focus() -> Callable[[Tile], bool] | None:
            view = self._view
            if view == self._ordered_for:
                return None
            self._ordered_for = view
            hits = touching(detection.tiles, view, detection.scale)
            return {
                tile for tile, hit in zip(detection.tiles, hits, strict=True) if hit
            }.__contains__

        with closing(
            run_tiles(detection, detection.tiles, workers=self._workers, focus=focus)
        ) as results:
            for done, result in enumerate(results, 1):
                job.items.append(result)
                job.progress(done, len(detection.tiles))

    def take(self, items: list[Any]) -> None:
        """In the GUI thread: the plan comes first, then the finished tiles."""
        session = self._session
        if self.detection is None:
            self.detection = items.pop(0)
            self._work.begin_run(
                self.detection.method, self.detection.empty_results(), self.detection.region
            )
        detection = self.detection
        self._view = session.view()
        if not items:
            return
        self._work.add_tiles(detection.method, items, detection.region)
        in_sight = not session.nuclei.too_many and any(
            touching([result.tile for result in items], self._view, detection.scale)
        )
        if in_sight or time.monotonic() - self._drawn > _REDRAW_SECONDS:
            self._drawn = time.monotonic()
            session.nuclei.update(soon=True)
            session.changed.emit()

    def finish(self, _: None) -> None:
        detection = self.detection
        assert detection is not None
        results = self._work.runs[detection.method]
        skipped = set(results.keys_in(detection.region.bounds)) - {
            tile[:2] for tile in detection.tiles
        }
        self._work.clear_tiles(detection.method, skipped, detection.region)
        self._session.nuclei.update()
        self._session.changed.emit()
        self._work.save_settings()
