"""Reach any slide's saved work from any thread, even while the user is editing that slide."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from ..core.errors import HistonucleiError
from ..slides.slide import Slide
from . import loading, saving
from .database import Database
from .digest import SlideDigest, make_digest
from .document import SlideDocument
from .document.base import turn_at
from .folder import StudyFolder
from .history import Edit
from .state import SlideState

T = TypeVar("T")
#: Calls a function in the thread that owns the open documents, waits, and gives what it returns.
InOwnersThread = Callable[[Callable[[], Any]], Any]


def in_this_thread(function: Callable[[], T]) -> T:
    return function()


class WorkAccess:
    """Work that a document has open is reached through that document, in its own thread.

    Other work is reached through its file, and a document that wants to open it waits that long.
    """

    def __init__(self, folder: StudyFolder, in_owners_thread: InOwnersThread) -> None:
        self._folder = folder
        self._in_owners_thread = in_owners_thread

    def _visit(
        self, file: Path, if_open: Callable[[SlideDocument], T], if_closed: Callable[[], T]
    ) -> T:
        def ask_document() -> list[T]:
            document = SlideDocument.holding(file)
            return [if_open(document)] if document else []

        while True:  # the document may be closed before its thread gets round to it
            with turn_at(file):
                if SlideDocument.holding(file) is None:
                    return if_closed()
            if answer := self._in_owners_thread(ask_document):
                return answer[0]

    def state(self, file: Path, slide: Slide | None = None) -> SlideState:
        """Give a snapshot."""
        return self._visit(file, SlideDocument.snapshot, lambda: loading.read_state(file, slide))

    def change(self, slide: Slide, action: Callable[[SlideDocument], T]) -> T:
        """Do something to a slide's document, and wait until it is saved."""

        def act(document: SlideDocument) -> T:
            if document.problem:
                raise HistonucleiError(document.problem)
            outcome = action(document)
            document.flush()
            return outcome

        def open_and_act() -> T:
            with closing(SlideDocument(slide, self._folder)) as document:
                return act(document)

        return self._visit(self._folder.work_file(slide), act, open_and_act)

    def edit(self, file: Path, plan: Callable[[SlideState], Edit]) -> None:
        """Make an edit that needs neither the slide nor the detections."""

        def in_file() -> None:
            if file.exists():
                with closing(Database(file)) as database:
                    if edit := plan(loading.load_for_editing(database)):
                        database.write(*saving.edit(edit), *saving.digest(None))

        self._visit(file, lambda document: document.apply(plan(document.state)), in_file)

    def lacks_tissue(self, file: Path) -> bool:
        """Tell whether work lacks what counting it needs of its slide."""

        def in_file() -> bool:
            with closing(Database(file, read_only=True, verify=False)) as database:
                return loading.lacks_tissue(database)

        return self._visit(
            file, lambda one: bool(one.state.runs and not one.state.tissue.latest), in_file
        )

    def copy(self, file: Path, destination: Path) -> bool:
        """Copy saved work as it is at one moment, and return whether there is any."""

        def from_file() -> bool:
            with closing(Database(file, read_only=True)) as database:
                return database.copy_to(destination)

        def from_document(document: SlideDocument) -> bool:
            document.flush()
            return from_file()

        return self._visit(file, from_document, from_file)

    # Digests

    def kept_digest(self, file: Path) -> SlideDigest | None:
        """Give a slide's figures if they are kept, and so up to date. It is quick."""

        def from_file() -> SlideDigest | None:
            with closing(Database(file, read_only=True, verify=False)) as database:
                if not database.exists:
                    return SlideDigest()
                return SlideDigest.parse(loading.load_digest(database))

        def from_document(document: SlideDocument) -> SlideDigest | None:
            document.flush()
            return from_file()

        return self._visit(file, from_document, from_file)

    def new_digest(self, file: Path) -> SlideDigest:
        """Work out a slide's figures, and keep them unless its work has changed meanwhile.

        Every change clears the digest, so a token that is put in its place first tells.
        """
        token = uuid.uuid4().hex
        self._replace_digest(file, None, token)
        digest = make_digest(self.state(file))
        self._replace_digest(file, token, digest.model_dump_json())
        return digest

    def _replace_digest(self, file: Path, expected: str | None, content: str) -> None:
        writes = saving.digest(content) if expected is None else saving.digest_if(expected, content)

        def in_file() -> None:
            with closing(Database(file, verify=False)) as database:
                if database.exists:
                    database.write(*writes)

        with suppress(HistonucleiError):  # they will be worked out again
            self._visit(file, lambda document: document.save_figures(writes), in_file)
