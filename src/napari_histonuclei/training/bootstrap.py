"""Find what a detector gets wrong, so that it is sampled more (Khoshdeli et al.)."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ..models.architecture import GRID
from ..models.detector import NO_CLASS, Detector
from ..stains.vectors import H_AND_E
from .crops import Example
from .metrics import MATCH_RADIUS_UM, match_points

#: About half a second of work.
_PIXELS_SEARCHED = 8_000_000


def find_mistakes(
    detector: Detector, examples: Sequence[Example], rng: np.random.Generator
) -> NDArray[np.float64]:
    """Rows of example, x and y for missed nuclei, false detections and wrong classes."""
    rows, searched = [np.empty((0, 3))], 0
    for index in rng.permutation(len(examples)):
        example = examples[index]
        height, width = example.rgb.shape[:2]
        padded = cv2.copyMakeBorder(
            example.rgb,
            GRID,
            GRID + -height % GRID,
            GRID,
            GRID + -width % GRID,
            cv2.BORDER_CONSTANT,
            value=example.white,
        )
        found = detector.detect(np.asarray(padded, np.uint8), H_AND_E.replace(white=example.white))
        xy, _, label = found.select(found.score >= detector.card.threshold)
        xy = xy - GRID
        partner = match_points(xy, example.xy, MATCH_RADIUS_UM / detector.card.mpp)
        paired = partner >= 0
        truth = example.label[partner[paired]]
        right = partner[paired][(truth == NO_CLASS) | (truth == label[paired])]
        wrong = np.concatenate([xy[~paired], np.delete(example.xy, right, axis=0)])
        wrong = wrong[example.is_known(wrong)]
        rows.append(np.column_stack([np.full(len(wrong), index), wrong]))
        searched += height * width
        if searched > _PIXELS_SEARCHED:
            break
    return np.concatenate(rows)
