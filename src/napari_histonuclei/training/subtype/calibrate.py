"""Learn from out-of-fold scores how far a model's confidence can be trusted."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression, minimize_scalar

from ...models.subtype.calibration import MIN_PRECISION, Calibration, likeliest

#: A name must have been given rightly to this many patients, or to all that have it if they are
#: fewer, and never to only one.
_FEWEST_PATIENTS = 3
_FEWEST_CALLS = 4
#: A threshold must hold in this share of so many resamplings of the patients.
_RESAMPLES, _SHARE_OF_RESAMPLES = 100, 0.75
#: A reassuring name's threshold aims above what its calls must then prove, to allow an interval.
_REASSURING_TARGET = 0.99
#: A tile is out of distribution beyond where this share of unseen patients' tiles lay.
_IN_DISTRIBUTION = 0.99
_LOG_INVERSE_TEMPERATURES = (-5, 3)


@dataclass(frozen=True)
class HeldOutScores:
    """Images, each scored by a model that was fitted without its patient."""

    labels: NDArray[np.int64]
    patients: NDArray[np.int64]
    #: For each tile: the index of its image, in rising order, its scores and its two distances.
    images: NDArray[np.intp]
    scores: NDArray[np.float32]
    distances: NDArray[np.float32]

    def select(self, wanted: NDArray[np.bool_]) -> HeldOutScores:
        tiles = wanted[self.images]
        images = (wanted.cumsum() - 1)[self.images[tiles]]
        return HeldOutScores(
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
        """Weigh the images so that each patient counts once, however many they gave."""
        return 1 / np.bincount(self.patients)[self.patients]


def resample_patients(patients: int, resamples: int) -> NDArray[np.int64]:
    """Draw a bootstrap: (resamples, patients), with how often each patient is in each."""
    even = np.full(patients, 1 / patients)
    return np.random.default_rng(0).multinomial(patients, even, resamples)


def _scale_temperature(
    held_out: HeldOutScores, calibration: Calibration, field: str, members: NDArray[Any]
) -> Calibration:
    """Fit one of the temperatures, for the (classes, names) ``members`` that it tells apart.

    The targets are softened as in Platt scaling, so that a model never claims certainty.
    """
    weights = held_out.patient_weights()
    doubt = 1 / (len(held_out.labels) + 2)
    targets = (1 - doubt) * members[held_out.labels] + doubt / members.shape[1]

    def trial(log_inverse: float) -> Calibration:
        return calibration.model_copy(update={field: float(np.exp(-log_inverse))})

    def loss(log_inverse: float) -> float:
        probabilities = held_out.mean_probabilities(trial(log_inverse)) @ members
        return -float(weights @ (targets * np.log(probabilities + 1e-9)).sum(axis=1))

    best = minimize_scalar(loss, bounds=_LOG_INVERSE_TEMPERATURES, options={"xatol": 0.01})
    return trial(float(best.x))


class _Calls(NamedTuple):
    """The images for which one name was the likeliest, in rising order of confidence."""

    confidence: NDArray[np.float64]
    right: NDArray[np.bool_]
    patients: NDArray[np.intp]
    patient_weights: NDArray[np.float64]

    def threshold(self, precision: float, patient_counts: NDArray[np.int64]) -> float:
        """Find where the calls reach a precision, both by image and by patient."""
        counts = patient_counts[self.patients]
        drawn = counts > 0
        if not drawn.any():
            return 0.0  # these patients say nothing against it
        right = self.right[drawn].astype(float)
        by_image = isotonic_regression(right, weights=counts[drawn]).x
        by_patient = isotonic_regression(right, weights=(counts * self.patient_weights)[drawn]).x
        doubtful = int((np.minimum(by_image, by_patient) < precision - 1e-9).sum())
        return float(np.append(self.confidence[drawn], np.inf)[doubtful])


def _thresholds(
    held_out: HeldOutScores,
    names: Sequence[str],
    reassuring: Collection[str],
    true: NDArray[np.intp],
    called: NDArray[np.intp],
    probabilities: NDArray[np.float64],
) -> dict[str, float]:
    """Find, for each name, the least confidence from which its calls were right often enough.

    That must hold for the least sure of those calls too, not just on average, and in most
    resamplings of the patients, since a few patients are easily right by luck.
    """
    confidence = probabilities[np.arange(len(called)), called]
    everyone, patients = np.unique(held_out.patients, return_inverse=True)
    resamples = resample_patients(len(everyone), _RESAMPLES)
    weights = held_out.patient_weights()
    thresholds = {}
    for label, name in enumerate(names):
        own = np.flatnonzero((called == label) & (confidence >= MIN_PRECISION))
        own = own[np.argsort(confidence[own])]
        calls = _Calls(confidence[own], true[own] == label, patients[own], weights[own])
        precision = _REASSURING_TARGET if name in reassuring else MIN_PRECISION
        resampled = [calls.threshold(precision, counts) for counts in resamples]
        threshold = max(
            calls.threshold(precision, np.ones(len(everyone), np.int64)),
            float(np.quantile(resampled, _SHARE_OF_RESAMPLES, method="lower")),
        )
        trusted = calls.confidence >= threshold
        rightly_called = len(np.unique(calls.patients[trusted & calls.right]))
        needed = np.clip(len(np.unique(patients[true == label])), 2, _FEWEST_PATIENTS)
        if trusted.sum() >= _FEWEST_CALLS and rightly_called >= needed:
            thresholds[name] = threshold - 1e-6
    return thresholds


def calibrate(
    held_out: HeldOutScores,
    classes: Sequence[str],
    groups: tuple[str, ...],
    *,
    votes: bool,
    class_counts: Sequence[int],
    reassuring: Collection[str] = (),
) -> Calibration:
    """Fit the temperatures, the thresholds for answering, and the limits of the distribution."""
    calibration = Calibration(groups=groups, reassuring=tuple(sorted(reassuring)))
    reassuring, members = calibration.reassuring_names(classes), calibration.membership()
    if groups:
        calibration = _scale_temperature(held_out, calibration, "group_temperature", members)
    each_alone = np.eye(len(classes))
    calibration = _scale_temperature(held_out, calibration, "class_temperature", each_alone)

    images = held_out.by_image(calibration.probabilities(held_out.scores))
    choices = [likeliest(tiles, votes=votes, class_counts=class_counts) for tiles in images]
    called, means = map(np.array, zip(*choices, strict=True))
    limits = np.quantile(held_out.distances, _IN_DISTRIBUTION, axis=0, method="higher") + 1e-3
    calibration.distance_limits = tuple(limits.tolist())
    calibration.class_thresholds = _thresholds(
        held_out, classes, reassuring, held_out.labels, called, means
    )
    if groups:
        true_groups, shares = members.argmax(axis=1)[held_out.labels], means @ members
        calibration.group_thresholds = _thresholds(
            held_out, calibration.group_names, reassuring, true_groups, shares.argmax(1), shares
        )
    return calibration
