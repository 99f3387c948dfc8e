"""What the options --study, --regions and --model name."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import HistonucleiError

if TYPE_CHECKING:
    from ..cohort.region_sources import RegionSource
    from ..models.kinds import Task
    from ..study.folder import StudyFolder

SAVED = "saved"


def study_folder(study: Path | None) -> StudyFolder:
    """Give the study that was named, or else the one that was used last."""
    from ..study.folder import StudyFolder

    if study is not None and not study.is_dir():
        raise HistonucleiError(f"There is no study at {study}.")
    return StudyFolder(study) if study else StudyFolder.current()


def open_study_from_now_on(study: Path) -> None:
    """Make a study the current one, as choosing it in the window does. It may be a new folder."""
    from ..study.folder import WORKSPACE_VARIABLE, StudyFolder

    StudyFolder(study).make_current()
    os.environ.pop(WORKSPACE_VARIABLE, None)  # the option comes before the variable


def study_models(folder: StudyFolder) -> dict[str, Path]:
    """Give the files of the models that were trained in a study, by name."""
    from ..models.kinds import Task

    return {file.stem: file for task in Task for file in folder.model_files(task)}


def named_model(name: str, task: Task, study: Path | None) -> Any:
    """Load a bundled model, a model file, or one of the study's models by its name."""
    from ..models.registry import bundled_names, load_model

    if name.lower() in bundled_names():
        return load_model(name, task)
    return load_model(study_folder(study).find_model(name, task), task)


def region_source(
    regions: str | None, study: Path | None, slides: Sequence[Path], output: Path
) -> RegionSource | None:
    """Turn the value of --regions into where each slide's regions come from."""
    from ..cohort.region_sources import RegionFiles, SavedRegions
    from ..cohort.scenes import expand

    if regions is None:
        return None
    if regions.lower() == SAVED:
        return SavedRegions(study_folder(study))
    path = Path(regions).expanduser()
    if not path.exists():
        raise HistonucleiError(
            f"{path} does not exist. --regions takes a file, a folder or 'saved'."
        )
    if path.is_file() and len(expand(slides, output)) > 1:
        raise HistonucleiError(
            "One file of regions is for one slide. For several, give --regions a folder of files "
            "named after the slides."
        )
    return RegionFiles(path)
