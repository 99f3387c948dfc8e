"""What a user would have been told of each held-out image, and which answers that supports."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import betaincinv

from ...models.subtype.calibration import (
    MIN_REASSURING_PRECISION,
    UNDETERMINED,
    Calibration,
    answer,
    likeliest,
)
from .calibrate import HeldOutScores

#: The share of a 95% interval's misses that lie on each side.
TAIL = 0.025
#: With fewer patients, not even a perfect record proves a reassuring answer.
FEWEST_FOR_PROOF = math.ceil(math.log(TAIL, MIN_REASSURING_PRECISION))


class Outcome(NamedTuple):
    """For one image."""

    patient: int
    true: int
    likeliest: int
    likeliest_group: int
    prediction: str


def judge(
    held_out: HeldOutScores,
    calibration: Calibration,
    classes: Sequence[str],
    *,
    votes: bool,
    class_counts: Sequence[int],
) -> list[Outcome]:
    """Answer for each image as a model with this calibration would."""
    outcomes = []
    images = zip(
        held_out.patients.tolist(),
        held_out.labels.tolist(),
        held_out.by_image(calibration.probabilities(held_out.scores)),
        held_out.by_image(calibration.in_distribution(held_out.distances)),
        strict=True,
    )
    for patient, true, tiles, in_distribution in images:
        answerable = in_distribution.mean() > 0.5
        tiles = tiles[in_distribution] if answerable else tiles
        label, mean = likeliest(tiles, votes=votes, class_counts=class_counts)
        group = int((mean @ calibration.membership()).argmax()) if calibration.groups else 0
        prediction = UNDETERMINED
        if answerable:
            prediction = answer(calibration, classes, label, mean, tiles).prediction
        outcomes.append(Outcome(patient, true, label, group, prediction))
    return outcomes


class Evidence(NamedTuple):
    """The patients who were given a reassuring answer, and those for whom it was never wrong."""

    patients: int
    right: int

    @property
    def lower_end(self) -> float:
        """Of the exact (Clopper-Pearson) interval. A bootstrap would give 100% for 3 of 3."""
        if not self.right:
            return 0.0
        return float(betaincinv(self.right, self.patients - self.right + 1, TAIL))


def reassuring_evidence(
    outcomes: Sequence[Outcome], calibration: Calibration, classes: Sequence[str]
) -> dict[str, Evidence]:
    """Count, for each reassuring name, the patients that it was given to.

    Naming a class also names its group. A call is wrong if the true class is not reassuring.
    """
    reassuring = calibration.reassuring_names(classes)
    group_of = dict(zip(classes, calibration.groups, strict=False))
    evidence = {}
    for name in sorted(reassuring & {*classes, *calibration.groups}):
        calls = [one for one in outcomes if name in (one.prediction, group_of.get(one.prediction))]
        told = {one.patient for one in calls}
        misled = {one.patient for one in calls if classes[one.true] not in reassuring}
        evidence[name] = Evidence(len(told), len(told - misled))
    return evidence
