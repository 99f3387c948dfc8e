"""Tiles' probabilities as they arrive, and what they add up to for each region."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...models.subtype.calibration import UNDETERMINED, Answer
from ...models.subtype.model import SubtypeModel

NO_TISSUE = "no tissue found"
MIXTURE = "it is a mixture of tissues: see their shares"
_LONGEST_MAP = 2048


class State(IntEnum):
    WAITING = 0
    JUDGED = 1
    UNFAMILIAR = 2
    UNREAD = 3


class SubtypeBatch(NamedTuple):
    cells: NDArray[np.int64]  # indices
    states: NDArray[np.uint8]
    probabilities: NDArray[np.float32]


class Verdict(NamedTuple):
    answer: Answer
    #: Both None where there was nothing to judge.
    likeliest: int | None = None
    probabilities: NDArray[np.float32] | None = None


class SubtypeResults:
    """``cells`` are (N, 4) bounds in level-0 pixels, and ``regions`` gives the indices of each
    region's. ``obstacles`` says, for a region without any, why. ``size`` is the slide's."""

    def __init__(
        self,
        model: SubtypeModel,
        cells: NDArray[np.float64],
        regions: Mapping[str, NDArray[np.intp]],
        obstacles: Mapping[str, str],
        size: tuple[int, int],
    ) -> None:
        self.model, self.cells, self.regions = model, cells, regions
        self._obstacles, self._size = obstacles, size
        finest = float(np.median(cells[:, 2:] - cells[:, :2])) / 16 if len(cells) else 1
        #: Level-0 pixels for each pixel of its maps, which span the slide.
        self.map_step = max(1, int(finest), math.ceil(max(size) / _LONGEST_MAP))
        self.states = np.zeros(len(cells), np.uint8)
        self.probabilities = np.zeros((len(cells), len(model.card.classes)), np.float32)

    def add(self, batch: SubtypeBatch) -> None:
        self.states[batch.cells], self.probabilities[batch.cells] = batch[1:]

    def _in_state(self, region: str, state: State) -> NDArray[np.intp]:
        return self.regions[region][self.states[self.regions[region]] == state]

    def verdict(self, region: str) -> Verdict:
        judged, strange, unread = (
            self._in_state(region, state)
            for state in (State.JUDGED, State.UNFAMILIAR, State.UNREAD)
        )
        if len(judged) > len(strange) + len(unread):
            answer, label, probabilities = self.model.conclude(self.probabilities[judged])
            if answer.reason and self.model.settings.composition and len(judged) > 1:
                answer = answer._replace(reason=MIXTURE)
            return Verdict(answer, label, probabilities)
        if len(strange) or len(unread):
            reason = (
                f"it is unlike the images that {self.model.card.name} was trained on"
                if len(strange) >= len(unread)
                else "too much of it could not be read"
            )
        else:
            reason = self._obstacles.get(region, "it has not been analysed yet")
        return Verdict(Answer(UNDETERMINED, None, reason))

    def describe(self, region: str) -> str:
        (prediction, confidence, reason), _, _ = self.verdict(region)
        text = prediction if confidence is None else f"{prediction} ({confidence:.0%})"
        row = self._row(region)
        shares = [(v, k.removeprefix("share_")) for k, v in row.items() if k.startswith("share_")]
        if row["likeliest"] and shares and row["tiles"] > 1:
            listed = [
                f"{name} {share:.0%}" for share, name in sorted(shares, reverse=True) if share
            ]
            mixture = f"a mixture of {', '.join(listed)}"
            text = f"{mixture}." if reason else f"{text}; {mixture}." if listed[1:] else f"{text}."
        else:
            text = f"{text}: {reason}." if reason else f"{text}."
        for column, words in (("unfamiliar", "unlike its training"), ("unread", "unread")):
            if row["likeliest"] and (count := row[f"tiles_{column}"]):
                text += f" Tiles left out as {words}: {count:,}."
        return text

    def table(self) -> pd.DataFrame:
        """A row for each region."""
        return pd.DataFrame([self._row(region) for region in self.regions])

    def _row(self, region: str) -> dict[str, Any]:
        (prediction, confidence, reason), label, probabilities = self.verdict(region)
        classes, settings = self.model.card.classes, self.model.settings
        judged = self._in_state(region, State.JUDGED)
        counts = np.bincount(self.probabilities[judged].argmax(axis=1), minlength=len(classes))
        shares = counts / max(1, len(judged))
        if probabilities is None:
            probabilities = shares = np.full(len(classes), np.nan)
        row: dict[str, Any] = {
            "region": region,
            "prediction": prediction,
            "confidence": math.nan if confidence is None else round(confidence, 4),
            "reason": reason,
            "likeliest": "" if label is None else classes[label],
        }
        columns: list[tuple[str, Sequence[str], NDArray[Any]]] = [("p", classes, probabilities)]
        if (calibration := settings.calibration).groups:
            coarse = probabilities @ calibration.membership()
            columns.append(("group_p", calibration.group_names, coarse))
        if settings.composition:
            columns.append(("share", classes, shares))
        for prefix, names, values in columns:
            row |= {f"{prefix}_{n}": round(float(v), 4) for n, v in zip(names, values, strict=True)}
        return row | {
            "tiles": len(judged),
            "tiles_unfamiliar": len(self._in_state(region, State.UNFAMILIAR)),
            "tiles_unread": len(self._in_state(region, State.UNREAD)),
            "tiles_in_all": len(self.regions[region]),
        }

    def telling(self, region: str, label: int, count: int) -> NDArray[np.intp]:
        """The cells of a region that speak most for a class."""
        judged = self._in_state(region, State.JUDGED)
        return judged[np.argsort(-self.probabilities[judged, label], kind="stable")[:count]]

    @cached_property
    def _owners(self) -> NDArray[np.int32]:
        """For each pixel of the map, the index of the cell that covers it, or -1."""
        owners = np.full(
            [math.ceil(side / self.map_step) for side in self._size[::-1]], -1, np.int32
        )
        boxes = np.rint((self.cells + 0.5) / self.map_step).astype(int).tolist()
        for index, (left, top, right, bottom) in enumerate(boxes):
            owners[top:bottom, left:right] = index
        return owners

    def stand_ins(self) -> NDArray[np.intp]:
        """For each cell, the judged cell whose result it shows, or -1.

        A cell that is still waiting borrows from the nearest in its region that is not. One more
        entry, -1, serves the places that have no cell.
        """
        from scipy.spatial import KDTree

        shown = np.append(np.arange(len(self.cells)), -1)
        for region, own in self.regions.items():
            waiting, done = self._in_state(region, State.WAITING), own[self.states[own] > 0]
            if len(waiting) and len(done):
                shown[waiting] = done[
                    KDTree(self.cells[done, :2]).query(self.cells[waiting, :2])[1]
                ]
        return np.where(np.append(self.states, 0)[shown] == State.JUDGED, shown, -1)

    def paint(self, label: int | None = None) -> NDArray[Any]:
        """The likeliest classes, from 1, or one class's probability out of 255; else 0."""
        if label is None:
            values = np.append(1 + self.probabilities.argmax(axis=1), 0).astype(np.uint8)
        else:
            values = np.append(np.rint(255 * self.probabilities[:, label]), 0).astype(np.uint8)
        return values[self.stand_ins()][self._owners]
