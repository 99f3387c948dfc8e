"""Bring what a model file of version 1 holds up to date, as it is read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .card import Accuracy, ModelCard
from .kinds import Task
from .subtype.reassuring import reassuring_names

_REWORDINGS = {
    "; likeliest": ", taking the likeliest",
    ": patients were not given, so new patients may fare much worse": (
        " (patients were not given, so it may be right far less often for new patients)"
    ),
}


def untranspose(weights: Mapping[str, NDArray[np.float32]]) -> dict[str, NDArray[np.float32]]:
    """Undo the one fault of version 1's writer, which the checksum can then confirm.

    manifold-hash's geodesic distances lay in Fortran order, and were written as they lay.
    """
    return {
        name: array.reshape(array.shape[::-1]).T if name.endswith(".geodesic") else array
        for name, array in weights.items()
    }


def upgrade_card(card: ModelCard) -> ModelCard:
    """Rename a card's keys, and add the baselines that follow from what it holds."""
    upgrade = {Task.SUBTYPE: _subtype_changes, Task.PATCHES: _patch_changes}.get(card.task)
    return card.model_copy(update=upgrade(card)) if upgrade else card


def _patch_changes(card: ModelCard) -> dict[str, Any]:
    def upgraded(entry: Accuracy) -> Accuracy:
        figures = dict(entry.figures)
        if "balanced" in figures:
            figures["balanced accuracy"] = figures.pop("balanced")
            figures["balanced baseline"] = 1 / len(card.classes)
        return Accuracy(method=entry.method, figures=figures)

    return {"accuracy": tuple(map(upgraded, card.accuracy))}


def _subtype_changes(card: ModelCard) -> dict[str, Any]:
    settings: dict[str, Any] = dict(card.settings)
    counts = settings["class_counts"] = settings.pop("commonness")
    old = settings["calibration"]
    settings["calibration"] = {
        "groups": old["groups"],
        "class_temperature": 1 / old["sharpness"][0],
        "group_temperature": 1 / old["sharpness"][1],
        "class_thresholds": old["class_floors"],
        "group_thresholds": old["group_floors"],
        "distance_limits": old["limits"],
    }
    group_counts: Counter[str] = Counter()
    for group, count in zip(old["groups"], counts, strict=False):
        group_counts[group] += count
    levels = [list(group_counts.values()), counts] if group_counts else [counts]
    accuracy = [
        _with_baselines(entry, level) for entry, level in zip(card.accuracy, levels, strict=False)
    ]

    description = card.description
    named = {*old["class_floors"], *old["group_floors"]}
    if unproven := sorted(named & reassuring_names(card.classes, old["groups"])):
        description += (
            f" It no longer answers {' or '.join(unproven)}, since its file does not show that "
            "such answers are safe. Train it again to find out."
        )
    else:  # the figures for its answers still hold
        accuracy += card.accuracy[len(levels) :]
    return {"settings": settings, "accuracy": tuple(accuracy), "description": description}


def _with_baselines(entry: Accuracy, counts: list[int]) -> Accuracy:
    """Cross-validation tested each training image once, so their counts give the baseline."""
    baselines = {
        "majority baseline": max(counts) / sum(counts),
        "balanced baseline": 1 / len(counts),
    }
    method = entry.method
    for old, new in _REWORDINGS.items():
        method = method.replace(old, new)
    return Accuracy(method=method, figures=entry.figures | baselines)
