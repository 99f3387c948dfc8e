"""Tiles' probabilities as they arrive, and what they add up to for each region."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.regions import Region
from ...core.wording import describe_share
from ...models.subtype.calibration import UNDETERMINED, Answer
from ...models.subtype.model import SubtypeModel
from ..result import MIXTURE

_SHARES = "Share of the tiles"


class TileState(IntEnum):
    WAITING = 0
    JUDGED = 1
    OUT_OF_DISTRIBUTION = 2
    UNREAD = 3


class SubtypeBatch(NamedTuple):
    #: Indices into the boxes.
    boxes: NDArray[np.int64]
    states: NDArray[np.uint8]
    probabilities: NDArray[np.float32]


class PlannedRegion(NamedTuple):
    region: Region
    #: Indices into the boxes.
    boxes: NDArray[np.intp]
    #: Why it has no boxes, if so.
    obstacle: str = ""


class Verdict(NamedTuple):
    answer: Answer
    #: The next three are None where there was nothing to judge.
    likeliest: int | None = None
    probabilities: NDArray[np.float32] | None = None
    #: The share of the judged tiles in each class.
    shares: NDArray[np.float64] | None = None

    @property
    def is_mixture(self) -> bool:
        return self.answer.reason == MIXTURE

    @property
    def is_withheld(self) -> bool:
        return self.answer.prediction == UNDETERMINED and not self.is_mixture


class TileVerdicts:
    """``boxes`` are the (N, 4) bounds of every region's tiles, in level-0 pixels."""

    def __init__(
        self, model: SubtypeModel, boxes: NDArray[np.float64], regions: Sequence[PlannedRegion]
    ) -> None:
        self.model = model
        self.boxes = boxes
        self.regions = regions
        self.states = np.zeros(len(boxes), np.uint8)
        self.probabilities = np.zeros((len(boxes), len(model.card.classes)), np.float32)

    def add(self, part: SubtypeBatch) -> None:
        self.states[part.boxes] = part.states
        self.probabilities[part.boxes] = part.probabilities

    def in_state(self, planned: PlannedRegion, state: TileState) -> NDArray[np.intp]:
        return planned.boxes[self.states[planned.boxes] == state]

    def verdict(self, planned: PlannedRegion) -> Verdict:
        """Judge a region on the tiles that have arrived."""
        judged = self.probabilities[self.in_state(planned, TileState.JUDGED)]
        unlike = len(self.in_state(planned, TileState.OUT_OF_DISTRIBUTION))
        unread = len(self.in_state(planned, TileState.UNREAD))
        if len(judged) > unlike + unread:
            answer, label, probabilities = self.model.conclude(judged)
            counts = np.bincount(judged.argmax(axis=1), minlength=judged.shape[1])
            settings = self.model.settings
            is_mixed = settings.composition and np.count_nonzero(counts) > 1
            # A model that never proved right does not get to name the parts either.
            if answer.reason and is_mixed and settings.calibration.possible_answers:
                answer = answer._replace(reason=MIXTURE)
            return Verdict(answer, label, probabilities, counts / len(judged))
        if unread > unlike:
            reason = "too much of it could not be read"
        elif unlike:
            reason = f"it is unlike the images that {self.model.card.name} was trained on"
        else:
            reason = planned.obstacle or "it has not been analysed yet"
        return Verdict(Answer(UNDETERMINED, None, reason))

    def figures(self, verdict: Verdict) -> tuple[str, dict[str, float]]:
        """Give the one set of figures that both the words and the bars show, and what they are.

        There are none for what the answer withholds.
        """
        classes, calibration = self.model.card.classes, self.model.settings.calibration
        if verdict.is_withheld or verdict.probabilities is None or verdict.shares is None:
            return "", {}
        if self.model.settings.composition and np.count_nonzero(verdict.shares) > 1:
            return _SHARES, dict(zip(classes, verdict.shares.tolist(), strict=True))
        if verdict.answer.prediction in classes:
            return "Probability", dict(zip(classes, verdict.probabilities.tolist(), strict=True))
        coarse = verdict.probabilities @ calibration.membership()
        return "Probability", dict(zip(calibration.group_names, coarse.tolist(), strict=True))

    def describe(self, planned: PlannedRegion, verdict: Verdict) -> str:
        """Put a region's answer into words, with what it rests on."""
        prediction, confidence, reason = verdict.answer
        measure, figures = self.figures(verdict)
        if measure == _SHARES:
            commonest_first = sorted(figures.items(), key=lambda item: -item[1])
            listed = ", ".join(f"{n} {describe_share(s)}" for n, s in commonest_first if s)
            text = f"a mixture of {listed}." if reason else f"mostly {prediction}: {listed}."
        else:
            text = (
                prediction if confidence is None else f"{prediction} ({describe_share(confidence)})"
            )
            text = f"{text}: {reason}." if reason else f"{text}."
        left_out = {
            TileState.OUT_OF_DISTRIBUTION: "unlike its training",
            TileState.UNREAD: "unread",
        }
        for state, words in left_out.items():
            if verdict.likeliest is not None and (count := len(self.in_state(planned, state))):
                text += f" Tiles left out as {words}: {count:,}."
        examined = len(planned.boxes) - len(self.in_state(planned, TileState.WAITING))
        if 0 < examined < len(planned.boxes):
            text += f" From an even sample of {examined:,} of {len(planned.boxes):,} tiles."
        return text

    def row(self, planned: PlannedRegion, verdict: Verdict) -> dict[str, Any]:
        """Give a region's row of the public table."""
        prediction, confidence, reason = verdict.answer
        classes, settings = self.model.card.classes, self.model.settings
        missing = np.full(len(classes), np.nan)
        probabilities = missing if verdict.probabilities is None else verdict.probabilities
        row: dict[str, Any] = {
            "region": planned.region.name,
            "prediction": prediction,
            "confidence": math.nan if confidence is None else round(confidence, 4),
            "reason": reason,
            "likeliest": "" if verdict.likeliest is None else classes[verdict.likeliest],
        }
        row |= _columns("p", classes, probabilities)
        if (calibration := settings.calibration).groups:
            coarse = probabilities @ calibration.membership()
            row |= _columns("group_p", calibration.group_names, coarse)
        if settings.composition:
            row |= _columns("share", classes, missing if verdict.shares is None else verdict.shares)
        return row | {
            "tiles": len(self.in_state(planned, TileState.JUDGED)),
            "tiles_unfamiliar": len(self.in_state(planned, TileState.OUT_OF_DISTRIBUTION)),
            "tiles_unread": len(self.in_state(planned, TileState.UNREAD)),
            "tiles_in_all": len(planned.boxes),
        }

    def tile_table(self) -> pd.DataFrame:
        """Give each judged tile's ``region``, its bounds and its ``p_<class>``."""
        judged = [self.in_state(planned, TileState.JUDGED) for planned in self.regions]
        names = [planned.region.name for planned in self.regions]
        tiles = np.concatenate(judged)
        table = pd.DataFrame(self.boxes[tiles], columns=["left", "top", "right", "bottom"])
        table.insert(0, "region", np.repeat(names, [len(own) for own in judged]))
        table[[f"p_{name}" for name in self.model.card.classes]] = self.probabilities[tiles]
        return table


def _columns(prefix: str, names: Sequence[str], values: NDArray[Any]) -> dict[str, float]:
    return {f"{prefix}_{n}": round(float(v), 4) for n, v in zip(names, values, strict=True)}
