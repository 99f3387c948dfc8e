"""Images whose nuclei are outlined, as the outline network learns from them."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from skimage.measure import regionprops

from ...analyses.detection.job import Detection
from ...analyses.scope import make_scope
from ..datasets import LabelledImage

#: Weaker candidates than the detector would report are wanted too, as examples of mistakes.
_LOWEST_CANDIDATE = 0.15
#: Where touching nuclei share a label, one that fills less of its hull is taken for a clump.
_LEAST_SOLIDITY = 0.9


class OutlinedImage(NamedTuple):
    mpp: float
    rgb: NDArray[np.uint8]
    white: tuple[float, float, float]
    #: One number for each nucleus, and 0 elsewhere.
    labels: NDArray[np.uint16]
    #: The (N, 2) centroid of each nucleus, and the radius of a circle of its area, in pixels.
    centres: NDArray[np.float64]
    radii: NDArray[np.float64]
    #: For each number in ``labels``, whether its outline is that of a single nucleus.
    is_single: NDArray[np.bool_]
    #: The (M, 2) points that the default detector finds, right or wrong.
    detected: NDArray[np.float64]


def read_labels(image: LabelledImage) -> NDArray[np.uint16]:
    """Read ``labels/<id>.png``, from beside the image's folder."""
    assert isinstance(image.picture, Path)
    with Image.open(image.picture.parent.parent / "labels" / f"{image.id}.png") as picture:
        return np.asarray(picture, np.uint16)


def load_outlined(image: LabelledImage, *, has_clumps: bool = False) -> OutlinedImage:
    """Read an image and its labels. ``has_clumps`` says that touching nuclei may share a label."""
    slide, labels = image.open(), read_labels(image)
    nuclei = regionprops(labels)  # type: ignore[no-untyped-call]
    is_single = np.zeros(int(labels.max()) + 1, bool)
    for nucleus in nuclei:
        is_single[nucleus.label] = not has_clumps or nucleus.solidity >= _LEAST_SOLIDITY
    candidates = Detection().plan(make_scope(slide)).collect(workers=1)
    return OutlinedImage(
        mpp=slide.require_mpp(),
        rgb=slide.read(0, 0, slide.width, slide.height).rgb,
        white=slide.overview.white,
        labels=labels,
        centres=np.reshape([nucleus.centroid[::-1] for nucleus in nuclei], (-1, 2)),
        radii=np.sqrt(np.array([nucleus.area for nucleus in nuclei]) / np.pi),
        is_single=is_single,
        detected=candidates.select(_LOWEST_CANDIDATE).xy,
    )
