"""The studies and slides that this user opened last."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from ..core.atomic import atomic_path, require_writable
from ..core.errors import HistonucleiError
from .folder import config_file

_FILE_NAME = "recent.json"
_MOST = 8


class Recent(BaseModel):
    """The latest come first. It is only a convenience, so no failure of its file is reported."""

    format_version: int = 1
    studies: list[str] = []
    #: Each slide's path and scene.
    slides: list[tuple[str, int | None]] = []

    @staticmethod
    def read() -> Recent:
        with suppress(OSError, ValueError):
            return Recent.model_validate(json.loads(config_file(_FILE_NAME).read_bytes()))
        return Recent()

    def _write(self) -> None:
        file = config_file(_FILE_NAME)
        with suppress(HistonucleiError):
            require_writable(file.parent)
            with atomic_path(file, durable=False) as scratch:
                scratch.write_text(json.dumps(self.model_dump(), indent=1), "ascii")


def note_study(path: Path) -> None:
    recent = Recent.read()
    recent.studies = list(dict.fromkeys([str(path), *recent.studies]))[:_MOST]
    recent._write()


def note_slide(path: Path, scene: int | None) -> None:
    recent = Recent.read()
    recent.slides = list(dict.fromkeys([(str(path), scene), *recent.slides]))[:_MOST]
    recent._write()
