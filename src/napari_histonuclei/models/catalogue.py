"""Models by name or by file."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

from ..errors import HistonucleiError
from .detector import Detector
from .heat_map import HeatMapDetector
from .log import LogDetector
from .model_file import SUFFIX, read_model

DEFAULT_DETECTOR = "cnn"
BUNDLED_FOLDER = Path(__file__).parent / "weights"

ModelLike = str | os.PathLike[str] | Detector


def bundled_names() -> list[str]:
    return [*sorted(path.stem for path in BUNDLED_FOLDER.glob(f"*{SUFFIX}")), "log"]


@cache
def _bundled(name: str) -> Detector:
    return LogDetector() if name == "log" else load_model(BUNDLED_FOLDER / f"{name}{SUFFIX}")


def load_model(model: ModelLike = DEFAULT_DETECTOR) -> Detector:
    """Load a bundled model by name, or a model file. A loaded model is returned as it is."""
    if not isinstance(model, str | os.PathLike):
        return model
    if isinstance(model, str) and model.lower() in bundled_names():
        return _bundled(model.lower())
    path = Path(model).expanduser()
    if not path.is_file():
        raise HistonucleiError(
            f"There is no model '{model}'. Choose {', '.join(bundled_names())} or a model file."
        )
    return HeatMapDetector(*read_model(path))
