"""Choose or create a study, and bring slides into it."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QMenu, QPushButton

from ...core.errors import HistonucleiError
from ...core.wording import describe_count
from ...slides.formats.listing import SUFFIXES
from ...study.folder import StudyFolder
from ...study.recent import Recent
from ...study.slide_list import Added
from ..controls import dialogs
from ..controls.basic import Choice, Text, button, button_text, column, row
from ..panels.slide_picker import load_slide, show_loaded
from .live import LiveStudy
from .part import StudyPanel

_WELCOME = (
    "A study keeps your regions, corrections and results together in one folder. "
    "Add slides to begin. They stay where they are, and are never changed."
)


def study_title(path: Path) -> str:
    return "My work" if path == StudyFolder.default().path else path.name or str(path)


class StudyChooser(StudyPanel):
    def __init__(self, live: LiveStudy) -> None:
        super().__init__(live)
        self.choice = Choice()
        self.choice.activated.connect(self.guarded(self._use_recent))
        tip = "Choose a study's folder, or make a new, empty folder for a new study"
        self.folder_button = button("New or open…", self.guarded(self._browse), tip)
        self.add_button = button("Add slides…", self.guarded(self._add_files))
        self.add_folder_button = button("Add folder…", self.guarded(self._add_folder))
        self.recent_button = QPushButton("Recent")
        self.recent_button.setToolTip("The slides that you opened last")
        self._recent_slides = QMenu(self)
        self._recent_slides.aboutToShow.connect(self._list_recent_slides)
        self.recent_button.setMenu(self._recent_slides)
        self.find_button = button(
            "", self.guarded(self._find), "Point at the folder they are in now"
        )
        self._about = Text()
        self.setLayout(
            column(
                row("Study", self.choice, self.folder_button),
                row(self.add_button, self.add_folder_button, self.recent_button),
                *(self._about, self.find_button, self.jobs),
            )
        )
        live.updated.connect(self._count_missing)
        self.refresh()

    def _on_change(self, change: object) -> None:
        """Nothing here follows the shown slide's edits."""

    def refresh(self) -> None:
        here = self.session.folder.path
        paths = [here, *map(Path, Recent.read().studies)]
        self.choice.offer({str(path): study_title(path) for path in paths}, str(here))
        self.choice.setToolTip(str(here))
        welcome = "" if self.live.slides else _WELCOME
        self._about.say(self.live.problem or welcome, problem=bool(self.live.problem))
        self._count_missing()

    def _count_missing(self) -> None:
        statuses = (self.live.statuses.get(one.id) for one in self.live.slides)
        missing = sum(one.is_missing for one in statuses if one)
        self.find_button.setText(f"Find {describe_count(missing, 'missing slide')}…")
        self.find_button.setVisible(missing > 0)

    def _use_recent(self) -> None:
        path = Path(self.choice.currentData())
        self.refresh()  # back to this study, in case that one cannot be opened
        if path != self.session.folder.path:
            if not path.is_dir():
                raise HistonucleiError(f"There is no longer a study at {path}.")
            self.live.use_folder(path)

    def _browse(self) -> None:
        if path := dialogs.ask_folder(self, "Choose a study's folder, or make a new one"):
            self.live.use_folder(path)

    def _add_files(self) -> None:
        kinds = dialogs.file_kinds("Slides", sorted(SUFFIXES))
        if paths := dialogs.ask_open_several(self, "Add slides", kinds):
            self.add(paths)

    def _add_folder(self) -> None:
        if path := dialogs.ask_folder(self, "Add a folder of slides"):
            self.add([path])

    def add(self, paths: list[Path]) -> None:
        self.work(
            "Reading the slides…",
            lambda study, worker: study.add(*paths, progress=worker.progress),
            self._added,
            cancelled_text="Cancelled. The slides that were read so far are listed.",
        )

    def _added(self, added: Added) -> None:
        def say() -> None:
            if added.notes or not added.slides:
                self.report(f"Added {describe_count(len(added.slides), 'new slide')}.", added.notes)

        say()
        if added.slides and not self.shown:
            self.live.show(added.slides[0].id, then=say)

    def _on_switched(self) -> None:
        if not self.jobs.busy:
            self.jobs.say("")  # it stands above the list, and has been read by now

    def _find(self) -> None:
        if path := dialogs.ask_folder(self, "Where are the missing slides now?"):
            self.work(
                "Looking for the slides…",
                lambda study, worker: study.find_missing(path, worker.progress),
                self._found,
            )

    def _found(self, count: int) -> None:
        say = partial(self.jobs.say, f"Found {describe_count(count, 'slide')}.")
        say()
        if waiting := self.live.current_id:
            self.live.show(waiting, then=say)

    def _list_recent_slides(self) -> None:
        self._recent_slides.clear()
        for path, scene in Recent.read().slides:
            title = button_text(Path(path).name, 60) + (f" (scene {scene})" if scene else "")
            self._recent_slides.addAction(
                title, self.guarded(partial(self._open, Path(path), scene))
            )
        if self._recent_slides.isEmpty():
            self._recent_slides.addAction("No slide has been opened yet").setEnabled(False)

    def _open(self, path: Path, scene: int | None) -> None:
        show = partial(show_loaded, self.session)
        self.jobs.start(f"Opening {path.name}…", lambda _: load_slide(path, scene), show)
