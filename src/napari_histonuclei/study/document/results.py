"""The part of a document that holds what models made: runs of detectors, and other results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...analyses.detection.detections import DetectedTile
from ...analyses.detection.job import DetectionJob
from ...analyses.result import Provenance, Result
from ...analyses.scope import tissue_digest, with_unreadable
from ...core.grid import Key
from ...slides.tissue import TissueMask
from .. import loading, saving
from ..class_list import ClassList
from ..database import Write
from ..runs import Run
from ..tissue_choice import TissueChoice
from .base import Change, DocumentBase


class DocumentResults(DocumentBase):
    # The tissue that analyses keep to

    def set_tissue(self, choice: TissueChoice, found: TissueMask) -> None:
        """Take other settings for the tissue, with the mask that ``choice.find`` gave."""
        choice = replace(choice, latest=with_unreadable(found, self.slide))
        self._save_if_possible(saving.tissue(choice))
        self.state.tissue = choice
        self._announce(Change.TISSUE)

    def note_tissue(self, found: TissueMask) -> None:
        """Keep the mask that an analysis used, under anything that has been painted since."""
        choice = self.state.tissue
        latest = with_unreadable(choice.under_paint(found), self.slide)
        if tissue_digest(latest) != choice.digest:
            self.state.tissue = replace(choice, latest=latest)
            self._announce_and_save(Change.TISSUE, saving.tissue(self.state.tissue))

    # Runs of detectors

    def _read_detections(self, run: Run | None) -> Run | None:
        if run and run.detections is None and self._database:
            run = self.state.runs[run.method] = loading.with_detections(self._database, run)
        return run

    def _classes_with(self, run: Run | None) -> ClassList:
        """Add a run's classes to the list, under any names that the whole study has for them."""
        classes = self.state.corrections.class_list
        if not (run and run.card.classes):
            return classes
        return classes.following(self.folder.class_successors()).with_model_classes(
            run.card.classes
        )

    def _writes_to_show(self, run: Run | None) -> list[Write]:
        method = run.method if run else None
        return [*saving.settings(method=method), *saving.class_list(self._classes_with(run))]

    def _show(self, run: Run | None) -> None:
        self.state.shown_method = run.method if run else None
        self.state.corrections.class_list = self._classes_with(run)
        self.state.discard_table()

    def _make_latest(self, run: Run) -> None:
        """Put a run last, where saving its row puts it in the file."""
        self.state.runs.pop(run.method, None)
        self.state.runs[run.method] = run

    def show_run(self, method: str | None) -> None:
        """Put another run, or none, under the corrections."""
        if method != self.state.shown_method:
            run = self._read_detections(self.state.runs[method] if method else None)
            self._save_if_possible(self._writes_to_show(run))
            self._show(run)
            self._announce(Change.NUCLEI | Change.CLASSES)

    def show_latest_run_of(self, model_name: str) -> None:
        """Show what a detector last found, or no detections if it has not been run."""
        state = self.state
        own = [
            r for r in state.runs.values() if (r.card.name, r.mpp) == (model_name, state.facts.mpp)
        ]
        if state.run not in own:
            self.show_run(own[-1].method if own else None)

    def set_threshold(self, threshold: float) -> None:
        if (run := self.state.run) and threshold != run.threshold:
            self._make_latest(run := replace(run, threshold=threshold))
            if table := self.state.merged_table:
                table.threshold = threshold
            self._announce_and_save(Change.NUCLEI, saving.run(run))

    def add_run(self, run: Run) -> None:
        """Show a whole run that was made elsewhere, in place of any with its method."""
        self._save_if_possible([*saving.whole_run(run), *self._writes_to_show(run)])
        self._make_latest(run)
        self._show(run)
        self._announce(Change.NUCLEI | Change.CLASSES)

    def remove_run(self, method: str) -> None:
        is_shown = method == self.state.shown_method
        writes = self._writes_to_show(None) if is_shown else []
        self._save_if_possible([*saving.no_run(method), *writes])
        del self.state.runs[method]
        if is_shown:
            self._show(None)
        self._announce(Change.NUCLEI | Change.CLASSES)

    # A search that is shown as it goes

    def begin_search(self, job: DetectionJob) -> None:
        """Show the run that a job's tiles are about to be added to."""
        if run := self._read_detections(self.state.runs.get(job.method)):
            run = replace(run, asked=run.asked | job.scope.area)
        else:
            provenance = job.provenance_unchecked()
            run = Run.of(job.method, job.new_collector(), job.scope.area, provenance)
            run = replace(run, threshold=job.threshold)
        self._make_latest(run)
        writes = saving.run(run)
        if job.mpp != self.state.facts.mpp:  # the pixel size was changed while it was planned
            self._announce_and_save(Change.NUCLEI, writes)
            return
        if job.method != self.state.shown_method:
            writes += self._writes_to_show(run)
            self._show(run)
        self._announce_and_save(Change.NUCLEI | Change.CLASSES, writes)
        self.note_tissue(job.scope.tissue)

    def add_tiles(self, job: DetectionJob, parts: Sequence[DetectedTile]) -> None:
        """Take tiles of a search, each in place of what its run had found in the job's area."""
        if job.method in self.state.runs:  # or it was removed meanwhile
            keys = [(part.tile.column, part.tile.row) for part in parts]
            self._announce_and_save(Change.NUCLEI, self._replace_blocks(job, keys, parts))

    def finish_search(self, job: DetectionJob, provenance: Provenance) -> None:
        """Forget earlier detections where the job found no tissue, and keep its warnings."""
        if (run := self.state.runs.get(job.method)) is None:
            return
        assert run.detections is not None
        planned = {(tile.column, tile.row) for tile in job.tiles}
        unplanned = set(run.detections.keys_in(job.scope.area.bounds)) - planned
        writes = self._replace_blocks(job, list(unplanned), [])
        elsewhere = run.asked - job.scope.area - self.state.excluded
        self._make_latest(run := run.after_search(provenance, everywhere=elsewhere.area < 1))
        self._announce_and_save(Change.NUCLEI, [*writes, *saving.run(run)])

    def _replace_blocks(
        self, job: DetectionJob, keys: list[Key], parts: Sequence[DetectedTile]
    ) -> list[Write]:
        detections = self.state.runs[job.method].detections
        assert detections is not None
        for key in keys:
            detections.clear(key, job.scope.area)
        for part in parts:
            detections.add(part)
        if job.method == self.state.shown_method and (table := self.state.merged_table):
            table.refresh_tiles(keys)
        return saving.tiles(job.method, detections, keys)

    # Other results

    def set_result(self, result: Result, *, finished: bool = True) -> None:
        """Show and save the result, so far or in full, of any other analysis."""
        state, analysis = self.state, result.provenance.analysis
        state.results[analysis] = result
        state.made_with = state.made_with | {analysis: state.settings.get(analysis, {})}
        writes = [*saving.result(result), *saving.settings(made_with=state.made_with)]
        self._announce_and_save(Change.RESULTS, writes + self._note_finished(analysis, finished))

    def finish_result(self, analysis: str) -> None:
        """Record that an analysis's latest result is its last."""
        self._announce_and_save(Change.RESULTS, self._note_finished(analysis, True))

    def _note_finished(self, analysis: str, finished: bool) -> list[Write]:
        others = self.state.unfinished - {analysis}
        self.state.unfinished = others if finished else others | {analysis}
        return saving.settings(unfinished=sorted(self.state.unfinished))
