"""Open a colleague's hand-over: all of it or none, and never over the user's own work."""

from __future__ import annotations

import filecmp
import json
import shutil
import zipfile
import zlib
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

from ..core.atomic import discard, move, numbered, require_writable, scratch_path
from ..core.errors import HistonucleiError, explain
from ..core.locks import ProcessLock
from ..core.progress import Progress
from ..models.registry import load_model
from . import loading
from .database import Database
from .document.base import turn_at
from .folder import StudyFolder, safe_file_name
from .hand_over import CONTENTS, FORMAT, FORMAT_VERSION, Contents, model_member, work_member
from .manifest import Manifest, StudySlide, changing_manifest, read_manifest

_MOST_BYTES = 100_000_000_000
_MOST_CONTENTS_BYTES = 50_000_000
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


class Taken(NamedTuple):
    #: The study that holds the work now: this one, or else a new one within it.
    folder: StudyFolder
    slides: list[StudySlide]
    #: The slides and models that this study has its own of, for which it went into a new one.
    clashes: list[str]


def take_over(file: Path, folder: StudyFolder, progress: Progress | None = None) -> Taken:
    """Add a hand-over to a study, or if any of it would replace something, make it a new study."""
    require_writable(folder.path)
    staging = StudyFolder(scratch_path(folder.path))
    try:
        contents = _unpack(file, staging, progress)
        own = read_manifest(folder.path)
        ids = _own_ids(contents, folder)
        with ExitStack() as held:
            clashes = _clashing_work(contents, ids, folder, held)
            clashes += _clashing_models(contents, staging, folder)
            if not clashes:
                _merge(contents, ids, staging, folder)
                return Taken(folder, _with_ids(contents, ids), [])
        return Taken(
            _keep_apart(file, contents, ids, staging, folder, own), contents.slides, clashes
        )
    finally:
        shutil.rmtree(staging.path, ignore_errors=True)


# Reading and checking


def _unpack(file: Path, staging: StudyFolder, progress: Progress | None) -> Contents:
    """Lay a hand-over out as a study, under names of our own making, and read all of it once."""
    try:
        with zipfile.ZipFile(file) as archive:
            contents = _read_contents(archive)
            size = sum(member.file_size for member in archive.infolist())
            if size > min(_MOST_BYTES, shutil.disk_usage(staging.path.parent).free):
                raise HistonucleiError(f"It would take {size / 1e9:,.1f} GB, which is too much.")
            require_writable(staging.path / "slides")
            for done, slide_id in enumerate(contents.with_work):
                if progress:
                    progress(done, len(contents.with_work))
                _extract(archive, work_member(slide_id), staging.work_file_named(slide_id))
                _check_work(staging.work_file_named(slide_id))
            for number, (task, name) in enumerate(contents.models):
                model_file = staging.new_model_file(name, task)
                _extract(archive, model_member(number), model_file)
                load_model(model_file, task)
    except HistonucleiError as error:
        raise HistonucleiError(f"Nothing was taken from {file.name}. {error}") from error
    except OSError as error:
        raise HistonucleiError(f"Nothing was taken from {file.name}. {explain(error)}.") from error
    except (*_ZIP_ERRORS, ValueError, KeyError, TypeError) as error:
        raise HistonucleiError(
            f"{file.name} is damaged, or is not a hand-over. Nothing was taken from it."
        ) from error
    return contents


def _read_contents(archive: zipfile.ZipFile) -> Contents:
    with archive.open(CONTENTS) as member:
        described = json.loads(member.read(_MOST_CONTENTS_BYTES))
    if described["format"] == FORMAT and described["format_version"] > FORMAT_VERSION:
        raise HistonucleiError("A newer version of napari-histonuclei made it. Update to open it.")
    contents = Contents.model_validate(described)
    ids = {slide.id for slide in contents.slides}
    if len(ids) < len(contents.slides) or not ids >= {
        *contents.with_work,
        *contents.pixels.values(),
    }:
        raise ValueError("its lists of slides disagree")
    contents.slides = [slide.model_copy(update={"path": None}) for slide in contents.slides]
    return contents


def _extract(archive: zipfile.ZipFile, member: str, destination: Path) -> None:
    with archive.open(member) as source, destination.open("xb") as copy:
        shutil.copyfileobj(source, copy)


def _check_work(file: Path) -> None:
    try:
        with closing(Database(file, read_only=True)) as database:
            loading.read_everything(database)
    except HistonucleiError as error:
        raise HistonucleiError("A slide's work in it is damaged, or of a newer version.") from error


def _has_own_work(file: Path) -> bool:
    """Tell whether a file holds more than the settings that opening a slide leaves."""
    with suppress(HistonucleiError), closing(Database(file, read_only=True)) as database:
        return loading.holds_work(database)
    return True  # what cannot be read may be anything


# Into the user's study


def _own_ids(contents: Contents, folder: StudyFolder) -> dict[str, str]:
    """Give each slide's id here, which differs if one side has anonymised its copy."""
    ids, here = {slide.id: slide.id for slide in contents.slides}, folder.ids_by_pixels()
    return ids | {
        theirs: here[pixels] for pixels, theirs in contents.pixels.items() if pixels in here
    }


def _with_ids(contents: Contents, ids: dict[str, str]) -> list[StudySlide]:
    return [slide.model_copy(update={"id": ids[slide.id]}) for slide in contents.slides]


def _clashing_work(
    contents: Contents, ids: dict[str, str], folder: StudyFolder, held: ExitStack
) -> list[str]:
    """Name the slides that have work here. The others are ``held``, so that none is begun."""
    require_writable(folder.path / "slides")
    names, clashes = {slide.id: slide.name for slide in contents.slides}, []
    for slide_id in sorted(contents.with_work):
        file = folder.work_file_named(ids[slide_id])
        held.enter_context(turn_at(file))
        # Only tried: holding hundreds of locks would use up the process's open files.
        is_free = (lock := ProcessLock(file.with_suffix(".lock"))).try_acquire()
        lock.release()
        if not is_free or _has_own_work(file):
            clashes.append(names[slide_id])
    return clashes


def _place_in(folder: StudyFolder, staging: StudyFolder, file: Path) -> Path:
    return folder.path / file.relative_to(staging.path)


def _staged_models(contents: Contents, staging: StudyFolder) -> list[Path]:
    tasks = {task for task, _ in contents.models}
    return [file for task in tasks for file in staging.model_files(task)]


def _clashing_models(contents: Contents, staging: StudyFolder, folder: StudyFolder) -> list[str]:
    return [
        f"the model {file.stem}"
        for file in _staged_models(contents, staging)
        if (own := _place_in(folder, staging, file)).exists()
        and not filecmp.cmp(file, own, shallow=False)
    ]


def _merge(
    contents: Contents, ids: dict[str, str], staging: StudyFolder, folder: StudyFolder
) -> None:
    moves = {
        staging.work_file_named(theirs): folder.work_file_named(ids[theirs])
        for theirs in contents.with_work
    }
    for file in _staged_models(contents, staging):
        if not (place := _place_in(folder, staging, file)).exists():
            moves[file] = place
    moved = []
    try:
        with changing_manifest(folder.path) as manifest:
            for file, place in moves.items():
                require_writable(place.parent)
                move(file, place)
                moved.append(place)
            _list(_with_ids(contents, ids), manifest)
            if is_new := not manifest.analyses:
                manifest.analyses = contents.analyses
    except BaseException:
        for place in moved:
            discard(place)
        raise
    _take_conveniences(contents, ids, folder, is_new=is_new)


def _list(slides: list[StudySlide], manifest: Manifest) -> None:
    """List slides. One that is listed already keeps any patient and group that it has."""
    listed = {one.id: one for one in manifest.slides}
    changes = {
        theirs.id: {"patient": own.patient or theirs.patient, "group": own.group or theirs.group}
        for theirs in slides
        if (own := listed.get(theirs.id))
    }
    manifest.update(changes)
    manifest.add([one for one in slides if one.id not in listed])


def _take_conveniences(
    contents: Contents, ids: dict[str, str], folder: StudyFolder, *, is_new: bool
) -> None:
    for pixels, theirs in contents.pixels.items():
        folder.point_pixels_at(pixels, ids[theirs])
    with suppress(HistonucleiError):
        folder.recolour(contents.colours, only_new=True)
        if contents.class_successors and is_new:
            folder.save_class_successors(contents.class_successors)


# Into a study of its own


def _keep_apart(
    file: Path,
    contents: Contents,
    ids: dict[str, str],
    staging: StudyFolder,
    folder: StudyFolder,
    own: Manifest,
) -> StudyFolder:
    paths = {one.id: str(folder.path / one.path) for one in own.slides if one.path}
    with changing_manifest(staging.path) as manifest:
        manifest.add(contents.slides)
        manifest.update({theirs: {"path": paths.get(ours)} for theirs, ours in ids.items()})
        manifest.analyses = contents.analyses
    _take_conveniences(contents, {theirs: theirs for theirs in ids}, staging, is_new=True)
    require_writable(received := folder.path / "received")
    places = (received / name for name in numbered(safe_file_name(file.stem) or "study"))
    move(staging.path, place := next(one for one in places if not one.exists()))
    return StudyFolder(place)
