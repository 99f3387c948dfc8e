"""Measure a detector on labelled images, by the same path that analyses slides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ...analyses.detection.job import Detection
from ...analyses.scope import make_scope
from ...core.classes import NO_CLASS, find_class
from ...models.detection.detector import LOWEST_SCORE, Candidates, Detector
from ...slides.tissue import TissueMask
from ...stains.vectors import H_AND_E
from ..datasets import NOT_NUCLEUS, LabelledImage, class_names
from .metrics import DetectionScore, score_points

#: F1 that may be given up for a lower threshold, because peaks are weaker on unfamiliar tissue.
_THRESHOLD_TOLERANCE = 0.005
_THRESHOLDS = np.arange(0.14, 0.6, 0.01).round(2)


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
    """Find every image's candidates, down to the lowest score."""

    def one(image: LabelledImage) -> Prediction:
        slide, tissue, stains = image.open(), None, None
        if image.white and not detector.uses_stain_vectors:
            # A field cut from a slide has that slide's glass, and a person has looked at all of it.
            stains = H_AND_E.replace(white=image.white)
            tissue = TissueMask(np.ones((1, 1), bool), max(slide.width, slide.height))
        job = Detection(model=detector, stains=stains).plan(make_scope(slide, tissue=tissue))
        found = job.collect(workers=1).select(LOWEST_SCORE)
        return Prediction(image, job.mpp, Candidates(found.xy, found.score, found.label))

    predictions = []
    with ThreadPoolExecutor(workers) as pool:
        for prediction in pool.map(one, images):
            predictions.append(prediction)
            if progress:
                progress(len(predictions), len(images))
    return predictions


def score(
    predictions: Sequence[Prediction], threshold: float, only: tuple[int, str] | None = None
) -> DetectionScore:
    """Pool the checked parts of the images. ``only`` is a class: its label and its name."""
    total = DetectionScore()
    for image, mpp, found in predictions:
        detected, true = found.score >= threshold, image.status != NOT_NUCLEUS
        if only:
            detected &= found.label == only[0]
            true &= np.array(
                [name.casefold() == only[1].casefold() for name in image.classes], bool
            )
        if image.checked is None or image.checked.area:
            total += score_points(found.xy[detected], image.xy[true], mpp=mpp, within=image.checked)
    return total


def class_scores(
    predictions: Sequence[Prediction], threshold: float, classes: Sequence[str]
) -> dict[str, DetectionScore]:
    """Score each class that the images name: its detections against its nuclei."""
    named = class_names([prediction.image for prediction in predictions])
    return {
        name: score(predictions, threshold, (label, name))
        for label, name in enumerate(classes)
        if find_class(named, name) != NO_CLASS
    }


def choose_threshold(predictions: Sequence[Prediction]) -> float:
    """Find the lowest threshold whose F1 is close to the best."""
    f1 = np.array([score(predictions, threshold).f1 for threshold in _THRESHOLDS])
    return float(_THRESHOLDS[np.argmax(f1 >= f1.max() - _THRESHOLD_TOLERANCE)])
