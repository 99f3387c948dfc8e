"""Hand work over to a colleague, and open what they hand back."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ...core.errors import HistonucleiError
from ...core.wording import describe_count
from ...study.document import Change
from ...study.hand_over import SUFFIX
from ...study.manifest import StudySlide
from ...study.take_over import Taken
from ..controls import dialogs
from ..controls.basic import Text, button, column, row
from .choosing import study_title
from .live import LiveStudy
from .part import StudyPanel

_ABOUT = (
    "One file with the regions, corrections, results and models. It holds the slides' names, "
    "patients and groups, but no images."
)


class HandOverPanel(StudyPanel):
    watches = Change(0)

    def __init__(self, live: LiveStudy, selected: Callable[[], list[StudySlide]]) -> None:
        super().__init__(live)
        self._selected = selected
        self.some_button = button("Selected slides…", self.guarded(self._send_selected))
        self.all_button = button("Whole study…", self.guarded(self._send_all))
        self.open_button = button("Open a colleague's hand-over…", self.guarded(self._open))
        sending = row(self.some_button, self.all_button)
        self.setLayout(column(Text(_ABOUT), sending, self.open_button, self.jobs))

    def _send_selected(self) -> None:
        if not (slides := self._selected()):
            raise HistonucleiError("Click a slide in the list first.")
        self._send(Path(slides[0].name).stem if len(slides) == 1 else "Slides", slides)

    def _send_all(self) -> None:
        self._send(study_title(self.session.folder.path), None)

    def _send(self, stem: str, slides: list[StudySlide] | None) -> None:
        if path := dialogs.ask_save(self, "Hand over", stem, {SUFFIX: "Hand-over"}):
            self.work(
                "Saving…",
                lambda study, worker: study.hand_over(path, slides, worker.progress),
                lambda _: self.jobs.say(f"Saved {path.name}. Send the slides separately."),
            )

    def _open(self) -> None:
        if path := dialogs.ask_open(self, "Open a hand-over", f"Hand-over (*{SUFFIX})"):
            was_shown = self.live.shown_id
            self.live.close_slide()  # an open slide would hold the place for its work
            self.work(
                "Checking the file…",
                lambda study, worker: study.take_over(path, worker.progress),
                partial(self._taken, was_shown),
                cancelled_text="Cancelled. Nothing was taken.",
            )

    def _taken(self, was_shown: str | None, taken: Taken) -> None:
        text = f"Took the work on {describe_count(len(taken.slides), 'slide')}."
        if taken.clashes:
            own = study_title(self.session.folder.path)
            self.live.use_folder(taken.folder.path)
            more = f" and {len(taken.clashes) - 1:,} more" if taken.clashes[1:] else ""
            text = (
                f"You have your own work on {taken.clashes[0]}{more}, so this is now a study of "
                f"its own. Yours is unchanged: choose '{own}' at the top to go back."
            )
        self.session.study_changed.emit()  # it may have brought models
        self.jobs.say(text)
        if was_shown in {one.id for one in self.live.slides}:
            self.live.show(was_shown)
