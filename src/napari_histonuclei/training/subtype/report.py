"""How well a subtype model did, with intervals from resampling the patients."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...core.atomic import atomic_path
from ...models.card import Accuracy
from ...models.subtype.calibration import RIGHT_ENOUGH, UNDETERMINED, Calibration, answer, likeliest
from ..class_metrics import (
    class_figures,
    confusion_matrix,
    describe_classes,
    overall_figures,
    per_class,
)
from .calibrate import Scoresheet
from .confusion_plot import plot_confusion

_RESAMPLES = 400
_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "weighted_f": "weighted F",
    "sensitivity": "mean sensitivity",
    "specificity": "mean specificity",
    "patient_rate": "patient-level rate",
}


class Outcome(NamedTuple):
    """For one image."""

    patient: int
    true: int
    likeliest: int
    likeliest_group: int
    prediction: str


def judge(
    sheet: Scoresheet,
    calibration: Calibration,
    classes: Sequence[str],
    *,
    votes: bool,
    commonness: Sequence[int],
) -> list[Outcome]:
    """What a user would have been told of each image."""
    outcomes = []
    each = zip(
        sheet.by_image(calibration.probabilities(sheet.scores)),
        sheet.by_image(calibration.is_familiar(sheet.distances)),
        strict=True,
    )
    for image, (tiles, familiar) in enumerate(each):
        known = familiar.mean() > 0.5
        tiles = tiles[familiar] if known else tiles
        label, mean = likeliest(tiles, votes=votes, commonness=commonness)
        group = int((mean @ calibration.membership()).argmax()) if calibration.groups else 0
        said = answer(calibration, classes, label, mean, tiles)[0] if known else UNDETERMINED
        outcomes.append(
            Outcome(int(sheet.patients[image]), int(sheet.labels[image]), label, group, said)
        )
    return outcomes


class Level:
    """The classes, or the coarser classes, with the likeliest one taken as the answer."""

    def __init__(
        self, names: Sequence[str], patients: NDArray[Any], true: NDArray[Any], called: NDArray[Any]
    ) -> None:
        self.names = list(names)
        self.confusion = confusion_matrix(true, called, len(names))
        self.classes = per_class(self.confusion, names)
        _, person = np.unique(patients, return_inverse=True)
        images = np.bincount(person)
        rates = np.bincount(person, true == called) / images

        def figures(times: NDArray[np.int64]) -> dict[str, float]:
            cells = np.bincount(true * len(names) + called, times[person], len(names) ** 2)
            confusion = cells.astype(np.int64).reshape(len(names), -1)
            found, each = overall_figures(confusion), class_figures(confusion)
            specificity = each["specificity"][np.isfinite(each["specificity"])]
            return found | {
                "sensitivity": found["balanced_accuracy"],
                "specificity": float(specificity.mean()),
                "patient_rate": float(np.average(rates, weights=times)),
            }

        self.figures = figures(np.ones(len(images), np.int64))
        even = np.full(len(images), 1 / len(images))
        draws = np.random.default_rng(0).multinomial(len(images), even, _RESAMPLES)
        low, high = np.quantile([[*figures(t).values()] for t in draws], [0.025, 0.975], axis=0)
        self.intervals = dict(
            zip(self.figures, zip(low.tolist(), high.tolist(), strict=True), strict=True)
        )

    def as_dict(self) -> dict[str, Any]:
        details = {"classes": self.classes, "confusion": self.confusion.tolist()}
        return {**self.figures, "intervals": self.intervals, **details}

    def describe(self) -> list[str]:
        lines = [
            f"  {_TITLES[name]} {value:.1%} ({self.intervals[name][0]:.1%} to "
            f"{self.intervals[name][1]:.1%})"
            for name, value in self.figures.items()
        ]
        return lines + [f"  {one}" for one in describe_classes(self.classes)]


@dataclass(frozen=True)
class Report:
    outcomes: Sequence[Outcome]
    classes: tuple[str, ...]
    groups: tuple[str, ...]
    #: How the images were kept from the model that scored them.
    method: str

    @cached_property
    def _columns(self) -> list[NDArray[Any]]:
        return [np.array(column) for column in zip(*self.outcomes, strict=True)]

    @cached_property
    def fine(self) -> Level:
        return Level(self.classes, *self._columns[:3])

    @cached_property
    def coarse(self) -> Level | None:
        if not self.groups:
            return None
        names = list(dict.fromkeys(self.groups))
        patients, true, _, called, _ = self._columns
        return Level(names, patients, np.array([*map(names.index, self.groups)])[true], called)

    @cached_property
    def calls(self) -> dict[str, float | None]:
        """The shares of images that got a class, a coarser class or neither, and how many of
        those answers were right."""
        true, said = self._columns[1], self._columns[4]
        right = said == np.array(self.classes)[true]
        if self.groups:
            right |= said == np.array(self.groups)[true]
        named, answered = np.isin(said, self.classes), said != UNDETERMINED
        return {
            "withheld": float(1 - answered.mean()),
            "accuracy_of_rest": float(right[answered].mean()) if answered.any() else None,
            "class_named": float(named.mean()),
            "accuracy_of_named": float(right[named].mean()) if named.any() else None,
        }

    def unreliable(self) -> dict[str, float]:
        """The names that were too often given wrongly, with how often they were right."""
        true, said = self._columns[1], self._columns[4]
        rates = {
            name: float(np.mean(np.array(names)[true[said == name]] == name))
            for names in (self.classes, self.groups)
            for name in names
            if name in said
        }
        return {name: rate for name, rate in rates.items() if rate < RIGHT_ENOUGH}

    def as_dict(self) -> dict[str, Any]:
        coarse = {"coarse": self.coarse.as_dict()} if self.coarse else {}
        about = {"method": self.method, "images": len(self.outcomes)}
        return about | self.fine.as_dict() | coarse | self.calls

    def _describe_calls(self) -> str:
        withheld, rest, named, _ = self.calls.values()
        text = f"Undetermined: {withheld:.1%} of the images."
        if rest is not None:
            text += f" The other answers were {rest:.1%} right."
        return text + (f" A subtype was named for {named:.1%}." if self.groups else "")

    def describe(self) -> str:
        lines = [f"{self.method}, with 95% intervals."]
        for level in filter(None, [self.coarse, self.fine]):
            lines += [f"Likeliest of {len(level.names)} classes:", *level.describe()]
        return "\n".join([*lines, self._describe_calls()])

    def plot(self) -> Image.Image:
        return plot_confusion(self.fine.confusion, self.classes)

    def save(self, picture: Path, figures: Path, notes: Sequence[str]) -> None:
        with atomic_path(picture) as scratch:
            self.plot().save(scratch, "PNG")
        with atomic_path(figures) as scratch:
            scratch.write_text(json.dumps({**self.as_dict(), "notes": notes}, indent=1))

    def for_card(self) -> tuple[Accuracy, ...]:
        entries = [
            Accuracy(
                method=f"{self.method}; likeliest of {len(level.names)} classes",
                figures={
                    _TITLES[name]: level.figures[name]
                    for name in ("accuracy", "balanced_accuracy", "patient_rate")
                },
            )
            for level in filter(None, [self.coarse, self.fine])
        ]
        calls = {n.replace("_", " "): share for n, share in self.calls.items() if share is not None}
        return (*entries, Accuracy(method="Its answers on those images", figures=calls))
