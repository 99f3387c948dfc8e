"""Find what a detector gets wrong, so that it is sampled more (Khoshdeli et al.)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.classes import NO_CLASS
from ...models.detection.architecture import GRID
from ...models.detection.detector import Detector
from ...stains.vectors import H_AND_E
from .crops import Example
from .metrics import MATCH_RADIUS_UM, match_points


def find_mistakes(
    detector: Detector, examples: Sequence[Example], rng: np.random.Generator, pixels: int
) -> NDArray[np.float64]:
    """Rows of example, x and y for missed nuclei, false detections and wrong classes.

    The search goes through the examples at random, and stops after about ``pixels``.
    """
    rows, searched = [np.empty((0, 3))], 0
    window = min(detector.largest_tile, math.isqrt(pixels))
    for index in rng.permutation(len(examples)):
        example = examples[index]
        top, left = (int(rng.integers(max(1, side - window + 1))) for side in example.rgb.shape[:2])
        part = example.rgb[top : top + window, left : left + window]
        height, width = part.shape[:2]
        rim = detector.halo
        padded = cv2.copyMakeBorder(
            part,
            rim,
            rim + -height % GRID,
            rim,
            rim + -width % GRID,
            cv2.BORDER_CONSTANT,
            value=example.white,
        )
        stains = (
            example.stains if detector.uses_stain_vectors else H_AND_E.replace(white=example.white)
        )
        found = detector.detect(np.asarray(padded, np.uint8), stains)
        xy, _, label = found.select(found.score >= detector.card.threshold)
        corner = np.array([left, top])
        xy = xy - rim + corner
        partner = match_points(xy, example.xy, MATCH_RADIUS_UM / detector.card.mpp)
        paired = partner >= 0
        truth = example.label[partner[paired]]
        right = partner[paired][(truth == NO_CLASS) | (truth == label[paired])]
        wrong = np.concatenate([xy[~paired], np.delete(example.xy, right, axis=0)])
        inside = ((wrong > corner - 1) & (wrong < corner + np.array([width, height]))).all(axis=1)
        wrong = wrong[inside & example.is_known(wrong)]
        rows.append(np.column_stack([np.full(len(wrong), index), wrong]))
        searched += height * width
        if searched > pixels:
            break
    return np.concatenate(rows)
