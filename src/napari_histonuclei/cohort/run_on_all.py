"""Run a study's analyses on its slides, into their saved work, while the user goes on working."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..analyses.contract import Analysis
from ..analyses.detection.job import Detection, DetectionJob
from ..analyses.result import Result
from ..core.atomic import discard, require_writable
from ..core.errors import HistonucleiError, UnknownPixelSizeError, explain
from ..core.progress import Progress
from ..slides.slide import Slide
from ..slides.tissue import TissueMask
from ..study.api import Study
from ..study.chosen_analyses import make_analysis, threshold_of
from ..study.document import SlideDocument
from ..study.manifest import StudySlide
from ..study.runs import Run
from ..study.state import SlideState
from ..study.status import OK
from .slide_loop import Turn, each_slide

#: A slide whose pixel size or regions the user changes during its run is run again, this often.
_ATTEMPTS = 3
_NO_PIXEL_SIZE = "Its pixel size is unknown. Open it, and choose its magnification."


class SlideOutcome(NamedTuple):
    slide: StudySlide
    #: The names of the analyses that were run. The others were up to date.
    analysed: list[str]
    #: Why it failed, if it did.
    failure: str = ""


class StudyListener(Protocol):
    """Hears how a run is going, in the thread that runs it, as a cohort's ``Listener`` does."""

    def progress(self, name: str, done: float, total: int) -> None:
        """Take the current slide's name, and the slides done and in all. Raising cancels."""

    def finished(self, outcome: SlideOutcome) -> None: ...


def run_on_all(
    study: Study,
    slides: Sequence[StudySlide] | None = None,
    listener: StudyListener | None = None,
    *,
    device: str = "cpu",
    **engine: Any,
) -> list[SlideOutcome]:
    """Bring slides up to date with the study's analyses, each in its own regions.

    One that fails never stops the rest. After a cancellation or a crash, a second run skips the
    finished slides and the finished tiles. ``engine`` holds options of ``run_tiles``.
    """
    settings = study.analyses
    if not settings:
        raise HistonucleiError("Choose what to analyse first.")
    analyses = [make_analysis(name, own, study.folder) for name, own in settings.items()]
    for analysis in analyses:
        analysis.settings()  # a bad model is reported before any slide is read
    listed = study.slides if slides is None else slides
    analysed: list[list[str]] = [[] for _ in listed]

    def work(turn: Turn) -> SlideOutcome:
        outcome = SlideOutcome(listed[turn.position], analysed[turn.position])
        _SlideRun(study, settings, outcome, turn, device, engine).run(analyses)
        return outcome

    def failed(turn: Turn, error: Exception) -> SlideOutcome:
        cause = _NO_PIXEL_SIZE if isinstance(error, UnknownPixelSizeError) else explain(error)
        return SlideOutcome(listed[turn.position], analysed[turn.position], cause)

    outcomes = []
    progress = listener.progress if listener else lambda name, done, total: None
    for outcome in each_slide([slide.name for slide in listed], progress, work, failed):
        outcomes.append(outcome)
        if listener:
            listener.finished(outcome)
    return outcomes


class _SlideRun:
    """Computes from a snapshot, and hands each result to the slide's document in one step."""

    def __init__(
        self,
        study: Study,
        settings: dict[str, dict[str, Any]],
        outcome: SlideOutcome,
        turn: Turn,
        device: str,
        engine: dict[str, Any],
    ) -> None:
        self._study, self._settings, self._outcome = study, settings, outcome
        self._turn, self._device, self._engine = turn, device, engine

    def _is_due(self, analysis: Analysis) -> bool:
        status = next(self._study.statuses([self._outcome.slide]))
        return status.standing(analysis.name) != OK

    def run(self, analyses: Sequence[Analysis]) -> None:
        if not (due := [one for one in analyses if self._is_due(one)]):
            return
        with self._study.slide_list.open(self._outcome.slide) as slide:
            for number, analysis in enumerate(due):
                for _ in range(_ATTEMPTS):
                    is_current = self._analyse(slide, analysis, self._turn.part(number, len(due)))
                    if is_current or not self._is_due(analysis):
                        break
                self._outcome.analysed.append(analysis.name)
        next(self._study.statuses([self._outcome.slide]))  # so that the table is ready

    def _analyse(self, slide: Slide, analysis: Analysis, progress: Progress) -> bool:
        """Make and store a result. Returns whether the slide still is as it was at the start."""
        work, chosen = self._study.work, self._settings[analysis.name]
        before = work.change(slide, SlideDocument.snapshot)  # fails now if it could not be stored
        if isinstance(analysis, Detection) and self._only_threshold_differs(before, analysis):
            work.change(slide, lambda document: _take_threshold(document, analysis, chosen))
            if not self._is_due(analysis):
                return True

        sized = slide.with_mpp(before.typed_mpp) if before.typed_mpp else slide
        job = analysis.plan(before.scope(sized, in_regions=True), self._device)
        options = {"checkpoint": (checkpoint := self._checkpoint(analysis)), **self._engine}
        if isinstance(job, DetectionJob):
            made: Run | Result = _detect(job, before, progress, options)
        else:
            made = job.run(progress, **options)
        tissue = job.scope.tissue
        is_current = work.change(slide, lambda one: _store(one, before, made, tissue, chosen))
        discard(checkpoint)
        return is_current

    @staticmethod
    def _only_threshold_differs(state: SlideState, detection: Detection) -> bool:
        run, model = state.run, detection.loaded_model
        is_same_model = run is not None and run.provenance.model_digest == model.fingerprint
        return bool(run and is_same_model and run.threshold != threshold_of(detection))

    def _checkpoint(self, analysis: Analysis) -> Path:
        require_writable(folder := self._study.folder.path / "progress")
        return folder / f"{self._outcome.slide.id}.{analysis.name}.sqlite"


def _take_threshold(document: SlideDocument, detection: Detection, chosen: dict[str, Any]) -> None:
    document.set_threshold(threshold_of(detection))
    document.choose(detection.name, **chosen)


def _detect(
    job: DetectionJob, before: SlideState, progress: Progress, options: dict[str, Any]
) -> Run:
    """Search, keeping what the same detector found elsewhere on the same tissue."""
    job.prepare(progress)
    detections, area = job.collect(progress, **options), job.scope.area
    provenance, old = job.check(detections), before.run
    if (
        old
        and old.method == job.method
        and old.provenance.tissue_digest == provenance.tissue_digest
    ):
        assert old.detections is not None
        elsewhere = old.detections.copy()
        for key in elsewhere.keys_in(area.bounds):
            elsewhere.clear(key, area)
        for key in elsewhere.blocks:
            detections.add(elsewhere.as_tile(key))
        area |= old.asked
    return replace(Run.of(job.method, detections, area, provenance), threshold=job.threshold)


def _store(
    document: SlideDocument,
    before: SlideState,
    made: Run | Result,
    tissue: TissueMask,
    chosen: dict[str, Any],
) -> bool:
    """Put a result under whatever the user has done meanwhile, and tell if that outdates it."""
    now = document.state
    if now.facts.mpp != before.facts.mpp:
        return False
    old, new = before.tissue, now.tissue
    same_finding = (old.sensitivity, old.exclude_ink) == (new.sensitivity, new.exclude_ink)
    same_paint = np.array_equal(np.asarray(old.painted), np.asarray(new.painted))
    if same_finding and same_paint:
        document.note_tissue(tissue)
    document.choose(made.provenance.analysis, **chosen)
    if isinstance(made, Run):
        document.add_run(made)
    else:
        document.set_result(made)
    return same_finding and same_paint and now.regions == before.regions
