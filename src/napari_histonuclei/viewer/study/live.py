"""The study that a window shows, with each slide's state kept up to date in the background."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QWidget

from ...core.errors import HistonucleiError
from ...slides.slide import Slide
from ...study import recent
from ...study.api import Study
from ...study.folder import StudyFolder
from ...study.manifest import StudySlide, read_manifest
from ...study.status import SlideStatus
from ..controls.jobs import JobPanel
from ..controls.workers import Worker
from ..image_layers import is_opened_by_us
from ..session import Session
from .gui_thread import GuiThread

#: A slide's figures are worked out again after so long a pause in its changes.
_PAUSE_MS = 300
_STATUSES_AT_ONCE = 50


class LiveStudy(QObject):
    #: It is another study, or its slides, their patients and groups or its analyses changed.
    listed = Signal()
    #: The statuses or thumbnails of the slides with these ids changed.
    updated = Signal(list)
    #: Another slide shows, or is on its way.
    moved = Signal()

    def __init__(self, session: Session, widget: QWidget) -> None:
        super().__init__(widget)
        self.session = session
        self.gui_thread = GuiThread(self)
        #: The figures are worked out only while one of these is on the screen.
        self.viewers = [widget]
        #: For the widget to place: opening a slide, working out statuses, and making thumbnails.
        self.opening, self.updating, self.picturing = JobPanel(), JobPanel(), JobPanel()
        self.statuses: dict[str, SlideStatus] = {}
        self.problem = ""
        self._study: Study | None = None
        self._folder: StudyFolder | None = None
        self._stale: set[str] = set()
        self._pictured: set[str] = set()
        self._wanted_id: str | None = None
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self._catch_up)
        session.study_changed.connect(self._on_study_changed)
        session.switched.connect(self._on_switched)
        session.changed.connect(self._on_slide_changed)
        self.opening.busy_changed.connect(self.moved)
        self._on_study_changed()

    @property
    def study(self) -> Study:
        if self._study is None:
            raise HistonucleiError(self.problem)
        return self._study

    @property
    def slides(self) -> list[StudySlide]:
        return self._study.slides if self._study else []

    @property
    def analyses(self) -> dict[str, dict[str, Any]]:
        return self._study.analyses if self._study else {}

    # Which study

    def use_folder(self, path: Path) -> None:
        folder = StudyFolder(path)
        read_manifest(folder.path)  # refuses a damaged study before this one is left
        self.close_slide()
        self.session.use_folder(folder)

    def _on_study_changed(self) -> None:
        if self.session.folder is not self._folder:
            for jobs in (self.opening, self.updating, self.picturing):
                jobs.abandon()
            self._folder, self._study, self.problem = self.session.folder, None, ""
            self.statuses, self._stale, self._pictured = {}, set(), set()
            try:
                self._study = Study(self._folder, self.gui_thread.call)
                recent.note_study(self._folder.path)
            except HistonucleiError as error:
                self.problem = str(error)
            self.session.last_settings = self.analyses | self.session.last_settings
        self.reload()

    # Keeping up

    @property
    def is_settled(self) -> bool:
        return not self._stale and not self.updating.busy

    def reload(self, ids: Iterable[str] | None = None) -> None:
        """Announce a change to the list, and look again at some slides or at all."""
        self._stale.update([one.id for one in self.slides] if ids is None else ids)
        self.listed.emit()
        self._pause.start(0)

    def _on_slide_changed(self) -> None:
        if shown_id := self.shown_id:
            was_settled = self.is_settled
            self._stale.add(shown_id)
            self._pause.start(_PAUSE_MS)
            if was_settled:
                self.updated.emit([])

    def _catch_up(self) -> None:
        is_seen = any(not widget.visibleRegion().isEmpty() for widget in self.viewers)
        if self.updating.busy or not is_seen:
            self._pause.start(_PAUSE_MS)
        elif self._study and self._stale:
            stale, self._stale = self._stale, set()
            work = self.gui_thread.serving(partial(self._look_at, self._study, stale))
            self.updating.start("", work, self._caught_up, on_items=self._take_statuses)

    def _look_at(self, study: Study, stale: set[str], worker: Worker) -> bool:
        """Send statuses, and return whether the list itself turned out to have changed."""
        before = study.slide_list.manifest
        study.slide_list.refresh()
        is_changed = study.slide_list.manifest != before
        slides = [one for one in study.slides if is_changed or one.id in stale]
        batch: list[SlideStatus] = []
        for status in study.statuses(slides, worker.progress):
            batch.append(status)
            if not worker.items or len(batch) == _STATUSES_AT_ONCE:
                worker.items.append(batch)
                batch = []
        worker.items.append(batch)
        return is_changed

    def _take_statuses(self, batches: list[list[SlideStatus]]) -> None:
        new = {status.slide.id: status for batch in batches for status in batch}
        self.statuses |= new
        self.updated.emit(list(new))

    def _caught_up(self, list_is_changed: bool) -> None:
        if list_is_changed:
            self.listed.emit()
        self.updated.emit([])
        self._make_thumbnails()

    def _make_thumbnails(self, _: object = None) -> None:
        present = (one.slide for one in self.statuses.values() if not one.is_missing)
        slides, slide_list = (
            [s for s in present if s.id not in self._pictured],
            self.study.slide_list,
        )
        if self.picturing.busy or not slides:
            return
        self._pictured.update(one.id for one in slides)

        def work(worker: Worker) -> None:
            for done, slide in enumerate(slides):
                worker.progress(done, len(slides))
                if not slide_list.thumbnail_file(slide).exists():
                    with suppress(HistonucleiError, OSError):  # opening it will say why
                        slide_list.make_thumbnail(slide)
                        worker.items.append(slide.id)

        self.picturing.start("", work, self._make_thumbnails, on_items=self.updated.emit)

    # Which slide

    @property
    def shown_id(self) -> str | None:
        return self.session.shown.document.work_file.stem if self.session.shown else None

    @property
    def current_id(self) -> str | None:
        """The slide that is on its way, or that failed to open, or else the one that shows."""
        return self._wanted_id or self.shown_id

    def _on_switched(self) -> None:
        if shown := self.session.shown:
            self._wanted_id = None
            if shown.slide.path:
                recent.note_slide(shown.slide.path, shown.slide.scene)
                self._note_new_place()
            self._on_slide_changed()
        self.moved.emit()

    def _note_new_place(self) -> None:
        """Mend the list if the slide that the user opened is one that it has lost."""
        listed = next((one for one in self.slides if one.id == self.shown_id), None)
        if listed and self.session.shown and self.study.slide_list.is_missing(listed):
            with suppress(HistonucleiError):
                now = self.study.slide_list.describe(self.session.shown.slide)
                self.study.slide_list.update({listed.id: {"path": now.path, "scene": now.scene}})

    def close_slide(self) -> None:
        self._wanted_id = None
        if (shown := self.session.shown) and is_opened_by_us(shown.image):
            self.session.viewer.layers.remove(shown.image)
            self.session.sync()

    def show(self, slide_id: str, then: Callable[[], object] | None = None) -> None:
        """Show one of the study's slides, and ``then`` do something there."""
        self.opening.abandon()
        self.opening.say("")
        if slide_id == self.shown_id:
            self._wanted_id = None
            self.moved.emit()
            if then:
                then()
            return
        listed, slide_list = self.study.find(slide_id), self.study.slide_list
        self._wanted_id = slide_id

        def load(_: Worker) -> Slide | Exception:
            try:
                slide = slide_list.open(listed)
                slide.overview  # noqa: B018 (slow for a flat image)
            except (HistonucleiError, OSError) as error:
                return error
            return slide

        self.opening.start("", load, partial(self._arrive, slide_id, then))

    def _arrive(
        self, slide_id: str, then: Callable[[], object] | None, slide: Slide | Exception
    ) -> None:
        last = self.session.shown
        if isinstance(slide, Exception):
            self.close_slide()  # or the last slide could be taken for this one
            self._wanted_id = slide_id
            self.moved.emit()
            self.reload([slide_id])
            raise slide
        if (shown := self.session.show_slide(slide)) and last:
            shown.regions.class_name = last.regions.class_name  # the same job goes on here
            self.session.choices_changed.emit()
        if shown and then:
            then()

    def step(self, by: int) -> None:
        """Go to the next slide, or with -1 to the previous one."""
        ids = [one.id for one in self.slides]
        position = ids.index(self.current_id) + by if self.current_id in ids else 0
        if 0 <= position < len(ids):
            self.show(ids[position])
