"""Write saved work, with its models, as one file for a colleague. ``take_over`` reads it."""

from __future__ import annotations

import json
import sqlite3
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from pydantic import BaseModel

from ..analyses.registry import ANALYSES
from ..core.atomic import atomic_path
from ..core.errors import HistonucleiError
from ..core.progress import Progress
from ..models.kinds import Task
from ..models.model_file import SUFFIX as MODEL_SUFFIX
from .access import WorkAccess
from .folder import StudyFolder
from .manifest import AnalysisSettings, SlideId, StudySlide

SUFFIX = ".histonuclei"
CONTENTS = "contents.json"
FORMAT = "histonuclei hand-over"
FORMAT_VERSION = 1


class Contents(BaseModel):
    format: Literal["histonuclei hand-over"] = "histonuclei hand-over"
    format_version: int = FORMAT_VERSION
    slides: list[StudySlide]
    #: The slides that have saved work.
    with_work: list[SlideId]
    #: A slide's id by the fingerprint of its pixels, for a copy that was anonymised.
    pixels: dict[SlideId, SlideId]
    #: Each model's task and name. They are numbered in the file, in this order.
    models: list[tuple[Task, str]]
    analyses: AnalysisSettings
    colours: dict[str, str]
    class_successors: dict[str, str]


def work_member(slide_id: str) -> str:
    return f"slides/{slide_id}.sqlite"


def model_member(number: int) -> str:
    return f"models/{number}{MODEL_SUFFIX}"


class _Models:
    """Gathers the model files that results and settings name."""

    def __init__(self, folder: StudyFolder) -> None:
        self._folder = folder
        self.files: dict[tuple[Task, str], Path] = {}

    def add(self, task: Task, model: str) -> str:
        """Take a model's name or path, and give its name."""
        name = PureWindowsPath(model).name.removesuffix(MODEL_SUFFIX)
        file = Path(self._folder.find_model(model, task))
        if file.suffix == MODEL_SUFFIX and file.is_file():
            self.files.setdefault((task, name), file)
        return name

    def add_settings(self, analyses: AnalysisSettings) -> AnalysisSettings:
        """Take the models of some settings, and give the settings with no path in them."""
        named = {}
        for name, settings in analyses.items():
            task, model = ANALYSES[name].task if name in ANALYSES else None, settings.get("model")
            named[name] = (
                settings | {"model": self.add(task, model)} if task and model else settings
            )
        return named


def _prepare_copy(file: Path, models: _Models) -> None:
    """Take the sender's paths out of a copy of saved work, and gather its models."""
    with closing(sqlite3.connect(file, isolation_level=None)) as copy:
        saved = {name: json.loads(text) for name, text in copy.execute("SELECT * FROM settings")}
        changed: dict[str, Any] = {"path": None}
        for name in ("analyses", "made_with"):
            changed[name] = models.add_settings(saved.get(name, {}))
        rows = [(name, json.dumps(value)) for name, value in changed.items()]
        copy.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)
        of_results = "SELECT json_extract(json, '$.provenance') FROM results"
        query = f"SELECT provenance FROM runs UNION {of_results}"
        for made in [json.loads(text) for (text,) in copy.execute(query)]:
            models.add_settings({made["analysis"]: {"model": made["model"]}})
        copy.execute("DELETE FROM digest")
        copy.execute("VACUUM")  # or what was deleted would still be in the file


def write_hand_over(
    path: Path,
    folder: StudyFolder,
    access: WorkAccess,
    slides: Sequence[StudySlide],
    analyses: AnalysisSettings,
    *,
    every_model: bool,
    progress: Progress | None = None,
) -> None:
    if not slides:
        raise HistonucleiError("There are no slides to hand over.")
    models, with_work = _Models(folder), []
    for task in Task if every_model else ():
        for file in folder.model_files(task):
            models.add(task, file.stem)
    with (
        atomic_path(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        tempfile.TemporaryDirectory() as copies,
    ):
        for done, slide in enumerate(slides):
            if progress:
                progress(done, len(slides))
            if access.copy(folder.work_file_named(slide.id), copy := Path(copies, slide.id)):
                _prepare_copy(copy, models)
                archive.write(copy, work_member(slide.id))
                with_work.append(slide.id)
                copy.unlink()
        ids, named_analyses = {slide.id for slide in slides}, models.add_settings(analyses)
        for number, file in enumerate(models.files.values()):
            archive.write(file, model_member(number))
        contents = Contents(
            slides=[slide.model_copy(update={"path": None}) for slide in slides],
            with_work=with_work,
            pixels={pixels: own for pixels, own in folder.ids_by_pixels().items() if own in ids},
            models=list(models.files),
            analyses=named_analyses,
            colours=folder.chosen_colours(),
            class_successors=folder.class_successors(),
        )
        archive.writestr(CONTENTS, json.dumps(contents.model_dump(), indent=1))
