"""The scenes in the files and folders that a cohort is given. Most slides have one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..core.errors import HistonucleiError
from ..slides.formats.opening import find_slides, revision_of
from ..slides.slide import Slide, open_slide
from .records import readable


class Scene(NamedTuple):
    """One scan in a slide's file. It gets its own result."""

    path: Path
    #: From 1.
    number: int
    scenes_in_file: int
    #: A digest of the names, sizes and dates of the slide's files; empty if they are out of reach.
    revision: str
    #: Why the file's scenes could not be counted, if so.
    problem: Exception | None = None

    @property
    def name(self) -> str:
        name = readable(self.path.name)
        return name if self.scenes_in_file == 1 else f"{name}, scene {self.number}"

    def open(self) -> Slide:
        """Open the scene, at the pixel size that it states."""
        if self.problem:
            raise self.problem
        return open_slide(self.path, scene=self.number)

    def fingerprint(self) -> str | None:
        """Return the digest of the scene's content, or None if it cannot be opened."""
        with suppress(HistonucleiError, OSError), self.open() as slide:
            return slide.fingerprint
        return None


def expand(paths: Sequence[Path], output: Path) -> list[Path]:
    """List the slides in files and folders, each once, leaving out the ``output`` folder."""
    found: dict[Path, Path] = {}
    for path in paths:
        slides = list(find_slides(path, skip={output.resolve()}))
        if not slides:
            raise HistonucleiError(f"There are no slides in {path}.")
        found |= {slide.resolve(): slide for slide in slides}
    return list(found.values())


def scenes_of(path: Path, counted_before: Mapping[str, tuple[str, int]]) -> list[Scene]:
    """List a slide's scenes. A file that cannot be opened keeps as many as it had, or gets one.

    ``counted_before`` has a revision and the number of scenes in it, by resolved path. It saves
    opening every finished slide again.
    """
    earlier_revision, count = counted_before.get(str(path.resolve()), ("", 1))
    revision, problem = "", None
    with suppress(OSError):  # opening it will name the cause
        revision = revision_of(path)
    if not revision or revision != earlier_revision:
        try:
            count = _count_scenes(path)
        except Exception as error:
            problem = error
    return [Scene(path, number, count, revision, problem) for number in range(1, count + 1)]


def _count_scenes(path: Path) -> int:
    """Raise if the file cannot be opened, since a passing fault must not hide its later scenes."""
    with open_slide(path) as slide:
        return len(slide.source.scene_names)
