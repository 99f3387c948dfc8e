"""Fit a subtype method on some patients, and score the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.classes import MAX_CLASSES
from ...core.errors import HistonucleiError
from ...models.devices import training_threads
from ...models.subtype.calibration import Calibration
from ...models.subtype.method import Arrays, Method, TrainingSet
from ...models.subtype.model import assess
from ...models.subtype.out_of_distribution import fit_distribution
from .calibrate import HeldOutScores
from .splits import Split
from .tiles import Tiles


def _sample_weights(labels: NDArray[np.int64], patients: NDArray[np.int64]) -> NDArray[np.float64]:
    """Weigh tiles so that neither a patient with many images nor a common class drowns the rest."""
    _, pair = np.unique(patients * MAX_CLASSES + labels, return_inverse=True)
    weights = np.bincount(pair)[pair] ** -0.5
    weights /= np.bincount(labels, weights)[labels]
    return weights / weights.sum()


class Folds(NamedTuple):
    held_out: HeldOutScores
    #: For each image, the number of the split that tested it.
    numbers: NDArray[np.intp]

    def calibrated_on_others(
        self, calibrate: Callable[[HeldOutScores], Calibration]
    ) -> list[tuple[HeldOutScores, Calibration]]:
        """Pair each fold's scores with a calibration that none of its patients helped to fit.

        When to answer is itself learned, so it too is tested on other patients.
        """
        pairs = []
        for number in np.unique(self.numbers):
            own = self.held_out.select(self.numbers == number)
            others = ~np.isin(self.held_out.patients, own.patients)
            if not others.any():
                raise HistonucleiError("Every fold tests the same patients. Add more patients.")
            pairs.append((own, calibrate(self.held_out.select(others))))
        return pairs


class Trainer(NamedTuple):
    """Everything that a fit needs, with a label and a patient for each case."""

    method: Method
    tiles: Tiles
    labels: NDArray[np.int64]
    patients: NDArray[np.int64]
    classes: int
    seed: int

    def fit(self, cases: NDArray[np.bool_], progress: Callable[[float], None]) -> Arrays:
        """Fit the method, and the distribution of its tiles, on the chosen cases."""
        owners, prepared, appearances = self.tiles.of(cases)
        labels, patients = self.labels[owners], self.patients[owners]
        if len(np.unique(labels)) < 2:
            raise HistonucleiError(
                "Leaving out one patient leaves a single class to learn. Add more patients."
            )
        sample_weights = _sample_weights(labels, patients)
        training = TrainingSet(
            prepared, labels, patients, sample_weights, self.classes, self.seed, progress
        )
        with training_threads():
            weights, features = self.method.fit(training)
            weights |= fit_distribution(features, "features")
            return weights | fit_distribution(appearances, "appearance")

    def cross_validate(
        self, splits: Sequence[Split], progress: Callable[[int, float], None]
    ) -> Folds:
        """Score every split's test images. ``progress`` receives a split and its share done."""
        rows, images_before = [], 0
        for number, (training, test) in enumerate(splits):
            weights = self.fit(training, partial(progress, number))
            owners, prepared, appearances = self.tiles.of(test)
            cases, images = np.unique(owners, return_inverse=True)
            scores, distances = assess(self.method, weights, prepared, appearances)
            of_images = (np.full(len(cases), number), self.labels[cases], self.patients[cases])
            rows.append((*of_images, images_before + images, scores, distances))
            images_before += len(cases)
        numbers, *columns = map(np.concatenate, zip(*rows, strict=True))
        return Folds(HeldOutScores(*columns), numbers)
