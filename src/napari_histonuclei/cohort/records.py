"""What the cohort loop asks of an analysis, and the record that each result gets."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, JsonValue
from shapely.geometry.base import BaseGeometry

from ..analyses.result import PARTLY_UNREAD, Row
from ..core.atomic import atomic_path
from ..core.errors import HistonucleiError
from ..core.progress import Progress
from ..core.version import __version__
from ..core.warnings import ResultWarning
from ..slides.slide import Slide

RECORD_FORMAT = "napari-histonuclei result"
RECORD_VERSION = 2
_MAX_RECORD_BYTES = 200_000_000
#: Larger files, which take seconds to read, are known by their size and date alone.
_MAX_DIGESTED_BYTES = 64_000_000
#: Settings that choose which files are written, and do not change the result.
_OUTPUT_OPTIONS = ("format", "geojson", "probabilities", "image")

#: Passes a sentence on to the user.
Say = Callable[[str], None]


class Target(NamedTuple):
    """Where one slide's results go."""

    folder: Path
    stem: str
    kind: str
    #: A hidden folder that holds new files until the whole result is ready.
    staging: Path | None = None

    @property
    def key(self) -> str:
        return f"{self.stem}.{self.kind}"

    def file(self, ending: str) -> Path:
        """Return the path at which to write one of the result's files."""
        return (self.staging or self.folder) / f"{self.key}.{ending}"

    def earlier_record(self) -> Record | None:
        """Return the record of the result that is here now, if there is a usable one."""
        with suppress(HistonucleiError, OSError):
            return Record.load(self.record)
        return None

    @property
    def record(self) -> Path:
        return self.folder / f"{self.key}.run.json"

    @property
    def picture(self) -> Path:
        return self.file("overview.jpg")

    @property
    def checkpoint(self) -> Path:
        return self.folder / f".{self.key}.resume"


@dataclass
class Outcome:
    """What an analysis found on one slide."""

    #: For the summary: one, or one for each region.
    rows: list[Row]
    message: str
    #: What it wrote, at the paths that `Target.file` gave. The main one comes first.
    files: list[Path]
    picture: NDArray[np.uint8]
    #: The picture's colours, by what they mean.
    legend: dict[str, str] = field(default_factory=dict)
    warnings: tuple[ResultWarning, ...] = ()
    #: Rows for further tables of the whole folder: those under "regions" go to regions.csv.
    tables: dict[str, list[Row]] = field(default_factory=dict)
    #: The slide as it was analysed, if its pixel size came from saved work.
    slide: Slide | None = None
    searched: BaseGeometry | None = None


class Context(NamedTuple):
    """How the work is done, which does not change its result."""

    progress: Progress
    say: Say
    #: The ``workers`` and the ``scheduler``.
    engine: Mapping[str, Any]


class SlideTask(Protocol):
    """What a cohort runs on each slide."""

    #: The middle of its files' names.
    kind: str
    #: The summary's columns for results, before any that depend on the model.
    columns: tuple[str, ...]
    #: Everything besides the slide that decides the result.
    settings: dict[str, Any]

    def __call__(self, slide: Slide, target: Target, context: Context) -> Outcome: ...


@runtime_checkable
class HasSlideSettings(Protocol):
    """What an analysis adds if some of its settings differ from slide to slide."""

    def settings_for(self, path: Path, scene: int) -> dict[str, Any]:
        """Return the further settings of one slide alone, such as a digest of its regions.

        A result is redone when they change. An error fails that slide only. Scenes count from 1.
        """


class Record(BaseModel):
    """How a result was made, and which files hold it.

    It is written last, so a result is finished only if its record is there and lists it.
    The fields with defaults are those that version 1 lacks.
    """

    format: str = RECORD_FORMAT
    format_version: int = RECORD_VERSION
    version: str
    kind: str
    slide: str
    scene: int = 1
    #: Digests of the slide's content, and of its files' names, sizes and dates.
    fingerprint: str
    revision: str
    #: The slide's own size and date, which outlast a change of name.
    slide_stamp: tuple[int, int] | None = None
    #: The pixel size that was used, and the one that the slide states.
    mpp: float | None
    stated_mpp: float | None = None
    settings: dict[str, JsonValue]
    #: Each output's size and date, and its digest, by name.
    files: dict[str, tuple[int, int]]
    digests: dict[str, str] = {}
    rows: list[dict[str, JsonValue]]
    message: str
    legend: dict[str, str]
    warnings: tuple[ResultWarning, ...] = ()
    tables: dict[str, list[dict[str, JsonValue]]] = {}
    #: Where it looked, as hexadecimal WKB.
    searched: str | None = None

    @property
    def wholly_read(self) -> bool:
        return all(row.get("status") != PARTLY_UNREAD for row in self.rows)

    def paths(self, target: Target) -> list[Path]:
        """Return the listed files that are in the folder and bear this result's name."""
        paths = [target.folder / Path(name).name for name in self.files]
        return [path for path in paths if path.name.startswith(f"{target.key}.") and path.exists()]

    def add_file(self, path: Path) -> None:
        """List a file as it is now."""
        self.files[path.name] = size, _ = stamp(path)
        if size <= _MAX_DIGESTED_BYTES:
            self.digests[path.name] = digest(path)

    def wrote(self, path: Path) -> bool:
        """Whether ``path`` is one of this result's files, just as it was written."""
        if path.name not in self.files:
            return False
        with suppress(OSError):
            if stamp(path) == self.files[path.name]:
                return True
            # Copying or syncing a folder changes the dates alone.
            return path.name in self.digests and digest(path) == self.digests[path.name]
        return False

    def is_finished(self, target: Target, revision: str, settings: dict[str, Any]) -> bool:
        """Whether nothing has changed since, and all of the slide was read."""
        return (
            (self.format_version, self.version) == (RECORD_VERSION, __version__)
            and (self.revision, self.settings) == (revision, settings)
            and self.wholly_read
            and all(self.wrote(target.folder / name) for name in self.files)
        )

    def is_same_result(self, other: Record) -> bool:
        """Whether the two differ only in which files were asked for."""
        return self.wholly_read and self._conditions() == other._conditions()

    def _conditions(self) -> tuple[object, ...]:
        settings = {k: v for k, v in self.settings.items() if k not in _OUTPUT_OPTIONS}
        return self.format_version, self.version, self.revision, settings

    def save(self, path: Path) -> None:
        with atomic_path(path, durable=False) as scratch:
            scratch.write_text(self.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Record:
        try:
            with path.open("rb") as file:
                content = json.loads(file.read(min(path.stat().st_size, _MAX_RECORD_BYTES)))
            if content["format"] == RECORD_FORMAT and content["format_version"] > RECORD_VERSION:
                raise HistonucleiError(f"{path.name} needs a newer version of napari-histonuclei.")
            return cls.model_validate(content)
        except HistonucleiError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise HistonucleiError(f"{path.name} is not the record of a result.") from error


def stamp(file: Path) -> tuple[int, int]:
    """Return a file's size and the date of its last change."""
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def digest(file: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def readable(name: object) -> str:
    """Make text that can be saved out of a file's name, which need not be valid Unicode."""
    return str(name).encode(errors="replace").decode()
