"""What a subtype method provides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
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
class TrainingSet:
    """Prepared tiles to learn from, and for each its label, patient and sample weight."""

    prepared: NDArray[Any]
    labels: NDArray[np.int64]
    patients: NDArray[np.int64]
    sample_weights: NDArray[np.float64]
    classes: int
    seed: int
    #: Called often with the share done, so that it can raise to cancel.
    progress: Callable[[float], None]

    def select(self, wanted: NDArray[np.bool_]) -> TrainingSet:
        """Take a part of it, which reports no progress."""
        sample_weights = self.sample_weights[wanted]
        return replace(
            self,
            prepared=self.prepared[wanted],
            labels=self.labels[wanted],
            patients=self.patients[wanted],
            sample_weights=sample_weights / sample_weights.sum(),
            progress=lambda _: None,
        )


def stage(progress: Callable[[float], None], start: float, end: float) -> Callable[[float], None]:
    """Report one stage's share done as the part of the whole from ``start`` to ``end``."""
    return lambda done: progress(start + (end - start) * done)


def assign_folds(
    labels: NDArray[np.int64], patients: NDArray[np.int64], folds: int, seed: int
) -> NDArray[np.intp]:
    """Give each example a fold. Patients are dealt out by class, so every fold has its share.

    scikit-learn's stratified splitters refuse more folds than a class has members, as when one
    patient is left out at a time, or balance images and so can leave a fold without a patient.
    """
    names, patient = np.unique(patients, return_inverse=True)
    counts = np.zeros((len(names), labels.max() + 1), int)
    np.add.at(counts, (patient, labels), 1)
    main_class, lot = counts.argmax(axis=1), np.random.default_rng(seed).random(len(names))
    turn = np.argsort(np.lexsort([lot, main_class]))
    return (turn % folds)[patient]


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

    def fit(self, training: TrainingSet) -> tuple[Arrays, NDArray[np.float32]]:
        """The fitted arrays, and the features of some or all of the training tiles."""

    def score(self, weights: Weights, prepared: NDArray[Any]) -> Scored: ...


def new_method(name: str, options: MethodOptions, device: str) -> Method:
    """Make the method of a kind of subtype model."""
    place = KINDS[name].method
    assert place, f"{name} is not a subtype method"
    return import_class(place)(options, device)
