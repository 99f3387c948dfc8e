"""Every method on both sets: python benchmarks/subtype.py SUBTYPE_FOLDER [METHOD...]

It prints the rows of a Markdown table.
"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from napari_histonuclei.models.subtype.cdbn import Cdbn
from napari_histonuclei.models.subtype.method import MethodOptions, Scored
from napari_histonuclei.models.subtype.svm import fit_svm, svm_scores
from napari_histonuclei.training.subtype import train
from napari_histonuclei.training.subtype.cases import read_cases

BASELINE = "colour histogram"
SEEDS = 5


class ColourHistogram(Cdbn):
    """cdbn's SVM and vote, on 6 × 6 × 6 bins of colour."""

    def prepare(self, tiles):
        bins = (tiles // 43).reshape(len(tiles), -1, 3) @ [36, 6, 1]
        return np.float32([np.bincount(own, minlength=216) / len(own) for own in bins])

    def fit(self, training):
        taught = (training.prepared, training.labels, training.sample_weights, training.classes)
        return fit_svm(*taught, "intersection"), training.prepared

    def score(self, weights, prepared):
        return Scored(svm_scores(weights, prepared, "intersection"), prepared)


def measure(cases, method, **options):
    if method != BASELINE:
        return train.train_subtype(cases, name="", method=method, **options).report
    with patch.object(train, "new_method", lambda *_: ColourHistogram(MethodOptions(), "cpu")):
        return measure(cases, "cdbn", **options)


def cell(value, baseline=None):
    if value is None:
        return ""
    return f"{value:.1%}" if baseline is None else f"{value:.1%} ({baseline:.1%})"


def show(labels, reports):
    """Print a row. Over several reports, figures are means and the calls are pooled."""
    first = reports[0]
    accuracy = np.mean([report.fine.figures["accuracy"] for report in reports])
    rates = [report.coarse.figures["patient_rate"] for report in reports if report.coarse]
    calls = replace(first, outcomes=[one for report in reports for one in report.outcomes]).calls
    cells = [
        cell(accuracy, first.fine.baselines["majority_baseline"]),
        cell(np.mean(rates), first.coarse.baselines["patient_baseline"]) if rates else "",
        cell(calls["withheld"]),
        cell(calls["accuracy_of_rest"], calls["baseline_of_rest"]),
    ]
    each = map(cell, rates) if len(reports) > 1 else []
    print("|", " | ".join([*labels, *cells]), "|", *each, flush=True)


def main(folder, *methods):
    for method in methods or ("transfer", "cdbn", "manifold-hash", BASELINE):
        for name in ("colorectal", "breakhis"):
            cases = read_cases(Path(folder, name))
            folds = 10 if (method, name) == ("transfer", "colorectal") else 5
            seeds = range(SEEDS if (method, name) == ("transfer", "breakhis") else 1)
            reports = [measure(cases, method, folds=folds, seed=seed) for seed in seeds]
            show([name, method, "patient"], reports)
            anonymous = [replace(case, patient="") for case in cases]
            show([name, method, "image"], [measure(anonymous, method, folds=3)])


if __name__ == "__main__":
    main(*sys.argv[1:])
