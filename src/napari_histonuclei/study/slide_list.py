"""A study's slides: listing them, finding them again, and their thumbnails."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from ..core.atomic import atomic_path, require_writable
from ..core.errors import HistonucleiError, explain
from ..core.progress import Progress
from ..slides.formats.opening import find_slides
from ..slides.formats.own_outputs import JPEG_COMMENT
from ..slides.overview import read_overview
from ..slides.slide import Slide, open_slide
from .database import Database
from .folder import StudyFolder
from .loading import load_settings
from .manifest import Manifest, StudySlide, changing_manifest, read_manifest

_THUMBNAIL_SIDE = 160


class Added(NamedTuple):
    slides: list[StudySlide]
    #: A sentence for each file that could not be read, or that the study has under another name.
    notes: list[str]


class SlideList:
    """Any thread may use it, since each change replaces the whole ``manifest``."""

    def __init__(self, folder: StudyFolder) -> None:
        self.folder = folder
        self.manifest = Manifest()
        self.refresh()

    def refresh(self) -> None:
        """Read the list again, and add any slide that has saved work."""
        manifest = read_manifest(self.folder.path)
        known = {*(one.id for one in manifest.slides), *manifest.removed}
        unlisted = [file for file in self.folder.work_files() if file.stem not in known]
        if found := sorted(map(self._from_saved_work, unlisted), key=lambda one: one.name):
            try:
                self._add(found)
                return
            except HistonucleiError:  # a study that cannot be written can still be read
                manifest.add(found)
        self.manifest = manifest

    def _from_saved_work(self, file: Path) -> StudySlide:
        saved: dict[str, Any] = {}
        with (
            suppress(HistonucleiError),  # its status will say what is wrong
            closing(Database(file, read_only=True, verify=False)) as database,
        ):
            saved = load_settings(database)
        path = self._stored_path(Path(saved["path"])) if saved.get("path") else None
        name = saved.get("name", file.name)
        return StudySlide(id=file.stem, name=name, path=path, scene=saved.get("scene"))

    def _stored_path(self, path: Path) -> str:
        is_inside = path.is_relative_to(self.folder.path)
        return path.relative_to(self.folder.path).as_posix() if is_inside else str(path)

    def path_of(self, slide: StudySlide) -> Path | None:
        return self.folder.path / slide.path if slide.path else None

    def is_missing(self, slide: StudySlide) -> bool:
        with suppress(OSError):
            return not ((path := self.path_of(slide)) and path.exists())
        return True

    def open(self, listed: StudySlide) -> Slide:
        """Open a slide, making sure that its file has not been replaced by another scan."""
        if self.is_missing(listed):
            raise HistonucleiError(f"{listed.name} is missing. Show the study where it is now.")
        slide = open_slide(self.path_of(listed), scene=listed.scene)
        if self.folder.work_file(slide).stem != listed.id:
            slide.close()
            raise HistonucleiError(
                f"The file of {listed.name} now holds another scan. Add it as a new slide, or "
                "show the study where the first one is."
            )
        return slide

    # Changing the list

    def _add(self, found: list[StudySlide]) -> list[StudySlide]:
        with changing_manifest(self.folder.path) as manifest:
            count, listed = len(manifest.slides), {one.id for one in manifest.slides}
            manifest.add([one for one in found if one.id not in listed])
        self.manifest = manifest
        return manifest.slides[count:]

    def update(self, changes: dict[str, dict[str, Any]]) -> None:
        """Change fields of the slides that have some ids."""
        if changes:
            with changing_manifest(self.folder.path) as manifest:
                manifest.update(_spelled_alike(changes, manifest.slides))
            self.manifest = manifest

    def remove(self, ids: Collection[str]) -> None:
        with changing_manifest(self.folder.path) as manifest:
            manifest.slides = [one for one in manifest.slides if one.id not in ids]
            manifest.removed = sorted({*manifest.removed, *ids})
        self.manifest = manifest

    def describe(self, slide: Slide) -> StudySlide:
        """Make the entry of an open slide, whether or not it is listed."""
        path = self._stored_path(slide.path) if slide.path else None
        work_file = self.folder.work_file(slide)
        return StudySlide(id=work_file.stem, name=slide.name, path=path, scene=slide.scene)

    def _scans(
        self, paths: Iterable[Path], notes: list[str], progress: Progress | None
    ) -> Iterator[Slide]:
        """Open every scene of every slide in some files and folders, one at a time."""
        files = []
        for path in paths:
            if not (found := list(find_slides(path))):
                notes.append(f"There are no slides in {path}.")
            files += found
        for done, file in enumerate(files):
            if progress:
                progress(done, len(files))
            try:
                with open_slide(file) as first:
                    scenes = range(1, len(first.scene_names) + 1)
                for scene in scenes:
                    with open_slide(file, scene=scene) as slide:
                        self.folder.work_file(slide)  # reads it, so that a failure is noted
                        yield slide
            except (HistonucleiError, OSError) as error:
                notes.append(explain(error))

    def add(self, paths: Iterable[Path], progress: Progress | None = None) -> Added:
        """List every scene in some files and folders. If it is cancelled, those so far stay."""
        require_writable(self.folder.path / "slides")
        self.refresh()
        known = {one.id: one for one in self.manifest.slides}
        new, notes, moved = [], list[str](), {}
        try:
            for slide in self._scans(paths, notes, progress):
                listed = self.describe(slide)
                if (twin := known.get(listed.id)) is None:
                    self.folder.remember_pixels(slide, self.folder.work_file(slide))
                    new.append(listed)
                    known[listed.id] = listed
                elif self.is_missing(twin):
                    moved[listed.id] = {"path": listed.path, "scene": listed.scene}
                elif twin.path != listed.path:
                    notes.append(f"{slide.name} is a copy of {twin.name}, and is listed once.")
        finally:
            self.update(moved)
            added = self._add(new)
        return Added(added, notes)

    def find_again(self, folder: Path, progress: Progress | None = None) -> int:
        """Recognise slides in a folder by their content, and return how many were found."""
        moved = {}
        wanted = {one.id for one in self.manifest.slides if not self._opens(one)}
        for slide in self._scans([folder] if wanted else [], [], progress):
            if (listed := self.describe(slide)).id in wanted:
                moved[listed.id] = {"path": listed.path, "scene": listed.scene}
                wanted.remove(listed.id)
                if not wanted:
                    break
        self.update(moved)
        return len(moved)

    def _opens(self, listed: StudySlide) -> bool:
        with suppress(HistonucleiError, OSError), self.open(listed):
            return True
        return False

    # Thumbnails

    def thumbnail_file(self, slide: StudySlide) -> Path:
        return self.folder.path / "thumbnails" / f"{slide.id}.jpg"

    def make_thumbnail(self, listed: StudySlide) -> Path:
        """Give a small picture of the scan itself. A file's own preview may show its label."""
        if not (file := self.thumbnail_file(listed)).exists():
            with self.open(listed) as slide:
                reduction = max(slide.width, slide.height) / _THUMBNAIL_SIDE
                scale = 2 ** max(0, math.floor(math.log2(reduction)))
                picture = Image.fromarray(read_overview(slide.source, scale).rgb)
            picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
            require_writable(file.parent)
            with atomic_path(file, durable=False) as scratch:
                picture.save(scratch, "JPEG", comment=JPEG_COMMENT)
        return file


def _spelled_alike(
    changes: dict[str, dict[str, Any]], slides: list[StudySlide]
) -> dict[str, dict[str, Any]]:
    """Spell a patient or a group as other slides do, so that "Treated" and "treated" are one."""
    changes = {slide_id: dict(fields) for slide_id, fields in changes.items()}
    for name in ("patient", "group"):
        staying = (getattr(one, name) for one in slides if name not in changes.get(one.id, ()))
        spellings = {text.casefold(): text for text in staying}
        for fields in changes.values():
            if name in fields:
                fields[name] = spellings.setdefault(fields[name].casefold(), fields[name])
    return changes
