"""The folder for saved work and retrained models. Slides often sit on read-only shares."""

from __future__ import annotations

import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from ..core.atomic import atomic_path, require_writable
from ..models.kinds import Task
from ..models.model_file import SUFFIX
from ..models.registry import bundled_names
from ..slides.slide import Slide

WORKSPACE_VARIABLE = "HISTONUCLEI_WORKSPACE"


def _choice_file() -> Path:
    return platformdirs.user_config_path("napari-histonuclei") / "workspace.txt"


@dataclass(frozen=True)
class Workspace:
    path: Path

    @staticmethod
    def current() -> Workspace:
        if chosen := os.environ.get(WORKSPACE_VARIABLE):
            return Workspace(Path(chosen).expanduser())
        if _choice_file().exists():
            return Workspace(Path(os.fsdecode(_choice_file().read_bytes())))
        return Workspace(platformdirs.user_data_path("napari-histonuclei"))

    def make_current(self) -> None:
        require_writable(self.path)
        require_writable(_choice_file().parent)
        with atomic_path(_choice_file()) as scratch:
            scratch.write_bytes(os.fsencode(self.path.absolute()))
        if WORKSPACE_VARIABLE in os.environ:
            os.environ[WORKSPACE_VARIABLE] = str(self.path)

    def work_file(self, slide: Slide) -> Path:
        return self.path / "slides" / f"{slide.fingerprint}.sqlite"

    def work_files(self) -> list[Path]:
        return sorted((self.path / "slides").glob("*.sqlite"))

    def _models(self, task: Task) -> Path:
        return self.path / "models" / task

    def model_files(self, task: Task) -> list[Path]:
        return sorted(self._models(task).glob(f"*{SUFFIX}"))

    def new_model_file(self, name: str, task: Task) -> Path:
        """A path for a model named ``name``, numbered so that it replaces nothing."""
        require_writable(self._models(task))
        name = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "-", name).strip(" .")[:80] or "model"
        taken = {
            other.lower() for other in bundled_names() + [f.stem for f in self.model_files(task)]
        }
        names = itertools.chain([name], (f"{name} {number}" for number in itertools.count(2)))
        free = next(candidate for candidate in names if candidate.lower() not in taken)
        return self._models(task) / f"{free}{SUFFIX}"
