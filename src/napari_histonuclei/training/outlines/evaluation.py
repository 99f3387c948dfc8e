"""Score an outline model on labelled images, by the same path that measures slides."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...analyses.measurement.measurer import Measurer
from ...core.nuclei import Nuclei
from ...core.rays import OUTLINE, fill_outlines, outline_vertices
from ...models.outlines.outliner import Outliner
from ...models.registry import DEFAULT_DETECTOR, load_detector
from ...stains.vectors import H_AND_E
from ..datasets import LabelledImage
from ..detection.evaluation import predict
from .examples import read_labels
from .metrics import OutlineScore, score_labels


def detected_points(images: Sequence[LabelledImage]) -> list[NDArray[np.float64]]:
    """Find each image's nuclei with the default detector."""
    detector = load_detector(DEFAULT_DETECTOR)
    found = [one.candidates for one in predict(detector, images, workers=1)]
    return [one.xy[one.score >= detector.card.threshold] for one in found]


def score_outlines(
    outliner: Outliner, image: LabelledImage, xy: NDArray[np.float64]
) -> OutlineScore:
    """Outline (N, 2) points of an image, and compare them with its labels. Areas are in µm²."""
    measurer = Measurer(image.open(), stains=H_AND_E, model=outliner)
    points, true = Nuclei.at(xy), read_labels(image)
    rays = measurer.measure(points, points)[OUTLINE]
    height, width = true.shape
    runs = fill_outlines(*outline_vertices(xy, rays, measurer.mpp), (0, 0, width, height))
    found = np.zeros(true.shape, np.int32)
    found.put(runs.pixels(), np.repeat(runs.owners + 1, runs.lengths))
    return score_labels(found, true, measurer.mpp)


def outline_figures(scores: Sequence[OutlineScore]) -> dict[str, float]:
    """Average panoptic quality over images, and pool the areas of their matches."""
    found, true = np.vstack([score.areas for score in scores]).T
    return {
        "panoptic quality": float(np.mean([score.panoptic_quality for score in scores])),
        "detection": float(np.mean([score.detection for score in scores])),
        "overlap": float(np.mean([score.overlap for score in scores])),
        "correlation of areas": float(np.corrcoef(found, true)[0, 1]),
        "bias of areas": float(found.sum() / true.sum() - 1),
    }
