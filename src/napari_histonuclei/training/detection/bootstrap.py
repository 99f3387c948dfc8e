"""Find what a detector gets wrong, so that it is sampled more (Khoshdeli et al.)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...core.classes import NO_CLASS
from ...models.detection.detector import Detector
from .examples import Example, detect_in
from .metrics import MATCH_RADIUS_UM, match_points


def find_mistakes(
    detector: Detector, examples: Sequence[Example], rng: np.random.Generator, pixels: int
) -> NDArray[np.float64]:
    """List missed nuclei, false detections and wrong classes, as rows of example, x and y.

    The search goes through the examples at random, and stops after about ``pixels``.
    """
    rows, searched = [np.empty((0, 3))], 0
    window = min(detector.largest_tile, math.isqrt(pixels))
    for index in rng.permutation(len(examples)):
        example = examples[index]
        top, left = (int(rng.integers(max(1, side - window + 1))) for side in example.rgb.shape[:2])
        part = example.rgb[top : top + window, left : left + window]
        height, width = part.shape[:2]
        corner = np.array([left, top])
        found = detect_in(detector, example, part)
        xy = found.xy + corner

        partner = match_points(xy, example.xy, MATCH_RADIUS_UM / detector.card.mpp)
        paired = partner >= 0
        true_label = example.label[partner[paired]]
        right = partner[paired][(true_label == NO_CLASS) | (true_label == found.label[paired])]
        wrong = np.concatenate([xy[~paired], np.delete(example.xy, right, axis=0)])
        in_part = ((wrong > corner - 1) & (wrong < corner + np.array([width, height]))).all(axis=1)
        wrong = wrong[in_part & example.is_known(wrong)]
        rows.append(np.column_stack([np.full(len(wrong), index), wrong]))

        searched += height * width
        if searched > pixels:
            break
    return np.concatenate(rows)
