"""Learn from out-of-fold scores how far a model's confidence can be trusted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression, minimize_scalar

from ...models.subtype.calibration import RIGHT_ENOUGH, Calibration, likeliest

#: A name must have been given rightly to this many patients, or to all that have it if they are
#: fewer, and never to only one.
_WITNESSES = 3
_FEWEST_CALLS = 4
_RESAMPLES, _MOSTLY = 100, 0.75
#: A tile is unfamiliar beyond where this share of unseen patients' tiles lay.
_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class Scoresheet:
    """Images, each scored by a model that was fitted without its patient."""

    labels: NDArray[np.int64]
    patients: NDArray[np.int64]
    #: For each tile: the index of its image, in rising order, its scores and its two distances.
    images: NDArray[np.intp]
    scores: NDArray[np.float32]
    distances: NDArray[np.float32]

    def select(self, wanted: NDArray[np.bool_]) -> Scoresheet:
        tiles = wanted[self.images]
        images = (wanted.cumsum() - 1)[self.images[tiles]]
        return Scoresheet(
            self.labels[wanted],
            self.patients[wanted],
            images,
            self.scores[tiles],
            self.distances[tiles],
        )

    def by_image(self, values: NDArray[np.generic]) -> list[NDArray[Any]]:
        return np.split(values, np.flatnonzero(np.diff(self.images)) + 1)

    def mean_probabilities(self, calibration: Calibration) -> NDArray[np.float64]:
        starts = np.searchsorted(self.images, np.arange(len(self.labels)))
        totals = np.add.reduceat(calibration.probabilities(self.scores), starts)
        return totals / np.bincount(self.images)[:, None]

    def patient_weights(self) -> NDArray[np.float64]:
        """Each patient counts once, however many images they gave."""
        return 1 / np.bincount(self.patients)[self.patients]


def _sharpen(sheet: Scoresheet, calibration: Calibration, level: int) -> Calibration:
    """Temperature scaling. The targets are softened as in Platt's, so it never claims certainty."""
    weights, doubt = sheet.patient_weights(), 1 / (len(sheet.labels) + 2)
    members = calibration.membership() if level else np.eye(sheet.scores.shape[1])
    targets = (1 - doubt) * members[sheet.labels] + doubt / members.shape[1]

    def trial(log_factor: float) -> Calibration:
        factors = list(calibration.sharpness)
        factors[level] = float(np.exp(log_factor))
        return calibration.model_copy(update={"sharpness": tuple(factors)})

    def loss(log_factor: float) -> float:
        probabilities = sheet.mean_probabilities(trial(log_factor)) @ members
        return -float(weights @ (targets * np.log(probabilities + 1e-9)).sum(axis=1))

    return trial(float(minimize_scalar(loss, bounds=(-5, 3), options={"xatol": 0.01}).x))


def _floor(
    confidence: NDArray[Any], right: NDArray[Any], by_patient: NDArray[Any], times: NDArray[Any]
) -> float:
    """For calls in rising order, each counted so many ``times``, both by image and by patient."""
    if not (drawn := times > 0).any():
        return 0.0  # these patients say nothing against it
    weights = (times[drawn], (times * by_patient)[drawn])
    rates = np.min([isotonic_regression(right[drawn], weights=w).x for w in weights], axis=0)
    doubtful = int((rates < RIGHT_ENOUGH - 1e-9).sum())
    return float(np.append(confidence[drawn], np.inf)[doubtful])


def _floors(
    sheet: Scoresheet,
    names: Sequence[str],
    true: NDArray[np.intp],
    called: NDArray[np.intp],
    confidence: NDArray[np.float64],
) -> dict[str, float]:
    """For each name, the least confidence from which its calls were right often enough.

    That must hold for the least sure of those calls too, not just on average, and in most
    resamplings of the patients, since a few patients are easily right by luck.
    """
    floors, (_, person) = {}, np.unique(sheet.patients, return_inverse=True)
    even = np.full(person.max() + 1, 1 / (person.max() + 1))
    draws = np.random.default_rng(0).multinomial(len(even), even, _RESAMPLES)
    for label, name in enumerate(names):
        calls = np.flatnonzero((called == label) & (confidence >= RIGHT_ENOUGH))
        calls = calls[np.argsort(confidence[calls])]
        right = (true[calls] == label).astype(float)
        floor_of = partial(_floor, confidence[calls], right, sheet.patient_weights()[calls])
        resampled = [floor_of(times[person[calls]]) for times in draws]
        floor = max(floor_of(np.ones(len(calls))), np.quantile(resampled, _MOSTLY, method="lower"))
        trusted = calls[confidence[calls] >= floor]
        witnesses = len(np.unique(person[trusted[true[trusted] == label]]))
        needed = np.clip(len(np.unique(person[true == label])), 2, _WITNESSES)
        if len(trusted) >= _FEWEST_CALLS and witnesses >= needed:
            floors[name] = float(floor) - 1e-6
    return floors


def calibrate(
    sheet: Scoresheet,
    classes: Sequence[str],
    groups: tuple[str, ...],
    *,
    votes: bool,
    commonness: Sequence[int],
) -> Calibration:
    calibration = Calibration(groups=groups)
    for level in (1, 0) if groups else (0,):
        calibration = _sharpen(sheet, calibration, level)
    tiles = sheet.by_image(calibration.probabilities(sheet.scores))
    called, means = map(
        np.array,
        zip(*(likeliest(t, votes=votes, commonness=commonness) for t in tiles), strict=True),
    )
    confidence = means[np.arange(len(called)), called]
    limits = np.quantile(sheet.distances, _NEARLY_ALL, axis=0, method="higher") + 1e-3
    found = {
        "class_floors": _floors(sheet, classes, sheet.labels, called, confidence),
        "limits": tuple(limits.tolist()),
    }
    if groups:
        members = calibration.membership()
        coarse, true = means @ members, members.argmax(axis=1)[sheet.labels]
        names = calibration.group_names
        found["group_floors"] = _floors(
            sheet, names, true, coarse.argmax(axis=1), coarse.max(axis=1)
        )
    return calibration.model_copy(update=found)
