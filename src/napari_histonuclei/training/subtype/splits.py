"""Folds that never put one patient on both sides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.errors import HistonucleiError
from ...models.subtype.method import assign_folds
from .cases import Case


class Split(NamedTuple):
    training: NDArray[np.bool_]
    test: NDArray[np.bool_]


def patient_folds(
    labels: NDArray[np.int64], patients: NDArray[np.int64], folds: int, seed: int
) -> list[Split]:
    fold = assign_folds(labels, patients, max(1, folds), seed)
    if not fold.any():
        raise HistonucleiError(
            "A model is measured on patients that it has not seen, which takes at least two "
            "patients and two folds."
        )
    return [Split(fold != one, fold == one) for one in np.unique(fold)]


def listed_folds(
    cases: Sequence[Case], patients: NDArray[np.int64], lists: Sequence[Mapping[str, bool]]
) -> list[Split]:
    """Published folds. A patient whom one puts on both sides is left out of its training."""
    splits = []
    for is_test in lists:
        sides = [is_test.get(case.file.stem.upper()) for case in cases]
        test, training = (np.array([side is wanted for side in sides]) for wanted in (True, False))
        training &= ~np.isin(patients, patients[test])
        if not test.any() or not training.any():
            raise HistonucleiError("An official fold leaves none of these images to train or test.")
        splits.append(Split(training, test))
    return splits
