"""A slide's document: the one owner of its state, which saves and announces every change."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Flag, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from ..analyses.detection.detections import DetectedTile
from ..analyses.detection.job import DetectionJob
from ..analyses.result import Provenance, Result
from ..analyses.scope import tissue_digest, with_unreadable
from ..core.classes import MAX_CLASSES, NO_CLASS, find_class
from ..core.errors import HistonucleiError
from ..core.grid import Key
from ..slides.slide import Slide
from ..slides.tissue import TissueMask
from . import loading, saving
from .database import Database, Write
from .folder import StudyFolder
from .history import Edit, History
from .runs import Run
from .state import SlideFacts, SlideState
from .tissue_choice import TissueChoice


class Change(Flag):
    """What a document announces."""

    #: The nuclei that count: their marks, the run under them, or its threshold.
    NUCLEI = auto()
    CLASSES = auto()
    REGIONS = auto()
    #: The excluded area, which also changes the nuclei and the maps.
    EXCLUSION = auto()
    TISSUE = auto()
    STROKES = auto()
    SETTINGS = auto()
    RESULTS = auto()
    PIXEL_SIZE = auto()


EVERYTHING = ~Change(0)


class SlideDocument:
    """What a person makes is saved before it is shown, and changes nothing if it cannot be saved.

    What a model makes is shown even then. One thread uses a document; others take a ``snapshot``.
    """

    changed = Signal(Change)

    def __init__(self, slide: Slide, folder: StudyFolder) -> None:
        self.slide = slide
        self.folder = folder
        self.state = SlideState.blank(SlideFacts.of(slide))
        self.history = History()
        #: Why nothing can be saved, if so.
        self.problem: str | None = None
        #: Goes up with every change.
        self.revision = 0
        self._database: Database | None = None
        try:
            self._load()
        except HistonucleiError as error:
            self.close()
            self.problem = str(error)

    def _load(self) -> None:
        database = self._database = Database(self.folder.work_file(self.slide))
        self.state, self.problem = loading.load_state(database, self.slide), database.refusal
        if self.state.typed_mpp:
            self.slide = self.slide.with_mpp(self.state.typed_mpp)
        saved = loading.load_settings(database)
        self._facts_are_saved = all(
            saved.get(name) == value
            for name, value in self.state.facts._asdict().items()
            if name != "bounds_origin"
        )
        if database.exists and not self._facts_are_saved:
            with suppress(HistonucleiError):  # the next edit will report it
                self._save([])  # so that the study finds the slide at its new place

    def snapshot(self) -> SlideState:
        return self.state.copy()

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database, self.problem = None, "This slide has been closed."

    # Saving

    def _with_bookkeeping(self, writes: Sequence[Write]) -> list[Write]:
        facts = (
            [] if self._facts_are_saved else saving.facts(self.state.facts, self.state.typed_mpp)
        )
        return [*facts, *writes, *saving.digest(None)]

    def _save(self, writes: Sequence[Write]) -> None:
        """Save what a person did, or raise."""
        if self.problem or self._database is None:
            raise HistonucleiError(self.problem)
        self._database.write(*self._with_bookkeeping(writes))
        if not self._facts_are_saved:
            self.folder.remember_pixels(self.slide, self._database.path)
            self._facts_are_saved = True

    def _save_if_possible(self, writes: Sequence[Write], *, wait: bool = True) -> None:
        """Save what can be made again, unless this document is known to save nothing."""
        if self.problem or self._database is None:
            return
        if wait or not self._facts_are_saved:
            self._save(writes)
        else:
            self._database.write_later(*self._with_bookkeeping(writes))

    def flush(self) -> None:
        """Wait until everything is on the disk."""
        if self._database and self._database.exists and not self.problem:
            self._database.write()

    def save_digest(self, content: str, revision: int) -> None:
        """Keep figures that were worked out from a snapshot, unless they are out of date."""
        if (
            self._database
            and self._database.exists
            and not self.problem
            and revision == self.revision
        ):
            self._database.write_later(*saving.digest(content))

    def _announce(self, change: Change) -> None:
        self.revision += 1
        self.changed.emit(change)

    # Edits that can be undone

    def apply(self, edit: Edit, run: Run | None = None) -> None:
        """Make an edit, and in the same step show a ``run`` that came with it."""
        if not edit and run is None:
            return
        # A model's classes can join the list between edits, so each edit records the list.
        classes = self.state.corrections.class_list
        edit = edit if edit.classes else replace(edit, classes=(classes, classes))
        change = self._commit(edit, run)
        if edit:
            self.history.record(edit)
        self._announce(change)

    def undo(self) -> Edit | None:
        """Take back the last edit, and return it."""
        return self._step(self.history.done, self.history.undone, backwards=True)

    def redo(self) -> Edit | None:
        return self._step(self.history.undone, self.history.done, backwards=False)

    def _step(self, source: list[Edit], target: list[Edit], *, backwards: bool) -> Edit | None:
        if not source:
            return None
        change = self._commit(source[-1].inverse() if backwards else source[-1])
        target.append(source.pop())
        self._announce(change)
        return target[-1]

    def _commit(self, edit: Edit, run: Run | None = None) -> Change:
        self._save([*saving.edit(edit), *(_whole_run(run) if run else [])])
        state, change = self.state, Change(0)
        old_classes = state.corrections.class_list
        model_classes = state.run.card.classes if state.run else ()
        state.corrections.apply(edit)
        if run:
            state.runs[run.method] = run
            self._show(run.method)
        self._list_model_classes()
        classes = state.corrections.class_list
        if not np.array_equal(
            classes.labels_for(model_classes), old_classes.labels_for(model_classes)
        ):
            state.discard_table()
        if run or edit.changes_nuclei or classes != old_classes:
            change |= Change.NUCLEI if classes == old_classes else Change.NUCLEI | Change.CLASSES
            if table := state.merged_table:
                table.refresh_around(edit)
        if edit.regions:
            state.regions = edit.regions[1]
            change |= Change.REGIONS
        if any(region.is_excluded for region in edit.changed_regions()):
            change |= Change.EXCLUSION | Change.NUCLEI
            if table := state.merged_table:
                table.exclude(state.excluded)
        return change

    # Settings

    def set_mpp(self, mpp: float) -> None:
        """Change the pixel size. Corrections stay, and results of that size come back."""
        slide, state = self.slide.with_mpp(mpp), self.state
        facts = SlideFacts.of(slide)
        tissue = replace(state.tissue, latest=None)
        run = self._read_detections(
            next((r for r in reversed(state.runs.values()) if r.mpp == mpp), None)
        )
        method = run.method if run else None
        self._save_if_possible(
            [*saving.facts(facts, mpp), *saving.tissue(tissue), *saving.settings(method=method)]
        )
        self.slide, state.facts, state.typed_mpp, state.tissue = slide, facts, mpp, tissue
        self._show(method)
        self._announce(EVERYTHING)

    def choose(self, analysis: str, **fields: Any) -> None:
        """Remember settings of an analysis, as JSON values."""
        settings = self.state.settings
        chosen = settings | {analysis: settings.get(analysis, {}) | fields}
        if chosen != settings:
            self._save_if_possible(saving.settings(analyses=chosen))
            self.state.settings = chosen
            self._announce(Change.SETTINGS)

    # Tissue and strokes

    def set_tissue(self, choice: TissueChoice, found: TissueMask) -> None:
        """Take other settings for the tissue, with the mask that ``choice.find`` gave."""
        choice = replace(choice, latest=with_unreadable(found, self.slide))
        self._save_if_possible(saving.tissue(choice))
        self.state.tissue = choice
        self._announce(Change.TISSUE)

    def note_tissue(self, found: TissueMask) -> None:
        """Keep the mask that an analysis used, if it is not the one that is saved."""
        if tissue_digest(with_unreadable(found, self.slide)) != self.state.tissue.digest:
            self.set_tissue(self.state.tissue, found)

    def paint_tissue(self, mask: NDArray[np.bool_]) -> None:
        if (choice := self.state.tissue.with_paint(mask)) is not self.state.tissue:
            self._save(saving.tissue(choice))
            self.state.tissue = choice
            self._announce(Change.TISSUE)

    def paint_strokes(self, image: NDArray[np.uint8]) -> None:
        strokes = self.state.strokes
        if image.shape != strokes.shape or image.dtype != np.uint8:
            raise HistonucleiError("The Strokes layer cannot take other data. Paint on it instead.")
        if changes := strokes.changes(image):
            if max(chunk.max() for chunk in changes.values()) > len(strokes.classes):
                raise HistonucleiError("Add a class before you paint with a new label.")
            self._save(saving.strokes(changes, strokes.classes))
            strokes.apply(changes)
            self._announce(Change.STROKES)

    def name_stroke_classes(self, names: Sequence[str]) -> None:
        """Rename the classes of strokes. Further names add classes."""
        names = [name.strip() for name in names]
        if any(not name or find_class(names[:i], name) != NO_CLASS for i, name in enumerate(names)):
            raise HistonucleiError("Give the class a name that no other class has.")
        if len(names) > MAX_CLASSES:
            raise HistonucleiError(f"A slide can have at most {MAX_CLASSES} classes.")
        self._save(saving.strokes({}, names))
        self.state.strokes.classes = names
        self._announce(Change.STROKES)

    # Runs of detectors

    def _read_detections(self, run: Run | None) -> Run | None:
        if run and run.detections is None and self._database:
            run = self.state.runs[run.method] = loading.with_detections(self._database, run)
        return run

    def _list_model_classes(self) -> None:
        corrections, run = self.state.corrections, self.state.run
        if run:
            corrections.class_list = corrections.class_list.with_model_classes(run.card.classes)

    def _show(self, method: str | None) -> None:
        self.state.shown_method = method
        self.state.discard_table()
        self._list_model_classes()

    def show_run(self, method: str | None) -> None:
        """Put another run, or none, under the corrections."""
        if method != self.state.shown_method:
            self._read_detections(self.state.runs[method] if method else None)
            self._save_if_possible(saving.settings(method=method))
            self._show(method)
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
            self._update_run(replace(run, threshold=threshold), wait=False)
            if table := self.state.merged_table:
                table.threshold = threshold
            self._announce(Change.NUCLEI)

    def _update_run(self, run: Run, *, wait: bool = True) -> None:
        """Save a run's own row. It becomes the latest, here as in the file."""
        self._save_if_possible(saving.run(run), wait=wait)
        self.state.runs.pop(run.method, None)
        self.state.runs[run.method] = run

    def add_run(self, run: Run) -> None:
        """Show a whole run that was made elsewhere, in place of any with its method."""
        self._save_if_possible(_whole_run(run))
        self.state.runs.pop(run.method, None)
        self.state.runs[run.method] = run
        self._show(run.method)
        self._announce(Change.NUCLEI | Change.CLASSES)

    def remove_run(self, method: str) -> None:
        if method == self.state.shown_method:
            self.show_run(None)
        self._save_if_possible(saving.no_run(method))
        del self.state.runs[method]
        self._announce(Change.NUCLEI)

    def begin_search(self, job: DetectionJob) -> None:
        """Show the run that a job's tiles are about to be added to."""
        self.note_tissue(job.scope.tissue)
        if run := self._read_detections(self.state.runs.get(job.method)):
            run = replace(run, asked=run.asked | job.scope.area)
        else:
            run = Run.of(
                job.method, job.new_collector(), job.scope.area, job.provenance_unchecked()
            )
            run = replace(run, threshold=job.threshold)
        self._update_run(run, wait=False)
        self.show_run(job.method)

    def add_tiles(self, job: DetectionJob, parts: Sequence[DetectedTile]) -> None:
        """Take tiles of a search, each in place of what its run had found in the job's area."""
        self._replace_blocks(job, [(part.tile.column, part.tile.row) for part in parts], parts)

    def finish_search(self, job: DetectionJob, provenance: Provenance) -> None:
        """Forget earlier detections where the job found no tissue, and keep its warnings."""
        run = self.state.runs[job.method]
        assert run.detections is not None
        planned = {(tile.column, tile.row) for tile in job.tiles}
        self._replace_blocks(
            job, list(set(run.detections.keys_in(job.scope.area.bounds)) - planned), []
        )
        elsewhere = run.asked - job.scope.area - self.state.excluded
        self._update_run(run.after_search(provenance, everywhere=elsewhere.area < 1))
        self._announce(Change.NUCLEI)

    def _replace_blocks(
        self, job: DetectionJob, keys: list[Key], parts: Sequence[DetectedTile]
    ) -> None:
        detections = self.state.runs[job.method].detections
        assert detections is not None
        for key in keys:
            detections.clear(key, job.scope.area)
        for part in parts:
            detections.add(part)
        if job.method == self.state.shown_method and (table := self.state.merged_table):
            table.refresh_tiles(keys)
        try:
            self._save_if_possible(saving.tiles(job.method, detections, keys), wait=False)
        finally:
            self._announce(Change.NUCLEI)

    # Other results

    def set_result(self, result: Result) -> None:
        """Show and save the result, so far or in full, of any other analysis."""
        self.state.results[result.provenance.analysis] = result
        try:
            self._save_if_possible(saving.result(result), wait=False)
        finally:
            self._announce(Change.RESULTS)

    def remove_result(self, analysis: str) -> None:
        self._save_if_possible(saving.no_result(analysis))
        self.state.results.pop(analysis, None)
        self._announce(Change.RESULTS)


def _whole_run(run: Run) -> list[Write]:
    assert run.detections is not None
    return [
        *saving.no_run(run.method),
        *saving.run(run),
        *saving.tiles(run.method, run.detections, run.detections.blocks),
        *saving.settings(method=run.method),
    ]
