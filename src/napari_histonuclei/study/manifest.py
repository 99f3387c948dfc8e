"""``study.json``: a study's slides, with their patients and groups, and its analyses."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..core.atomic import atomic_path, require_writable
from ..core.errors import HistonucleiError, explain, first_problem
from ..core.locks import ProcessLock

FILE_NAME = "study.json"
FORMAT_VERSION = 1

#: The fingerprint that names a slide's saved work.
SlideId = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
#: By the name of an analysis, its fields as JSON values.
AnalysisSettings = dict[str, dict[str, Any]]


class StudySlide(BaseModel):
    """A slide of a study.

    Attributes
    ----------
    id : str
        From its content, so it stays the same when the file is moved or renamed.
    name : str
        No other slide of the study has it.
    path : str or None
        Where the file was last seen, relative to the study's folder if it lies within it.
    scene : int or None
        Counted from 1, if the file holds several scans.
    patient, group : str
        Empty if they were not given.
    """

    model_config = ConfigDict(frozen=True)

    id: SlideId
    name: str
    path: str | None = None
    scene: int | None = None
    patient: str = ""
    group: str = ""


class Manifest(BaseModel):
    format: Literal["histonuclei study"] = "histonuclei study"
    format_version: int = FORMAT_VERSION
    slides: list[StudySlide] = []
    #: Slides that were taken off the list. Their saved work stays, and must not list them again.
    removed: list[str] = []
    analyses: AnalysisSettings = {}

    def add(self, new: list[StudySlide]) -> None:
        """List slides, numbering any whose name is taken."""
        taken = {one.name.casefold() for one in self.slides}
        for slide in new:
            name, number = slide.name, 1
            while name.casefold() in taken:
                number += 1
                name = f"{slide.name} ({number})"
            taken.add(name.casefold())
            self.slides.append(slide.model_copy(update={"name": name}))
        listed = {one.id for one in new}
        self.removed = [one for one in self.removed if one not in listed]

    def update(self, changes: dict[str, dict[str, Any]]) -> None:
        """Change fields of the slides that have some ids."""
        self.slides = [one.model_copy(update=changes.get(one.id)) for one in self.slides]


def read_manifest(folder: Path) -> Manifest:
    """Read a study's file. A folder without one is a study that lists nothing yet."""
    path = folder / FILE_NAME
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] <= FORMAT_VERSION:
            return Manifest.model_validate(content)
    except (FileNotFoundError, NotADirectoryError):
        return Manifest()
    except OSError as error:
        raise HistonucleiError(f"The study cannot be read. {explain(error)}") from error
    except (ValueError, KeyError, TypeError) as error:
        cause = f" ({first_problem(error)})" if isinstance(error, ValidationError) else ""
        raise HistonucleiError(
            f"{path} is damaged or is another program's{cause}. Restore it from a backup, or move "
            "it away: the slides' saved work is safe, and will be listed again."
        ) from error
    raise HistonucleiError(
        f"{path} was saved by a newer version of napari-histonuclei. Update to open it."
    )


@contextmanager
def changing_manifest(folder: Path) -> Iterator[Manifest]:
    """Read the file afresh and write it back, so that two windows lose none of each other's."""
    require_writable(folder)
    with ProcessLock(folder / ".study.lock"):
        manifest = read_manifest(folder)
        yield manifest
        with atomic_path(folder / FILE_NAME) as scratch:
            scratch.write_text(json.dumps(manifest.model_dump(), indent=1), "ascii")
