"""What a subtype method provides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from ..kinds import KINDS, import_class
from ..model_file import Weights

Arrays = dict[str, NDArray[np.float32]]


class MethodOptions(BaseModel):
    """Each method reads its own."""

    backbone: str = ""
    #: A digest of the backbone's weights, without which the head means nothing.
    backbone_digest: str = ""
    #: The commit of the backbone's repository on the hub, so that later changes there do no harm.
    backbone_revision: str = Field(default="", pattern="^([0-9a-f]{40})?$")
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

    def select(self, wanted: NDArray[np.bool_]) -> Lesson:
        """A part of it, which reports no progress."""
        odds = self.odds[wanted] / self.odds[wanted].sum()
        tiles = (self.prepared[wanted], self.labels[wanted], self.patients[wanted], odds)
        return Lesson(*tiles, self.classes, self.seed, lambda _: None)


def deal_patients(
    labels: NDArray[np.int64], patients: NDArray[np.int64], folds: int, seed: int
) -> NDArray[np.intp]:
    """Each example's fold. Patients are dealt out class by class, so every fold has its share."""
    names, person = np.unique(patients, return_inverse=True)
    counts = np.zeros((len(names), labels.max() + 1), int)
    np.add.at(counts, (person, labels), 1)
    order = np.lexsort([np.random.default_rng(seed).random(len(counts)), counts.argmax(axis=1)])
    return (np.argsort(order) % folds)[person]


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
    """Make the method of a kind of subtype model."""
    place = KINDS[name].method
    assert place, f"{name} is not a subtype method"
    return import_class(place)(options, device)
