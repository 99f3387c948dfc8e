"""What every part of a document stands on: opening saved work, saving, and announcing."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress
from enum import Flag, auto
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

from psygnal import Signal

from ...core.errors import HistonucleiError
from ...slides.slide import Slide
from .. import loading, saving
from ..database import Database, Write
from ..folder import StudyFolder
from ..history import History
from ..state import SlideFacts, SlideState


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

# Both are by work file, and for the whole process, as the lock on that file is.
_holders: WeakValueDictionary[Path, Any] = WeakValueDictionary()
_turns: dict[Path, threading.RLock] = {}


def turn_at(work_file: Path) -> threading.RLock:
    """Give what a worker holds while it uses saved work, so that a document waits to open it."""
    return _turns.setdefault(work_file, threading.RLock())


class DocumentBase:
    changed = Signal(Change)

    def __init__(self, slide: Slide, folder: StudyFolder) -> None:
        self.slide = slide
        self.folder = folder
        self.work_file = folder.work_file(slide)
        #: Why nothing can be saved, if so.
        self.problem: str | None = None
        #: Goes up with every change.
        self.revision = 0
        self._database: Database | None = None
        self.state = SlideState.blank(SlideFacts.of(self.slide))
        self.history = History()
        with turn_at(self.work_file):
            try:
                self._load()
            except HistonucleiError as error:
                self.close()
                self.problem = str(error)
            if not self.problem:
                _holders[self.work_file] = self

    @classmethod
    def holding(cls, work_file: Path) -> Self | None:
        """Find the document of this process that has some saved work open for writing."""
        return _holders.get(work_file)

    def _load(self) -> None:
        database = self._database = Database(self.work_file)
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
        """Copy the state for another thread."""
        return self.state.copy()

    def close(self) -> None:
        with turn_at(self.work_file):
            if self._database:
                self._database.close()
            self._database, self.problem = None, "This slide has been closed."
            if _holders.get(self.work_file) is self:
                del _holders[self.work_file]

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
        if wait:
            self._save(writes)
            return
        self._database.write_later(*self._with_bookkeeping(writes))
        if not self._facts_are_saved:
            self._save([])

    def flush(self) -> None:
        """Wait until everything is on the disk."""
        if self._database and self._database.exists and not self.problem:
            self._database.write()

    def save_figures(self, writes: Sequence[Write]) -> None:
        """Write to the digest, which is no change to the work."""
        if self._database and self._database.exists and not self.problem:
            self._database.write_later(*writes)

    def _announce(self, change: Change) -> None:
        self.revision += 1
        self.changed.emit(change)

    def _announce_and_save(self, change: Change, writes: Sequence[Write]) -> None:
        """Finish a change to what a model made, which stands even if it cannot be saved yet."""
        try:
            self._save_if_possible(writes, wait=False)
        finally:
            self._announce(change)
