"""The part of a document that a person changes: edits, settings, tissue and strokes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.classes import MAX_CLASSES, NO_CLASS, find_class
from ...core.errors import HistonucleiError
from .. import saving
from ..history import Edit
from ..runs import Run
from ..state import SlideFacts
from .base import EVERYTHING, Change
from .results import DocumentResults


class SlideDocument(DocumentResults):
    """What a person makes is saved before it is shown, and changes nothing if it cannot be saved.

    What a model makes is shown even then. One thread uses a document; others take a ``snapshot``.
    """

    # Edits that can be undone

    def apply(self, edit: Edit, run: Run | None = None) -> None:
        """Make an edit, and in the same step show a ``run`` that came with it."""
        if not edit and run is None:
            return
        classes = self.state.corrections.class_list
        # An edit that was planned on a snapshot would take back whatever was done since.
        stale_classes = edit.classes and edit.classes[0] != classes
        stale_regions = edit.regions and edit.regions[0] != self.state.regions
        if stale_classes or stale_regions:
            raise HistonucleiError("The slide was changed meanwhile. Nothing was done: try again.")
        # A model's classes can join the list between edits, so each edit records the list.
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
        writes = saving.edit(edit)
        if run:
            writes += [*saving.whole_run(run), *saving.settings(method=run.method)]
        self._save(writes)
        state, change = self.state, Change(0)
        old_classes = state.corrections.class_list
        model_classes = state.run.card.classes if state.run else ()
        state.corrections.apply(edit)
        if run:
            self._make_latest(run)
            self._show(run)
        classes = state.corrections.class_list = self._classes_with(state.run)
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
        tissue, run = state.tissue, state.run
        if mpp != state.facts.mpp:
            tissue = replace(tissue, latest=None)
            latest_first = reversed(state.runs.values())
            run = self._read_detections(next((one for one in latest_first if one.mpp == mpp), None))
        writes = [*saving.facts(facts, mpp), *saving.tissue(tissue), *self._writes_to_show(run)]
        self._save_if_possible(writes)
        self.slide, state.facts, state.typed_mpp, state.tissue = slide, facts, mpp, tissue
        self._show(run)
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
