"""A support vector machine on histograms, one class against the rest."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray

from ..model_file import Weights
from .method import Arrays

_PENALTY = 3.0


def _distances(a: NDArray[np.float32], b: NDArray[np.float32], power: int) -> NDArray[np.float32]:
    return torch.cdist(torch.tensor(a), torch.tensor(b), power).numpy()


def _kernel(
    kernel_name: str, a: NDArray[np.float32], b: NDArray[np.float32], gamma: float
) -> NDArray[np.float32]:
    if kernel_name == "rbf":
        return np.exp(-gamma * _distances(a, b, 2) ** 2)
    # The intersection of histograms that each sum to 1.
    return np.asarray(1 - _distances(a, b, 1) / 2, np.float32)


def fit_svm(
    histograms: NDArray[np.float32],
    labels: NDArray[np.int64],
    sample_weights: NDArray[np.float64],
    classes: int,
    kernel_name: str,
) -> Arrays:
    from sklearn.svm import SVC

    gamma = 1 / max(float(histograms.var(axis=0).sum()), 1e-9)
    kernel = _kernel(kernel_name, histograms, histograms, gamma).astype(np.float64)
    coefficients, bias = np.zeros((len(labels), classes)), np.full(classes, -3.0)
    for label in np.unique(labels):
        machine = SVC(C=_PENALTY, kernel="precomputed")
        machine.fit(kernel, labels == label, sample_weights / sample_weights.mean())
        coefficients[machine.support_, label] = machine.dual_coef_[0]
        bias[label] = machine.intercept_[0]
    used = coefficients.any(axis=1)
    arrays = {
        "svm.vectors": histograms[used],
        "svm.coefficients": coefficients[used],
        "svm.bias": bias,
        "svm.gamma": [gamma],
    }
    return {name: np.array(array, np.float32) for name, array in arrays.items()}


def svm_scores(
    weights: Weights, histograms: NDArray[np.float32], kernel_name: str
) -> NDArray[np.float32]:
    kernel = _kernel(
        kernel_name, histograms, weights["svm.vectors"], float(weights["svm.gamma"][0])
    )
    return kernel @ weights["svm.coefficients"] + weights["svm.bias"]
