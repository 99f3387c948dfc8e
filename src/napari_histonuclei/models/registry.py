"""Load models by name or from a file."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import HistonucleiError
from .card import ModelCard
from .detection.detector import Detector
from .kinds import KINDS, PURPOSES, Task, import_class
from .model_file import SUFFIX, Weights, read_model
from .stored import StoredModel

if TYPE_CHECKING:
    from .patches.sdae import PatchClassifier
    from .subtype.model import SubtypeModel

DEFAULT_DETECTOR = "cnn"
BUNDLED_FOLDER = Path(__file__).parent / "weights"

ModelLike = str | os.PathLike[str] | Detector | StoredModel


def bundled_names(task: Task | None = None) -> list[str]:
    """List the models that come with the package, for one task or for all."""
    return [name for kind in KINDS.values() if task in (None, kind.task) for name in kind.bundled]


def build_model(card: ModelCard, weights: Weights) -> Any:
    """Make a model of the kind that its card names."""
    kind = card.capabilities
    if not (kind.model and kind.has_weights):
        raise HistonucleiError(f"{card.name} is of the kind '{card.kind}', which has no weights.")
    return import_class(kind.model)(card, weights)


@cache
def _bundled(name: str) -> Any:
    kind = next(kind for kind in KINDS.values() if name in kind.bundled)
    if kind.model and not kind.has_weights:
        return import_class(kind.model)()
    return build_model(*read_model(BUNDLED_FOLDER / f"{name}{SUFFIX}"))


def load_model(model: ModelLike = DEFAULT_DETECTOR, task: Task | None = None) -> Any:
    """Load a bundled model by name, or a model file.

    Parameters
    ----------
    model
        A name from ``histonuclei models``, or a path. A loaded model is returned as it is.
    task
        If given, a model that was made for anything else is refused.

    Returns
    -------
    The model. Its ``card`` says what it was trained on and how well it did.

    Examples
    --------
    >>> load_model("cnn-breast").card.mpp
    0.5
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
            f"{loaded.card.name} is a model for {PURPOSES[loaded.card.task]}. {choices}"
        )
    return loaded


def load_detector(model: ModelLike) -> Detector:
    return load_model(model, Task.DETECT)


def load_patch_model(model: ModelLike) -> PatchClassifier:
    return load_model(model, Task.PATCHES)


def load_subtype_model(model: ModelLike) -> SubtypeModel:
    return load_model(model, Task.SUBTYPE)
