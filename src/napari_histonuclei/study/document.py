"""The work on one slide. Every change goes through here, so that it is saved and can be undone."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ..analyses.detection.result import Detections, TileResult
from ..core.classes import MAX_CLASSES, NO_CLASS, find_class
from ..core.errors import HistonucleiError
from ..core.grid import Key, grid_bounds
from ..models.detection.detector import LOWEST_SCORE
from ..slides.slide import Slide
from .corrected_nuclei import NucleusTable
from .corrections import Corrections
from .folder import Workspace
from .marks import Edit
from .store import SavedWork
from .strokes import Strokes

#: Detections can be computed again, so only the latest few models' are kept.
_RUNS_KEPT = 4


class SlideWork:
    def __init__(self, slide: Slide, workspace: Workspace) -> None:
        self.slide = slide
        self.workspace = workspace
        self.corrections = Corrections()
        self.strokes = Strokes(slide.width, slide.height)
        self.runs: dict[str, Detections] = {}
        self.method: str | None = None
        #: For each run, the regions that it was asked to search.
        self.searched: dict[str, BaseGeometry] = {}
        #: The detector that was last chosen for this slide.
        self.model: str | None = None
        #: Why corrections cannot be made, if so. Detection still works, unsaved.
        self.problem: str | None = None
        self._saved: SavedWork | None = None
        self._table: NucleusTable | None = None
        self._thresholds: dict[str, float] = {}
        self._typed_mpp: float | None = None
        self._done: list[Edit] = []
        self._undone: list[Edit] = []
        try:
            self._restore()
        except HistonucleiError as error:
            self.close()
            self.problem = str(error)

    def _restore(self) -> None:
        saved = self._saved = SavedWork(self.workspace.work_file(self.slide))
        settings = saved.settings()
        self.corrections, self.runs = saved.corrections(), saved.runs()
        self.strokes = saved.strokes(self.slide.width, self.slide.height)
        self.problem = saved.refusal
        self._thresholds = settings.get("thresholds", {})
        self.method = settings.get("method") if settings.get("method") in self.runs else None
        self.model = settings.get("model")
        self._typed_mpp = settings.get("typed_mpp")
        if self._typed_mpp:
            self.slide = self.slide.with_mpp(self._typed_mpp)
        self.searched = {
            method: shapely.from_wkb(wkb) for method, wkb in settings.get("searched", {}).items()
        }
        if settings and self.slide.path and settings.get("path") != str(self.slide.path):
            with suppress(HistonucleiError):  # the next edit will report it
                self.save_settings()  # so that retraining on the whole workspace finds the slide

    def _settings(self) -> dict[str, Any]:
        return {
            "name": self.slide.name,
            "path": self.slide.path and str(self.slide.path),
            "mpp": self.slide.mpp,
            "typed_mpp": self._typed_mpp,
            "classes": list(self.corrections.classes),
            "stroke_classes": list(self.strokes.classes),
            "method": self.method,
            "model": self.model,
            "searched": {method: region.wkb_hex for method, region in self.searched.items()},
            "thresholds": dict(self._thresholds),
        }

    def save_settings(self) -> None:
        """Also waits for any tiles to reach the disk."""
        if self._saved and not self.problem:
            self._saved.save_edit(Edit(), self._settings())
            self._saved.raise_failure()

    @property
    def is_empty(self) -> bool:
        return not (self.runs or self.corrections.fields or self.corrections.has_marks)

    @property
    def table(self) -> NucleusTable:
        if self._table is None:
            slide = self.slide
            self._table = NucleusTable(
                slide.width, slide.height, slide.require_mpp(), self.corrections
            )
            self.show_run(self.method)
        return self._table

    def set_mpp(self, mpp: float) -> None:
        """Corrections stay. Detections made at another pixel size are no longer shown."""
        self.slide, self._typed_mpp, self._table = self.slide.with_mpp(mpp), mpp, None
        self.method = next((m for m, run in reversed(self.runs.items()) if run.mpp == mpp), None)
        self.save_settings()

    def show_run(self, method: str | None) -> None:
        run = self.runs.get(method or "")
        if run is None or run.mpp != self.slide.mpp:
            self.method = None
            self.table.show(None, LOWEST_SCORE)
            return
        self.method = method
        for name in run.card.classes:
            self.label(name)
        self.table.show(run, self._thresholds.get(method or "", run.card.threshold))

    def show_model(self, fingerprint: str) -> bool:
        """Show the latest run of a model, if it has one."""
        for method, run in reversed(self.runs.items()):
            if method.startswith(f"{fingerprint} ") and run.mpp == self.slide.mpp:
                if method != self.method:
                    self.show_run(method)
                    self.save_settings()
                return True
        return False

    def set_threshold(self, threshold: float) -> None:
        self.table.threshold = threshold
        if self.method:
            self._thresholds[self.method] = threshold

    def begin_run(self, method: str, empty: Detections, region: BaseGeometry) -> None:
        """Show the results of ``method``, to which tiles from ``region`` are about to be added."""
        self.runs[method] = self.runs.pop(method, empty)
        self.searched[method] = region | self.searched.get(method, region)
        if method != self.method:
            self.show_run(method)
        for old in list(self.runs)[:-_RUNS_KEPT]:
            self.forget_run(old)

    def adopt_run(self, method: str, run: Detections, region: BaseGeometry) -> None:
        """Show and save results that were made elsewhere."""
        self.forget_run(method)
        self.begin_run(method, run, region)
        self._changed(method, list(run.cells))
        self.save_settings()

    def forget_run(self, method: str) -> None:
        if self.runs.pop(method, None) and self._saved and not self.problem:
            self._saved.forget_run(method)
        self._thresholds.pop(method, None)
        self.searched.pop(method, None)
        if method == self.method:
            self.show_run(None)

    def add_tiles(self, method: str, results: Sequence[TileResult], region: BaseGeometry) -> None:
        self._changed(method, [self.runs[method].add(result, region) for result in results])

    def clear_tiles(self, method: str, keys: Iterable[Key], region: BaseGeometry) -> None:
        """Forget earlier detections in cells where a new run found no tissue."""
        stale = [key for key in keys if key in self.runs[method].cells]
        for key in stale:
            self.runs[method].clear(key, region)
        self._changed(method, stale)

    def _changed(self, method: str, keys: list[Key]) -> None:
        run = self.runs[method]
        if method == self.method:
            for key in keys:
                self.table.refresh(grid_bounds(key, run.tile_size * run.scale))
        if self._saved and not self.problem:
            self._saved.save_tiles(method, run, keys, self._settings())

    def label(self, name: str) -> int:
        """The label of a class, which is created if it is new. No name is no class."""
        name, classes = name.strip(), self.corrections.classes
        if not name:
            return NO_CLASS
        if (known := find_class(classes, name)) != NO_CLASS:
            return known
        if len(classes) >= MAX_CLASSES:
            raise HistonucleiError(f"A slide can have at most {MAX_CLASSES} classes.")
        classes.append(name)
        return len(classes) - 1

    def apply(self, edit: Edit) -> None:
        """Save an edit, then make it. If it cannot be saved, nothing changes."""
        self._commit(edit)
        self._done.append(edit)
        self._undone.clear()

    def _writable(self) -> SavedWork:
        if self.problem or self._saved is None:
            raise HistonucleiError(self.problem or "This slide has been closed.")
        return self._saved

    def paint(self, image: NDArray[np.uint8]) -> None:
        """Save the strokes as they are in ``image``. If that fails, they stay as they were."""
        if image.shape != self.strokes.shape or image.dtype != np.uint8:
            raise HistonucleiError("The Strokes layer cannot take other data. Paint on it instead.")
        if changes := self.strokes.changes(image):
            if max(chunk.max() for chunk in changes.values()) > len(self.strokes.classes):
                raise HistonucleiError("Add a class before you paint with a new label.")
            self._writable().save_strokes(changes, self._settings())
            self.strokes.apply(changes)

    def name_strokes(self, label: int, name: str) -> None:
        """Rename a class of strokes. The label after the last adds one."""
        classes, name = list(self.strokes.classes), name.strip()
        if not name or find_class(classes, name) not in (NO_CLASS, label - 1):
            raise HistonucleiError("Give the class a name that no other class has.")
        if label > MAX_CLASSES:
            raise HistonucleiError(f"A slide can have at most {MAX_CLASSES} classes.")
        classes[label - 1 : label] = [name]
        self._writable().save_strokes({}, self._settings() | {"stroke_classes": classes})
        self.strokes.classes = classes

    def _commit(self, edit: Edit) -> None:
        saved, table = self._writable(), self.table
        saved.save_edit(edit, self._settings())
        self.corrections.apply(edit)
        table.refresh_around(edit)

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def undo(self) -> None:
        if self._done:
            self._commit(self._done[-1].inverse())
            self._undone.append(self._done.pop())

    def redo(self) -> None:
        if self._undone:
            self._commit(self._undone[-1])
            self._done.append(self._undone.pop())

    def close(self) -> None:
        if self._saved:
            self._saved.close()
        self._saved = None
