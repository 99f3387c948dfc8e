"""Compare a retrained detector with its parent, nucleus by nucleus."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ...core.classes import NO_CLASS
from ...models.detection.detector import Candidates, Detector
from .examples import Example, detect_in
from .metrics import MATCH_RADIUS_UM, DetectionScore, match_points

#: Standard deviations each side of the mean that hold 95% of a normal distribution.
_Z_95 = 1.96
#: Where nobody has looked, a point that moves further than this counts as lost, and found anew.
_SAME_POINT_UM = 1.5
#: Examples are compared in pieces no wider than this, which bounds the memory that it takes.
_LARGEST_PIECE = 1280


@dataclass(frozen=True)
class Tally:
    """Two models' mistakes on one question: which points are nuclei, or which are of a class."""

    #: Nuclei that a person vouches for.
    nuclei: int = 0
    missed_before: int = 0
    missed_after: int = 0
    false_before: int = 0
    false_after: int = 0
    #: Mistakes that only the parent makes, and that only the new model makes.
    fixed: int = 0
    broken: int = 0
    #: The parent's points about which no person has spoken, and how many of them differ now.
    unreviewed: int = 0
    changed: int = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def mistakes_before(self) -> int:
        return self.missed_before + self.false_before

    @property
    def mistakes_after(self) -> int:
        return self.missed_after + self.false_after

    @property
    def gain(self) -> int:
        """How many fewer mistakes the new model makes."""
        return self.mistakes_before - self.mistakes_after

    @property
    def gain_interval(self) -> tuple[float, float]:
        """The 95% interval of the gain, from the mistakes that the models do not share."""
        margin = _Z_95 * math.sqrt(self.fixed + self.broken)
        return self.gain - margin, self.gain + margin

    @property
    def is_safe(self) -> bool:
        """Whether the new model is no worse even if every unreviewed change is a mistake."""
        return self.gain >= self.changed

    @property
    def before(self) -> DetectionScore:
        return self._score(self.missed_before, self.false_before)

    @property
    def after(self) -> DetectionScore:
        return self._score(self.missed_after, self.false_after)

    def _score(self, missed: int, false: int) -> DetectionScore:
        found = self.nuclei - missed
        return DetectionScore(true=self.nuclei, detected=found + false, matched=found)


class Comparison(NamedTuple):
    detection: Tally
    #: Classes are judged on the nuclei that both models find. Here a wrong class is a miss.
    classification: Tally
    by_class: dict[str, Tally]


class Reading(NamedTuple):
    """One model's points on an example, set against what a person has said."""

    found: Candidates
    #: For each of the example's nuclei, the index of its point or -1.
    point_of: NDArray[np.intp]
    #: For each point, whether it is known to be false, and whether nothing is known of it.
    false: NDArray[np.bool_]
    unreviewed: NDArray[np.bool_]


def read(detector: Detector, example: Example) -> Reading:
    """Run a detector on an example, and sort its points into right, false and unreviewed."""
    found = detect_in(detector, example)
    radius = MATCH_RADIUS_UM / detector.card.mpp
    # A nucleus that a person vouches for has first claim on a point.
    point_of = np.full(len(example.xy), -1, np.intp)
    point_of[example.vouched] = match_points(example.xy[example.vouched], found.xy, radius)
    spare = example.in_core(found.xy)
    spare[point_of[point_of >= 0]] = False
    # A checked field's rim may hold the point of a nucleus that lies just outside it.
    false = spare & example.is_checked(found.xy) & example.is_known(found.xy)
    beside_deleted = KDTree(example.deleted).query(found.xy)[0] <= radius
    beside_unconfirmed = KDTree(example.xy[~example.vouched]).query(found.xy)[0] <= radius / 2
    false[spare & beside_deleted] = True
    false[beside_unconfirmed] = False
    return Reading(found, point_of, false, spare & ~false)


def judged_nuclei(example: Example) -> NDArray[np.bool_]:
    """Tell which of an example's nuclei count for or against a model."""
    return example.vouched & example.in_core(example.xy)


class Baseline:
    """A parent's points on some examples, with which any number of children can be compared.

    The parent's card must list the children's classes; ``has_classes`` tells whether it knows any
    of them. Only about ``pixels`` of the examples are used, the marked parts first.
    """

    def __init__(
        self,
        parent: Detector,
        examples: Sequence[Example],
        *,
        has_classes: bool,
        pixels: float = math.inf,
    ) -> None:
        side = min(_LARGEST_PIECE, parent.largest_tile)
        pieces = [piece for example in examples for piece in example.pieces(side)]
        # Shuffled, so that what is left out is not always the last slide.
        pieces = [pieces[index] for index in np.random.default_rng(0).permutation(len(pieces))]
        pieces.sort(key=lambda piece: not piece.is_marked)
        pixels_before = np.cumsum([0, *(piece.pixels for piece in pieces[:-1])])
        self.examples = pieces[: np.count_nonzero(pixels_before < pixels)]
        self.readings = [read(parent, example) for example in self.examples]
        self.has_classes = has_classes
        if not has_classes:
            for reading in self.readings:
                reading.found.label[:] = NO_CLASS

    def compare(self, child: Detector, interchangeable: Sequence[int] = ()) -> Comparison:
        """Count both models' mistakes. A move among ``interchangeable`` classes is no change."""
        detection = classification = Tally()
        by_class = dict.fromkeys(child.card.classes, Tally())
        for example, before in zip(self.examples, self.readings, strict=True):
            after = read(child, example)
            detection += _detection(example, before, after, child.card.mpp)
            calls = _class_calls(example, before, after, child.card.mpp)
            classification += _classification(*calls, interchangeable)
            for label, name in enumerate(child.card.classes):
                by_class[name] += _one_class(label, *calls)
        return Comparison(detection, classification, by_class)


def _pairs(first: NDArray[np.float64], second: NDArray[np.float64], radius: float) -> int:
    return int((match_points(first, second, radius) >= 0).sum())


def _detection(example: Example, before: Reading, after: Reading, mpp: float) -> Tally:
    judged = judged_nuclei(example)
    missed_before, missed_after = (one.point_of[judged] < 0 for one in (before, after))
    false_before, false_after = (one.found.xy[one.false] for one in (before, after))
    false_in_both = _pairs(false_before, false_after, MATCH_RADIUS_UM / mpp)

    def only_in(one: Reading, other: Reading) -> int:
        unreviewed = one.found.xy[one.unreviewed]
        return len(unreviewed) - _pairs(unreviewed, other.found.xy, _SAME_POINT_UM / mpp)

    return Tally(
        nuclei=int(judged.sum()),
        missed_before=int(missed_before.sum()),
        missed_after=int(missed_after.sum()),
        false_before=len(false_before),
        false_after=len(false_after),
        fixed=int((missed_before & ~missed_after).sum()) + len(false_before) - false_in_both,
        broken=int((missed_after & ~missed_before).sum()) + len(false_after) - false_in_both,
        unreviewed=int(before.unreviewed.sum()),
        changed=only_in(before, after) + only_in(after, before),
    )


Labels = NDArray[np.int16]


def _class_calls(
    example: Example, before: Reading, after: Reading, mpp: float
) -> tuple[Labels, Labels, Labels]:
    """Give the person's, the parent's and the child's class for each nucleus that both find."""
    true = np.full(len(before.found.xy), NO_CLASS, np.int16)
    found = before.point_of >= 0
    true[before.point_of[found]] = example.label[found]
    partner = match_points(before.found.xy, after.found.xy, MATCH_RADIUS_UM / mpp)
    shared = (partner >= 0) & example.in_core(before.found.xy) & ~before.false
    return true[shared], before.found.label[shared], after.found.label[partner[shared]]


def _classification(
    true: Labels, before: Labels, after: Labels, interchangeable: Sequence[int]
) -> Tally:
    given = true != NO_CLASS
    wrong_before, wrong_after = given & (before != true), given & (after != true)
    unreviewed = ~given & (before != NO_CLASS)
    excused = np.isin(before, interchangeable) & np.isin(after, interchangeable)
    return Tally(
        nuclei=int(given.sum()),
        missed_before=int(wrong_before.sum()),
        missed_after=int(wrong_after.sum()),
        fixed=int((wrong_before & ~wrong_after).sum()),
        broken=int((wrong_after & ~wrong_before).sum()),
        unreviewed=int(unreviewed.sum()),
        changed=int((unreviewed & (before != after) & ~excused).sum()),
    )


def _one_class(label: int, true: Labels, before: Labels, after: Labels) -> Tally:
    given, own = true != NO_CLASS, true == label
    wrong_before, wrong_after = (given & ((calls == label) != own) for calls in (before, after))
    unreviewed = ~given & (before == label)
    return Tally(
        nuclei=int(own.sum()),
        missed_before=int((wrong_before & own).sum()),
        missed_after=int((wrong_after & own).sum()),
        false_before=int((wrong_before & ~own).sum()),
        false_after=int((wrong_after & ~own).sum()),
        fixed=int((wrong_before & ~wrong_after).sum()),
        broken=int((wrong_after & ~wrong_before).sum()),
        unreviewed=int(unreviewed.sum()),
        changed=int((unreviewed & (after != label)).sum()),
    )
