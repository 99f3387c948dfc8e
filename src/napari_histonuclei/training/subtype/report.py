"""How well a subtype model did, with intervals from resampling the patients."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...core.atomic import atomic_path
from ...models.card import Accuracy
from ...models.subtype.calibration import MIN_PRECISION, UNDETERMINED
from ..class_metrics import (
    baseline_figures,
    class_figures,
    confusion_matrix,
    describe_classes,
    overall_figures,
    per_class,
)
from .calibrate import resample_patients
from .confusion_plot import plot_confusion
from .outcomes import TAIL, Outcome

_RESAMPLES = 400
_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "weighted_f": "weighted F",
    "sensitivity": "mean sensitivity",
    "specificity": "mean specificity",
    "patient_rate": "patient-level rate",
}
#: The figures that go on a card, each with the name of its baseline.
_BASELINES = {
    "accuracy": "majority_baseline",
    "balanced_accuracy": "balanced_baseline",
    "patient_rate": "patient_baseline",
}


class Level:
    """Figures for the classes, or for the groups, with the likeliest one taken as the answer."""

    def __init__(
        self, names: Sequence[str], patients: NDArray[Any], true: NDArray[Any], called: NDArray[Any]
    ) -> None:
        self.names = list(names)
        self.confusion = confusion_matrix(true, called, len(names))
        self.classes = per_class(self.confusion, names)
        self._true, self._called = true, called
        self._patients = np.unique(patients, return_inverse=True)[1]
        self._patient_rates = self._rates_by_patient(true == called)

        patient_count = len(self._patient_rates)
        self.figures = self._measure(np.ones(patient_count, np.int64))
        constant_rates = [self._rates_by_patient(true == one).mean() for one in np.unique(true)]
        self.baselines = baseline_figures(self.confusion)
        self.baselines["patient_baseline"] = float(max(constant_rates))
        resampled = [self._measure(one) for one in resample_patients(patient_count, _RESAMPLES)]
        self.intervals = {
            name: np.quantile([one[name] for one in resampled], [TAIL, 1 - TAIL]).tolist()
            for name in self.figures
        }

    def _rates_by_patient(self, right: NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.bincount(self._patients, right) / np.bincount(self._patients)

    def _measure(self, patient_counts: NDArray[np.int64]) -> dict[str, float]:
        """Compute the figures, with each patient counted so many times."""
        image_counts = patient_counts[self._patients]
        confusion = confusion_matrix(self._true, self._called, len(self.names), image_counts)
        figures = overall_figures(confusion)
        return figures | {
            "sensitivity": figures["balanced_accuracy"],
            "specificity": float(np.nanmean(class_figures(confusion)["specificity"])),
            "patient_rate": float(np.average(self._patient_rates, weights=patient_counts)),
        }

    def as_dict(self) -> dict[str, Any]:
        details = {"classes": self.classes, "confusion": self.confusion.tolist()}
        return {**self.figures, **self.baselines, "intervals": self.intervals, **details}

    def describe(self) -> list[str]:
        lines = []
        for name, value in self.figures.items():
            low, high = self.intervals[name]
            line = f"{_TITLES[name]} {value:.1%} ({low:.1%} to {high:.1%})"
            if name in _BASELINES:
                line += f"; baseline {self.baselines[_BASELINES[name]]:.1%}"
            lines.append(line)
        return [f"  {line}" for line in (*lines, *describe_classes(self.classes))]

    def for_card(self, method: str) -> Accuracy:
        figures = {_TITLES[name]: self.figures[name] for name in _BASELINES}
        return Accuracy(
            method=f"{method}, taking the likeliest of {len(self.names)} classes",
            figures=figures | _spaced(self.baselines),
        )


def _spaced(figures: dict[str, Any]) -> dict[str, float]:
    return {name.replace("_", " "): value for name, value in figures.items() if value is not None}


@dataclass(frozen=True)
class Report:
    outcomes: Sequence[Outcome]
    classes: tuple[str, ...]
    groups: tuple[str, ...]
    #: How the images were kept from the model that scored them.
    method: str

    def _column(self, field: str) -> NDArray[Any]:
        return np.array([getattr(outcome, field) for outcome in self.outcomes])

    def _true_names(self) -> list[NDArray[np.str_]]:
        """Each image's true class, and then its true group if there are groups."""
        true = self._column("true")
        return [np.array(names)[true] for names in (self.classes, self.groups) if names]

    @cached_property
    def fine(self) -> Level:
        return Level(self.classes, *map(self._column, ("patient", "true", "likeliest")))

    @cached_property
    def coarse(self) -> Level | None:
        if not self.groups:
            return None
        names = list(dict.fromkeys(self.groups))
        true = np.array([names.index(group) for group in self.groups])[self._column("true")]
        return Level(names, self._column("patient"), true, self._column("likeliest_group"))

    @property
    def levels(self) -> list[Level]:
        return [self.coarse, self.fine] if self.coarse else [self.fine]

    @cached_property
    def calls(self) -> dict[str, float | None]:
        """The shares of images that got a class, a group or neither, and how many of those
        answers were right. The baseline gives the answered images their commonest name."""
        said, truths = self._column("prediction"), self._true_names()
        right = np.any([said == true for true in truths], axis=0)
        named, answered = np.isin(said, self.classes), said != UNDETERMINED
        accuracy = baseline = None
        if answered.any():
            accuracy = float(right[answered].mean())
            counts = np.unique(truths[-1][answered], return_counts=True)[1]
            baseline = float(counts.max() / counts.sum())
        return {
            "withheld": float(1 - answered.mean()),
            "accuracy_of_rest": accuracy,
            "baseline_of_rest": baseline,
            "class_named": float(named.mean()),
            "accuracy_of_named": float(right[named].mean()) if named.any() else None,
        }

    def unreliable(self) -> dict[str, float]:
        """Find the names that were too often given wrongly, with how often they were right."""
        said = self._column("prediction")
        rates: dict[str, float] = {}
        for names, true in zip((self.classes, self.groups), self._true_names(), strict=False):
            rates |= {n: float(np.mean(true[said == n] == n)) for n in names if n in said}
        return {name: rate for name, rate in rates.items() if rate < MIN_PRECISION}

    def as_dict(self) -> dict[str, Any]:
        coarse = {"coarse": self.coarse.as_dict()} if self.coarse else {}
        about = {"method": self.method, "images": len(self.outcomes)}
        return about | self.fine.as_dict() | coarse | self.calls

    def answers(self) -> Accuracy:
        return Accuracy(method="Its answers on those images", figures=_spaced(self.calls))

    def describe(self) -> str:
        lines = [
            f"{self.method}, with 95% intervals.",
            "A baseline is the score for always choosing the commonest class.",
        ]
        for level in self.levels:
            lines += [f"Likeliest of {len(level.names)} classes:", *level.describe()]
        return "\n".join([*lines, self.answers().describe()])

    def plot(self) -> Image.Image:
        return plot_confusion(self.fine.confusion, self.classes)

    def save(self, picture: Path, figures: Path, notes: Sequence[str]) -> None:
        with atomic_path(picture) as scratch:
            self.plot().save(scratch, "PNG")
        with atomic_path(figures) as scratch:
            scratch.write_text(json.dumps({**self.as_dict(), "notes": notes}, indent=1))
