"""From a method's scores to probabilities, and from those to an answer or to "undetermined"."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, PositiveFloat

from ..dense import softmax

UNDETERMINED = "undetermined"
#: A class is named only at a confidence where such calls were right at least this often.
RIGHT_ENOUGH = 0.8
#: The paper's vote for a core takes this many sub-images.
VOTERS = 10
_BENIGN = "benign"


class Calibration(BaseModel):
    """Everything here was measured on patients that the fitted model had not seen."""

    #: For each class, its coarser class. Empty if there are none.
    groups: tuple[str, ...] = ()
    #: Scores are multiplied by the first among classes, and by the second among coarser classes.
    sharpness: tuple[float, float] = (1, 1)
    #: The least confidence at which each class, or coarser class, is named. Others never are.
    class_floors: dict[str, float] = {}
    group_floors: dict[str, float] = {}
    #: The furthest that a familiar tile lies, by its features and by its appearance.
    limits: tuple[PositiveFloat, PositiveFloat] = (1e9, 1e9)

    @property
    def group_names(self) -> list[str]:
        return list(dict.fromkeys(self.groups))

    def never_naming(self, names: Collection[str]) -> Calibration:
        floors = {"class_floors": self.class_floors, "group_floors": self.group_floors}
        kept = {k: {n: v for n, v in own.items() if n not in names} for k, own in floors.items()}
        return self.model_copy(update=kept)

    def is_familiar(self, distances: NDArray[np.float32]) -> NDArray[np.bool_]:
        return np.asarray((distances <= self.limits).all(axis=1))

    def membership(self) -> NDArray[np.float32]:
        """(classes, coarser classes): 1 where the one belongs to the other."""
        rows = [[own == name for name in self.group_names] for own in self.groups]
        return np.array(rows, np.float32)

    def probabilities(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        """(N, classes). The coarser class is calibrated apart, as it can be far more certain."""
        fine, coarse = self.sharpness
        if not self.groups:
            return softmax(fine * scores)
        members = [np.flatnonzero(column) for column in self.membership().T]
        totals = np.column_stack([np.logaddexp.reduce(scores[:, own], axis=1) for own in members])
        result = np.empty(scores.shape, np.float32)
        for own, share in zip(members, softmax(coarse * totals).T, strict=True):
            result[:, own] = share[:, None] * softmax(fine * scores[:, own])
        return result


class Answer(NamedTuple):
    #: A class, a coarser class, or UNDETERMINED.
    prediction: str
    confidence: float | None = None
    #: Why no class was named, if none was.
    reason: str = ""


def likeliest(
    tiles: NDArray[np.float32], *, votes: bool, commonness: Sequence[int]
) -> tuple[int, NDArray[np.float32]]:
    """A region's class and probabilities, from the (N, classes) probabilities of its tiles.

    In a vote, a tie goes to the class that is commoner in the training images.
    """
    if not votes:
        mean = tiles.mean(axis=0)
        return int(mean.argmax()), mean
    voters = tiles[:VOTERS]
    counts = np.bincount(voters.argmax(axis=1), minlength=tiles.shape[1])
    return int(np.lexsort(np.array([commonness, counts]))[-1]), voters.mean(axis=0)


def answer(
    calibration: Calibration,
    classes: Sequence[str],
    label: int,
    probabilities: NDArray[np.float32],
    tiles: NDArray[np.float32],
) -> Answer:
    """Name the class if such calls have proved right, or else the coarser class, or neither.

    ``probabilities`` are the region's, and ``tiles`` are those of its (N, classes) tiles.
    """
    benign = np.array([name.casefold() == _BENIGN for name in calibration.groups or classes])
    # A mean would hide a small focus of cancer in much benign tissue.
    suspect = int((tiles[:, ~benign].sum(axis=1) >= RIGHT_ENOUGH).sum())
    if suspect and probabilities[benign].sum() > 0.5:
        reason = f"most of it looks benign, but {suspect:,} of its {len(tiles):,} tiles do not"
        return Answer(UNDETERMINED, None, reason)
    name, confidence = classes[label], float(probabilities[label])
    if confidence >= calibration.class_floors.get(name, 2):
        return Answer(name, confidence)
    if calibration.groups:
        coarse = probabilities @ calibration.membership()
        group, share = calibration.group_names[coarse.argmax()], float(coarse.max())
        if share >= calibration.group_floors.get(group, 2):
            return Answer(group, share, "its subtype is not clear enough to name")
    doubt = (
        f"no class is clear enough: on unseen patients, calls this unsure were under "
        f"{RIGHT_ENOUGH:.0%} right, or too few to tell"
    )
    return Answer(UNDETERMINED, None, doubt)
