"""Models by name or by file."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import HistonucleiError
from .card import ModelCard, Task
from .detection.detector import Detector
from .detection.log import LogDetector
from .model_file import SUFFIX, Weights, read_model
from .stored import StoredModel

if TYPE_CHECKING:
    from .patches.sdae import PatchClassifier
    from .subtype.model import SubtypeModel

DEFAULT_DETECTOR = "cnn"
BUNDLED_FOLDER = Path(__file__).parent / "weights"
BUNDLED = {
    Task.DETECT: ("cnn", "cnn-breast", "log", "log-cnn"),
    Task.PATCHES: ("sdae",),
    Task.SUBTYPE: ("colorectal", "breast"),
}
_PURPOSES = {
    Task.DETECT: "detecting nuclei",
    Task.PATCHES: "classifying patches",
    Task.SUBTYPE: "predicting a subtype",
}
#: Where each kind of stored model is defined. Some of those modules are slow to import.
_CLASSES = {
    "heatmap": "detection.heat_map:HeatMapDetector",
    "log-cnn": "detection.log_cnn:LogCnnDetector",
    "sdae": "patches.sdae:PatchClassifier",
} | dict.fromkeys(("transfer", "cdbn", "manifold-hash"), "subtype.model:SubtypeModel")

ModelLike = str | os.PathLike[str] | Detector | StoredModel


def bundled_names(task: Task | None = None) -> list[str]:
    return [name for own, names in BUNDLED.items() for name in names if task in (None, own)]


def build_model(card: ModelCard, weights: Weights) -> Any:
    if card.kind not in _CLASSES:
        raise HistonucleiError(f"{card.name} is of the kind '{card.kind}', which has no weights.")
    module, _, name = _CLASSES[card.kind].partition(":")
    return getattr(import_module(f".{module}", __package__), name)(card, weights)


@cache
def _bundled(name: str) -> Any:
    return LogDetector() if name == "log" else load_model(BUNDLED_FOLDER / f"{name}{SUFFIX}")


def load_model(model: ModelLike = DEFAULT_DETECTOR, task: Task | None = None) -> Any:
    """Load a bundled model by name, or a model file. A loaded model is returned as it is.

    With ``task``, a model that was made for anything else is refused.
    """
    loaded: Any = model
    choices = f"Choose {', '.join(bundled_names(task))} or a model file."
    if isinstance(model, str) and model.lower() in bundled_names():
        loaded = _bundled(model.lower())
    elif isinstance(model, str | os.PathLike):
        path = Path(model).expanduser()
        if not path.is_file():
            raise HistonucleiError(f"There is no model '{model}'. {choices}")
        loaded = build_model(*read_model(path))
    if task not in (None, loaded.card.task):
        raise HistonucleiError(
            f"{loaded.card.name} is a model for {_PURPOSES[loaded.card.task]}. {choices}"
        )
    return loaded


def load_detector(model: ModelLike) -> Detector:
    return load_model(model, Task.DETECT)


def load_patch_model(model: ModelLike) -> PatchClassifier:
    return load_model(model, Task.PATCHES)


def load_subtype_model(model: ModelLike) -> SubtypeModel:
    return load_model(model, Task.SUBTYPE)
