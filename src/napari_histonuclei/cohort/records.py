"""What the cohort loop asks of an analysis, and the record that each result gets."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, JsonValue

from .. import __version__
from ..core.atomic import atomic_path
from ..core.errors import HistonucleiError
from ..core.warnings import ResultWarning
from ..slides.slide import Slide

RECORD_FORMAT = "napari-histonuclei result"
RECORD_VERSION = 1
PARTLY_UNREAD = "partly unread"
_MAX_RECORD_BYTES = 20_000_000
_OUTPUT_OPTIONS = ("format", "geojson", "probabilities", "image")

Row = dict[str, Any]


class Target(NamedTuple):
    """Where one slide's results go."""

    folder: Path
    stem: str
    kind: str

    @property
    def key(self) -> str:
        return f"{self.stem}.{self.kind}"

    def file(self, ending: str) -> Path:
        return self.folder / f"{self.key}.{ending}"

    def earlier_record(self) -> Record | None:
        with suppress(HistonucleiError, OSError):
            return Record.load(self.record)
        return None

    @property
    def record(self) -> Path:
        return self.file("run.json")

    @property
    def picture(self) -> Path:
        return self.file("overview.jpg")

    @property
    def checkpoint(self) -> Path:
        return self.folder / f".{self.key}.resume"


@dataclass
class Outcome:
    #: For the summary: one, or one for each region.
    rows: list[Row]
    message: str
    files: list[Path]
    picture: NDArray[np.uint8]
    #: The picture's colours, by what they mean.
    legend: dict[str, str] = field(default_factory=dict)
    warnings: tuple[ResultWarning, ...] = ()
    #: Rows for further tables of the whole folder: those under "regions" go to regions.csv.
    tables: dict[str, list[Row]] = field(default_factory=dict)


class Context(NamedTuple):
    """How the work is done, which does not change its result."""

    progress: Callable[[int, int], None]
    say: Callable[[str], None]
    engine: Mapping[str, Any]


class Analysis(Protocol):
    #: The middle of its files' names.
    kind: str
    #: The summary's columns for results, before any that depend on the model.
    columns: tuple[str, ...]
    #: Everything besides the slide that decides the result.
    settings: dict[str, Any]

    def settings_for(self, path: Path, scene: int) -> dict[str, Any]:
        """Return the further settings of one slide alone, such as a digest of its regions.

        A result is redone when they change. An error fails that slide only. Scenes count from 1.
        """

    def __call__(self, slide: Slide, target: Target, context: Context) -> Outcome: ...


class Record(BaseModel):
    """Written last, so a result is finished only if its record is there and lists it."""

    format: str = RECORD_FORMAT
    format_version: int = RECORD_VERSION
    version: str
    kind: str
    slide: str
    #: Digests of the slide's content, and of its files' sizes and dates.
    fingerprint: str
    revision: str
    mpp: float | None
    settings: dict[str, JsonValue]
    #: Each output's name, and its size and date.
    files: dict[str, tuple[int, int]]
    rows: list[dict[str, JsonValue]]
    message: str
    legend: dict[str, str]
    warnings: tuple[ResultWarning, ...] = ()
    tables: dict[str, list[dict[str, JsonValue]]] = {}

    @property
    def wholly_read(self) -> bool:
        return all(row.get("status") != PARTLY_UNREAD for row in self.rows)

    def _intact(self, target: Target) -> dict[str, tuple[int, int]]:
        files = {name: target.folder / Path(name).name for name in self.files}
        return {
            n: self.files[n] for n, f in files.items() if f.exists() and stamp(f) == self.files[n]
        }

    def is_finished(self, target: Target, revision: str, settings: dict[str, Any]) -> bool:
        """Whether nothing has changed since, and all of the slide was read."""
        return (
            (self.version, self.revision, self.settings) == (__version__, revision, settings)
            and self._intact(target) == self.files
            and self.wholly_read
        )

    def succeed(self, earlier: Record, target: Target) -> None:
        """Keep the same result's other formats. Another result's files must not pass for ours."""
        then, now = (
            (one.version, one.revision, {**one.settings, **dict.fromkeys(_OUTPUT_OPTIONS)})
            for one in (earlier, self)
        )
        for name, own in earlier._intact(target).items():
            if name not in self.files and name.startswith(f"{target.key}."):
                if then == now and earlier.wholly_read:
                    self.files[name] = own
                else:
                    ending = Path(name).name.removeprefix(target.key)
                    (target.folder / name).replace(target.file(f"earlier{ending}"))

    def save(self, path: Path) -> None:
        with atomic_path(path, durable=False) as scratch:
            scratch.write_text(self.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Record:
        try:
            with path.open("rb") as file:
                content = json.loads(file.read(_MAX_RECORD_BYTES))
            if content["format"] == RECORD_FORMAT and content["format_version"] > RECORD_VERSION:
                raise HistonucleiError(f"{path.name} needs a newer version of napari-histonuclei.")
            return cls.model_validate(content)
        except HistonucleiError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise HistonucleiError(f"{path.name} is not the record of a result.") from error


def stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def readable(name: object) -> str:
    """A file's name need not be valid text."""
    return str(name).encode(errors="replace").decode()
