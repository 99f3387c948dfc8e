"""An output folder's hidden index: which slide owns each name, and the rows of its results."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..analyses.result import PARTLY_UNREAD, Row
from ..core.atomic import atomic_path
from ..core.errors import HistonucleiError
from ..core.version import __version__
from ..models.subtype.calibration import UNDETERMINED
from .records import Record, SlideTask, Target, digest, readable
from .scenes import Scene

INDEX_VERSION = 2
FAILED = "failed"
NOT_FINISHED = "not finished"
SLIDE_MISSING = "slide missing"
_FILE_NAME = ".histonuclei.json"


class Place(BaseModel):
    """Where a scene was last seen."""

    #: With links resolved, and as it was found.
    path: str
    found_as: str
    scene: int = 1
    scenes_in_file: int = 1
    #: The revision of the file in which the scenes were counted.
    revision: str = ""
    #: Whether a later run found other slides in its folder, but not this one.
    missing: bool = False

    @property
    def folder(self) -> Path:
        return Path(self.found_as).parent

    @classmethod
    def of(cls, scene: Scene) -> Place:
        return cls(
            path=str(scene.path.resolve()),
            found_as=str(scene.path.parent.resolve() / scene.path.name),
            scene=scene.number,
            scenes_in_file=scene.scenes_in_file,
            revision="" if scene.problem else scene.revision,
        )


class Entry(BaseModel):
    """What the tables and the report show of one analysis of one scene."""

    kind: str
    stem: str
    #: The slide's name, for people to read.
    name: str
    rows: list[Row]
    message: str
    #: The overview's file name.
    picture: str | None = None
    legend: dict[str, str] = {}
    warnings: list[str] = []
    tables: dict[str, list[Row]] = {}

    @property
    def key(self) -> str:
        return f"{self.stem}.{self.kind}"

    @property
    def status(self) -> str:
        """The status of the slide as a whole, which is partly unread if any of its regions is."""
        statuses = [row["status"] for row in self.rows]
        return PARTLY_UNREAD if PARTLY_UNREAD in statuses else statuses[0]

    @property
    def failed(self) -> bool:
        return self.status == FAILED

    @classmethod
    def of_result(cls, analysis: SlideTask, scene: Scene, target: Target, record: Record) -> Entry:
        return cls(
            kind=target.kind,
            stem=target.stem,
            name=scene.name,
            rows=[_summary_row(analysis, scene, row) for row in record.rows],
            message=record.message,
            picture=target.picture.name,
            legend=record.legend,
            warnings=list(dict.fromkeys(warning.text for warning in record.warnings)),
            tables=record.tables,
        )

    @classmethod
    def without_result(
        cls, analysis: SlideTask, scene: Scene, target: Target, status: str, cause: str
    ) -> Entry:
        row = _summary_row(analysis, scene, {})
        entry = cls(kind=target.kind, stem=target.stem, name=scene.name, rows=[row], message="")
        return entry.emptied(status, cause)

    def emptied(self, status: str, cause: str) -> Entry:
        """Return an entry with the same columns, and a cause in place of any result."""
        kept = ("file", "scene", "model", "region", "version")
        row = {name: value if name in kept else None for name, value in self.rows[0].items()}
        row |= {"status": status, "error": cause}
        if "prediction" in row:
            row |= {"prediction": UNDETERMINED, "reason": cause}
        return Entry(kind=self.kind, stem=self.stem, name=self.name, rows=[row], message=cause)


def _summary_row(analysis: SlideTask, scene: Scene, result: Row) -> Row:
    """Put a result's values between the columns that every row has."""
    region = analysis.settings.get("region")
    leading = {"file": readable(scene.path)} | dict.fromkeys(analysis.columns)
    trailing = {
        "mpp": None,
        "mpp_source": None,
        "model": analysis.settings.get("model"),
        "region": " ".join(map(str, region)) if region else None,
        "version": __version__,
        "output": None,
        "error": None,
        "warnings": None,
        "scene": scene.number,
    }
    middle = dict.fromkeys(name for name in result if name not in trailing)
    return leading | middle | trailing | result


class Index(BaseModel):
    """All that an output folder remembers. Read and write it only under the folder's lock."""

    format_version: int = INDEX_VERSION
    #: By the stem of their files' names.
    places: dict[str, Place] = {}
    #: By `Entry.key`, in the order of the tables.
    results: dict[str, Entry] = {}
    #: The name that each table or page has here, by its usual name.
    names: dict[str, str] = {}
    #: The digests of the versions of each that the program wrote, by its usual name.
    digests: dict[str, list[str]] = {}

    @classmethod
    def load(cls, folder: Path) -> Index:
        path = folder / _FILE_NAME
        if not path.exists():
            return cls()
        try:
            content = json.loads(path.read_bytes())
            if content["format_version"] == 1:
                return _from_version_1(content, folder)
            if content["format_version"] == INDEX_VERSION:
                return cls.model_validate(content)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise HistonucleiError(f"{path} is damaged. Choose another folder.") from error
        raise HistonucleiError(f"{folder} was written by a newer version. Choose another folder.")

    def save(self, folder: Path) -> None:
        # Not with pydantic's own JSON, which refuses a path that is not valid Unicode.
        with atomic_path(folder / _FILE_NAME) as scratch:
            scratch.write_text(json.dumps(self.model_dump()), encoding="ascii")


def _from_version_1(content: dict[str, Any], folder: Path) -> Index:
    """Migrate an index that knew no scenes, warnings or digests."""
    index = Index(names=content["names"])
    for path, stem in content["stems"].items():
        index.places[stem] = Place(path=path, found_as=path)
    for key, saved in content["results"].items():
        rows = [row | {"warnings": None, "scene": 1} for row in saved["rows"]]
        stem = key.removesuffix(f".{saved['kind']}")
        index.results[key] = Entry(**saved | {"stem": stem, "rows": rows})
    for usual_name, name in index.names.items():
        with suppress(OSError, ValueError, csv.Error):  # then it is taken for edited
            if name.endswith(".html") or _is_unedited(folder / name, usual_name, content):
                index.digests[usual_name] = [digest(folder / name)]
    return index


def _is_unedited(table: Path, usual_name: str, content: dict[str, Any]) -> bool:
    """Whether a table holds the rows of a version-1 index, and nothing else."""
    expected = list(_version_1_rows(usual_name, content))
    columns = {name for row in expected for name in row}
    with table.open(encoding="utf-8", newline="") as file:
        found = list(csv.DictReader(file, restval=""))
    return len(found) == len(expected) and all(
        set(cells) == columns and all(_holds(cells[name], row.get(name)) for name in columns)
        for cells, row in zip(found, expected, strict=True)
    )


def _version_1_rows(usual_name: str, content: dict[str, Any]) -> Iterator[Row]:
    for saved in content["results"].values():
        if usual_name == "summary.csv":
            yield from (row | {"analysis": saved["kind"]} for row in saved["rows"])
        elif saved["kind"] == "subtype":
            yield from saved["rows"]


def _holds(cell: str, value: object) -> bool:
    if isinstance(value, int | float):
        return float(cell) == value
    return cell in (value or "", f"'{value}")  # the quote keeps text from running as a formula
