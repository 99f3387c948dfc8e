"""Measure a detector on labelled images, by the same path that analyses slides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ..inference.detection import DetectionJob
from ..models.detector import LOWEST_SCORE, Candidates, Detector
from .datasets import LabelledImage
from .metrics import DetectionScore, score_points

#: F1 that may be given up for a lower threshold, because peaks are weaker on unfamiliar tissue.
_THRESHOLD_TOLERANCE = 0.005


class Prediction(NamedTuple):
    image: LabelledImage
    mpp: float
    candidates: Candidates


def predict(
    detector: Detector,
    images: Sequence[LabelledImage],
    *,
    workers: int = 2,
    progress: Callable[[int, int], None] | None = None,
) -> list[Prediction]:
    def one(image: LabelledImage) -> Prediction:
        job = DetectionJob(image.open(), detector)
        return Prediction(image, job.mpp, job.run(workers=1).select(LOWEST_SCORE))

    predictions = []
    with ThreadPoolExecutor(workers) as pool:
        for prediction in pool.map(one, images):
            predictions.append(prediction)
            if progress:
                progress(len(predictions), len(images))
    return predictions


def score(predictions: Sequence[Prediction], threshold: float) -> DetectionScore:
    return sum(
        (
            score_points(found.xy[found.score >= threshold], image.xy, mpp=mpp)
            for image, mpp, found in predictions
        ),
        DetectionScore(),
    )


def choose_threshold(predictions: Sequence[Prediction]) -> float:
    """The lowest threshold whose F1 is close to the best."""
    thresholds = np.arange(0.14, 0.6, 0.01).round(2)
    f1 = np.array([score(predictions, threshold).f1 for threshold in thresholds])
    return float(thresholds[np.argmax(f1 >= f1.max() - _THRESHOLD_TOLERANCE)])
