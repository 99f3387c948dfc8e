"""What a subtype method provides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from ..model_file import Weights

MethodName = Literal["transfer", "cdbn", "manifold-hash"]
Arrays = dict[str, NDArray[np.float32]]
_CLASSES = {
    "transfer": "transfer:Transfer",
    "cdbn": "cdbn:Cdbn",
    "manifold-hash": "manifold_hash:ManifoldHash",
}


class MethodOptions(BaseModel):
    """Each method reads its own."""

    backbone: str = ""
    #: A digest of the backbone's weights, without which the head means nothing.
    backbone_digest: str = ""
    kernel: Literal["intersection", "rbf"] = "intersection"
    pyramid: bool = False


@dataclass(frozen=True)
class Lesson:
    """Prepared tiles to learn from, and for each its label, patient and chance of being drawn."""

    prepared: NDArray[Any]
    labels: NDArray[np.int64]
    patients: NDArray[np.int64]
    odds: NDArray[np.float64]
    classes: int
    seed: int
    #: Called often with the share done, so that it can raise to cancel.
    progress: Callable[[float], None]


class Scored(NamedTuple):
    scores: NDArray[np.float32]  # (N, classes), uncalibrated
    #: (N, D): what tells a tile from those that were trained on.
    features: NDArray[np.float32]


class Method(Protocol):
    options: MethodOptions
    #: Larger tiles are reduced to this side.
    largest_input: int

    def load(self, progress: Callable[[int, int], None] | None = None) -> None:
        """Fetch whatever it needs before ``prepare``."""

    def prepare(self, tiles: NDArray[np.uint8]) -> NDArray[Any]:
        """The part of the work on (N, side, side, 3) tiles that no training changes."""

    def fit(self, lesson: Lesson) -> tuple[Arrays, NDArray[np.float32]]:
        """The fitted arrays, and the features of some or all of the training tiles."""

    def score(self, weights: Weights, prepared: NDArray[Any]) -> Scored: ...


def new_method(name: str, options: MethodOptions, device: str) -> Method:
    module, _, kind = _CLASSES[name].partition(":")
    return getattr(import_module(f".{module}", __package__), kind)(options, device)
