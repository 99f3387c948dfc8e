"""What the cohort loop asks of an analysis, and the record that each result gets."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, JsonValue

from ..atomic import atomic_path
from ..errors import HistonucleiError
from ..slides.slide import Slide

RECORD_FORMAT = "napari-histonuclei result"
RECORD_VERSION = 1
_MAX_RECORD_BYTES = 20_000_000

Row = dict[str, Any]


class Target(NamedTuple):
    """Where one slide's results go."""

    folder: Path
    stem: str
    kind: str

    def file(self, ending: str) -> Path:
        return self.folder / f"{self.stem}.{self.kind}.{ending}"

    @property
    def record(self) -> Path:
        return self.file("run.json")

    @property
    def picture(self) -> Path:
        return self.file("overview.jpg")

    @property
    def checkpoint(self) -> Path:
        return self.folder / f".{self.stem}.{self.kind}.resume"


@dataclass
class Outcome:
    #: For the summary: one, or one for each region.
    rows: list[Row]
    message: str
    files: list[Path]
    picture: NDArray[np.uint8]
    #: The picture's colours, by what they mean.
    legend: dict[str, str] = field(default_factory=dict)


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
