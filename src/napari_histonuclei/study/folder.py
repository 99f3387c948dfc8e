"""A study's folder: saved work, models and class colours. Slides often sit on read-only shares."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import platformdirs
from psygnal import Signal

from ..core.atomic import atomic_path, require_writable
from ..core.classes import ClassColours
from ..core.errors import HistonucleiError
from ..models.kinds import Task
from ..models.model_file import SUFFIX
from ..models.registry import bundled_names
from ..slides.slide import Slide

WORKSPACE_VARIABLE = "HISTONUCLEI_WORKSPACE"
_COLOURS_VERSION = 1
_CLASSES_VERSION = 1
_ID = re.compile("[0-9a-f]{32}")
_COLOUR = re.compile("#[0-9a-f]{6}", re.IGNORECASE)


def _choice_file() -> Path:
    return platformdirs.user_config_path("napari-histonuclei") / "workspace.txt"


def _pointed_at(pointer: Path) -> str | None:
    with suppress(OSError, ValueError):
        slide_id = pointer.read_text("ascii").removesuffix(".sqlite")
        return slide_id if _ID.fullmatch(slide_id) else None
    return None


def config_file(name: str) -> Path:
    """Give the place for one of the user's own settings, which belong to no study."""
    return _choice_file().with_name(name)


def safe_file_name(name: str) -> str:
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]', "-", name).strip(" .")[:80]


class StudyFolder:
    colours_changed = Signal()

    def __init__(self, path: Path) -> None:
        self.path = Path(path).expanduser().absolute()

    @staticmethod
    def current() -> StudyFolder:
        """Give the folder that was chosen last, or the one in the user's own data folder."""
        if chosen := os.environ.get(WORKSPACE_VARIABLE):
            return StudyFolder(Path(chosen))
        if _choice_file().exists():
            return StudyFolder(Path(os.fsdecode(_choice_file().read_bytes())))
        return StudyFolder.default()

    @staticmethod
    def default() -> StudyFolder:
        return StudyFolder(platformdirs.user_data_path("napari-histonuclei"))

    def make_current(self) -> None:
        require_writable(self.path)
        require_writable(_choice_file().parent)
        with atomic_path(_choice_file()) as scratch:
            scratch.write_bytes(os.fsencode(self.path))

    # Saved work

    def work_file(self, slide: Slide) -> Path:
        """Give the file of a slide's work. It is found by its pixels if its header has changed."""
        own = self.work_file_named(slide.fingerprint)
        with suppress(OSError, ValueError):
            if not own.exists() and any(own.parent.glob("*.pixels")):
                former = _pointed_at(self._pointer(slide.pixel_fingerprint))
                return self.work_file_named(former) if former else own
        return own

    def work_file_named(self, slide_id: str) -> Path:
        return self.path / "slides" / f"{slide_id}.sqlite"

    def _pointer(self, pixel_fingerprint: str) -> Path:
        return self.path / "slides" / f"{pixel_fingerprint}.pixels"

    def remember_pixels(self, slide: Slide, work_file: Path) -> None:
        """Note which work belongs to these pixels, for the day that the slide is anonymised."""
        with suppress(HistonucleiError):
            self.point_pixels_at(slide.pixel_fingerprint, work_file.stem)

    def point_pixels_at(self, pixel_fingerprint: str, slide_id: str) -> None:
        with suppress(HistonucleiError), atomic_path(self._pointer(pixel_fingerprint)) as scratch:
            scratch.write_text(self.work_file_named(slide_id).name, "ascii")

    def ids_by_pixels(self) -> dict[str, str]:
        pointers = (self.path / "slides").glob("*.pixels")
        ids = {pointer.stem: _pointed_at(pointer) for pointer in pointers}
        return {pixels: own for pixels, own in ids.items() if own and _ID.fullmatch(pixels)}

    def work_files(self) -> list[Path]:
        files = (self.path / "slides").glob("*.sqlite")
        return sorted(file for file in files if _ID.fullmatch(file.stem))

    # Models

    def _models(self, task: Task) -> Path:
        return self.path / "models" / task

    def model_files(self, task: Task) -> list[Path]:
        return sorted(self._models(task).glob(f"*{SUFFIX}"))

    def model_names(self, task: Task) -> list[str]:
        """List the bundled models, and then the study's own."""
        return bundled_names(task) + [file.stem for file in self.model_files(task)]

    def find_model(self, name: str, task: Task) -> str | Path:
        """Give the file of one of the study's models. Anything else is returned as it is."""
        if name.lower() in bundled_names() or Path(name).is_file():
            return name
        own = (file for file in self.model_files(task) if file.stem.casefold() == name.casefold())
        return next(own, name)

    def new_model_file(self, name: str, task: Task) -> Path:
        """Give a path for a model named ``name``, numbered so that it replaces nothing."""
        require_writable(self._models(task))
        name = safe_file_name(name) or "model"
        taken = {other.lower() for other in bundled_names() + self.model_names(task)}
        names = itertools.chain([name], (f"{name} {number}" for number in itertools.count(2)))
        free = next(candidate for candidate in names if candidate.lower() not in taken)
        return self._models(task) / f"{free}{SUFFIX}"

    # Classes

    def class_successors(self) -> dict[str, str]:
        """Give the new name of each class of nuclei that was renamed on every slide."""
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            saved = json.loads((self.path / "classes.json").read_bytes())["renamed"]
            return {old: new.strip() for old, new in saved.items()}
        return {}

    def save_class_successors(self, successors: dict[str, str]) -> None:
        content = {"format_version": _CLASSES_VERSION, "renamed": successors}
        with atomic_path(self.path / "classes.json") as scratch:
            scratch.write_text(json.dumps(content, indent=1), "ascii")

    # Colours

    @cached_property
    def _colours(self) -> ClassColours:
        # Colours are no loss of work, so a file that cannot be read counts as none.
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            saved = json.loads((self.path / "colours.json").read_bytes())["colours"]
            return ClassColours({k: v for k, v in saved.items() if _COLOUR.fullmatch(v)})
        return ClassColours()

    def colours(self, names: Iterable[str]) -> list[str]:
        """Give the colour of each class, which stays the same on every slide of the study."""
        known = len(self._colours.chosen)
        colours = self._colours.of(names)
        if len(self._colours.chosen) > known:
            with suppress(HistonucleiError):  # they follow from the names well enough
                self._save_colours()
        return colours

    def class_colours(self, names: Iterable[str]) -> dict[str, str]:
        """Give the same by name, as the exports take them."""
        listed = [name for name in names if name]
        return dict(zip(listed, self.colours(listed), strict=True))

    def chosen_colours(self) -> dict[str, str]:
        return dict(self._colours.chosen)

    def recolour(self, colours: dict[str, str], *, only_new: bool = False) -> None:
        """Give classes other colours, or with ``only_new`` those that have none yet."""
        valid = {name: colour for name, colour in colours.items() if _COLOUR.fullmatch(colour)}
        chosen, given = self._colours.chosen, ClassColours(valid).chosen
        self._colours.chosen = given | chosen if only_new else chosen | given
        self.colours_changed.emit()
        self._save_colours()

    def _save_colours(self) -> None:
        content = {"format_version": _COLOURS_VERSION, "colours": self._colours.chosen}
        if self.path.is_dir():
            with atomic_path(self.path / "colours.json", durable=False) as scratch:
                scratch.write_text(json.dumps(content, indent=1), "ascii")
