"""From a method's scores to probabilities, and from those to an answer or to "undetermined"."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, PositiveFloat

from ..dense import softmax
from .reassuring import reassuring_names

UNDETERMINED = "undetermined"
#: A class is named only at a confidence where such calls were right at least this often.
MIN_PRECISION = 0.8
#: The same for a reassuring answer such as "benign", by patient and by its interval's lower end.
MIN_REASSURING_PRECISION = 0.95
#: The paper's vote for a core takes this many sub-images.
VOTERS = 10


class Calibration(BaseModel):
    """Everything here was measured on patients that the fitted model had not seen."""

    #: For each class, its group: a coarser class. Empty if there are none.
    groups: tuple[str, ...] = ()
    #: Scores are divided by these: among the classes, and among the groups.
    class_temperature: PositiveFloat = 1
    group_temperature: PositiveFloat = 1
    #: The least confidence at which each class or group is named. Others never are.
    class_thresholds: dict[str, float] = {}
    group_thresholds: dict[str, float] = {}
    #: Beyond these distances, by features and by appearance, a tile is out of distribution.
    distance_limits: tuple[PositiveFloat, PositiveFloat] = (1e9, 1e9)
    #: Names that the training data showed to be reassuring, whatever their spelling.
    reassuring: tuple[str, ...] = ()
    #: For each reassuring name, the lower end of the interval for how often it was right.
    reassuring_precision: dict[str, float] = {}

    @property
    def group_names(self) -> list[str]:
        return list(dict.fromkeys(self.groups))

    @property
    def possible_answers(self) -> list[str]:
        return list(self.class_thresholds | self.group_thresholds)

    def reassuring_names(self, classes: Sequence[str]) -> set[str]:
        return reassuring_names(classes, self.groups) | set(self.reassuring)

    def unproven_names(self, classes: Sequence[str]) -> set[str]:
        """The reassuring names that lack the evidence to be given."""
        return {
            name
            for name in self.reassuring_names(classes)
            if self.reassuring_precision.get(name, 0) < MIN_REASSURING_PRECISION
        }

    def never_naming(self, names: Collection[str]) -> Calibration:
        def without(thresholds: dict[str, float]) -> dict[str, float]:
            return {name: value for name, value in thresholds.items() if name not in names}

        return self.model_copy(
            update={
                "class_thresholds": without(self.class_thresholds),
                "group_thresholds": without(self.group_thresholds),
            }
        )

    def in_distribution(self, distances: NDArray[np.float32]) -> NDArray[np.bool_]:
        return np.asarray((distances <= self.distance_limits).all(axis=1))

    def membership(self) -> NDArray[np.float32]:
        """(classes, groups): 1 where the one belongs to the other."""
        rows = [[own == name for name in self.group_names] for own in self.groups]
        return np.array(rows, np.float32)

    def probabilities(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        """(N, classes). The group is calibrated apart, as it can be far more certain."""
        if not self.groups:
            return softmax(scores / self.class_temperature)
        members = [np.flatnonzero(column) for column in self.membership().T]
        totals = np.column_stack([np.logaddexp.reduce(scores[:, own], axis=1) for own in members])
        group_shares = softmax(totals / self.group_temperature)
        result = np.empty(scores.shape, np.float32)
        for own, share in zip(members, group_shares.T, strict=True):
            result[:, own] = share[:, None] * softmax(scores[:, own] / self.class_temperature)
        return result


class Answer(NamedTuple):
    #: A class, a group, or UNDETERMINED.
    prediction: str
    confidence: float | None = None
    #: Why no class was named, if none was.
    reason: str = ""


def likeliest(
    tiles: NDArray[np.float32], *, votes: bool, class_counts: Sequence[int]
) -> tuple[int, NDArray[np.float32]]:
    """Find a region's class and probabilities, from the (N, classes) probabilities of its tiles.

    In a vote, a tie goes to the class that is commoner in the training images.
    """
    if not votes:
        mean = tiles.mean(axis=0)
        return int(mean.argmax()), mean
    voters = tiles[:VOTERS]
    counts = np.bincount(voters.argmax(axis=1), minlength=tiles.shape[1])
    ranking = np.lexsort(np.array([class_counts, counts]))
    return int(ranking[-1]), voters.mean(axis=0)


def answer(
    calibration: Calibration,
    classes: Sequence[str],
    label: int,
    probabilities: NDArray[np.float32],
    tiles: NDArray[np.float32],
) -> Answer:
    """Name the class if such calls have proved right, or else its group, or neither.

    ``probabilities`` are the region's, and ``tiles`` are those of its (N, classes) tiles.
    """

    def undetermined(reason: str) -> Answer:
        return Answer(UNDETERMINED, None, reason)

    if not calibration.possible_answers:
        return undetermined("none of this model's answers proved reliable on unseen patients")
    reassuring = calibration.reassuring_names(classes)
    benign = np.array([name in reassuring for name in classes])
    if probabilities[benign].sum() > 0.5:
        if reassuring.isdisjoint(calibration.possible_answers):
            return undetermined("this model has not proved that it can rule out disease")
        # A mean would hide a small focus of cancer in much benign tissue.
        if suspect := int((tiles[:, ~benign].sum(axis=1) >= MIN_PRECISION).sum()):
            return undetermined(
                f"most of it looks benign, but {suspect:,} of its {len(tiles):,} tiles do not"
            )
    name, confidence = classes[label], float(probabilities[label])
    if confidence >= calibration.class_thresholds.get(name, np.inf):
        return Answer(name, confidence)
    if calibration.groups:
        shares = probabilities @ calibration.membership()
        group, share = calibration.group_names[shares.argmax()], float(shares.max())
        if share >= calibration.group_thresholds.get(group, np.inf):
            return Answer(group, share, "its subtype is not clear enough to name")
    return undetermined(
        "no class is clear enough: on unseen patients, calls this unsure were too often wrong, "
        "or too few to tell"
    )
