"""Rename, merge or remove a class on every slide of a study."""

from __future__ import annotations

from functools import partial

from ...core.classes import NO_CLASS, find_class
from ...core.errors import HistonucleiError
from ...study.document import Change
from ...study.study_classes import rename_nucleus_class, rename_region_class
from ..controls import dialogs
from ..controls.basic import Choice, button, column, row
from .live import LiveStudy
from .part import StudyPanel

_RENAMERS = {"Nuclei": rename_nucleus_class, "Regions": rename_region_class}
_TITLE = "A class on every slide"


class StudyClasses(StudyPanel):
    watches = Change(0)

    def __init__(self, live: LiveStudy) -> None:
        super().__init__(live)
        self.choice = Choice()
        self.choice.setPlaceholderText("There are no classes yet")
        tip = "The name of another class merges the two"
        self.rename_button = button("Rename…", self.guarded(self._rename), tip)
        self.remove_button = button("Remove…", self.guarded(self._remove))
        self.setLayout(column(self.choice, row(self.rename_button, self.remove_button), self.jobs))
        live.updated.connect(self.refresh)
        self.refresh()

    def _names(self, kind: str) -> list[str]:
        digests = [status.digest for status in self.live.statuses.values()]
        lists = (one.nucleus_classes if kind == "Nuclei" else one.region_classes for one in digests)
        return sorted({name.casefold(): name for names in lists for name in names}.values())

    def refresh(self) -> None:
        titles = [f"{kind}: {name}" for kind in _RENAMERS for name in self._names(kind)]
        chosen = self.choice.currentData()
        chosen = chosen if chosen in titles else next(iter(titles), None)
        self.choice.offer({title: title for title in titles}, chosen)

    def _selected(self) -> tuple[str, str]:
        if not (title := self.choice.currentData()):
            raise HistonucleiError("Draw a region or find nuclei first.")
        kind, _, name = title.partition(": ")
        return kind, name

    def _rename(self) -> None:
        kind, old = self._selected()
        if new := dialogs.ask_text(self, _TITLE, "New name", old):
            others = [name for name in self._names(kind) if name != old]
            question = f"Merge '{old}' into '{new}' on every slide? This cannot be undone."
            if find_class(others, new) == NO_CLASS or dialogs.ask_yes(self, _TITLE, question):
                self._change(kind, old, new)

    def _remove(self) -> None:
        kind, old = self._selected()
        question = (
            f"Remove the class '{old}' on every slide? Its {kind.lower()} stay, with no class. "
            "This cannot be undone."
        )
        if dialogs.ask_yes(self, _TITLE, question):
            self._change(kind, old, "")

    def _change(self, kind: str, old: str, new: str) -> None:
        self.work(
            "Changing every slide…",
            lambda study, worker: _RENAMERS[kind](study, old, new, worker.progress),
            partial(self.report, f"'{old}' is now '{new}'." if new else f"'{old}' is removed."),
            cancelled_text="Cancelled. Some slides were changed: do it again for the rest.",
        )
