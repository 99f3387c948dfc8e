"""Scores for predicted classes against true ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def confusion_matrix(
    true: NDArray[np.integer],
    predicted: NDArray[np.integer],
    classes: int,
    sample_weights: NDArray[np.int64] | None = None,
) -> NDArray[np.int64]:
    """Count examples, with a row for each true class and a column for each predicted one."""
    from sklearn import metrics  # slow to import

    labels = np.arange(classes)
    return metrics.confusion_matrix(true, predicted, labels=labels, sample_weight=sample_weights)


def class_figures(confusion: NDArray[np.int64]) -> dict[str, NDArray[np.float64]]:
    """Score each class against the rest; NaN where there is nothing to count.

    scikit-learn's scores need every example, and patches are added up a matrix at a time.
    """
    right, true, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    others = confusion.sum() - true
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "sensitivity": right / true,
            "specificity": (others - called + right) / others,
            "precision": right / called,
            "f1": 2 * right / (true + called),
        }


PerClass = dict[str, dict[str, float | None]]


def per_class(confusion: NDArray[np.int64], names: Sequence[str]) -> PerClass:
    each = class_figures(confusion)
    return {
        name: {k: None if np.isnan(v[label]) else float(v[label]) for k, v in each.items()}
        for label, name in enumerate(names)
    }


def describe_classes(classes: PerClass) -> list[str]:
    wanted = ("sensitivity", "specificity")
    return [
        f"{name}: " + ", ".join(f"{k} {own[k]:.1%}" for k in wanted if own[k] is not None)
        for name, own in classes.items()
    ]


def baseline_figures(confusion: NDArray[np.int64]) -> dict[str, float]:
    """Score always choosing the commonest class: its accuracy, and its balanced accuracy."""
    true = confusion.sum(axis=1)
    return {
        "majority_baseline": float(true.max() / true.sum()),
        "balanced_baseline": 1 / int(np.count_nonzero(true)),
    }


def overall_figures(confusion: NDArray[np.int64]) -> dict[str, float]:
    """Score all classes together. Those that never occur are left out of the means."""
    each, true = class_figures(confusion), confusion.sum(axis=1)
    return {
        "accuracy": float(confusion.trace() / true.sum()),
        "balanced_accuracy": float(each["sensitivity"][true > 0].mean()),
        "weighted_f": float(np.average(each["f1"][true > 0], weights=true[true > 0])),
    }
