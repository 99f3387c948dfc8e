"""Drop the candidates that are specks of carbon or black ink.

The heat-map network takes any small dark thing for a nucleus. The outline network can tell them
apart, but is too slow to ask about every candidate, so it sees only those beside a grey pixel.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...models.detection.detector import Candidates, Detector
from ...models.kinds import Task
from ...models.registry import load_model
from ...stains.density import optical_density

#: The pixels this near to a candidate are searched for grey.
_RADIUS = 2
_AROUND = np.argwhere(np.ones((2 * _RADIUS + 1,) * 2)) - _RADIUS
#: Grey is at least this dense in each channel, and in each at least this share of the densest.
_LEAST_DENSITY, _LEAST_EVENNESS = 0.5, 0.85
#: A grey candidate is dropped if the outline network's score is lower. Any higher, and nuclei that
#: are black with DAB start to go too.
_LEAST_NUCLEUS_SCORE = 0.1


def takes_second_look(detector: Detector) -> bool:
    """Only bundled detectors do. A user's finds just what it was taught, in every version."""
    card = detector.card
    if not (card.capabilities.second_look and card.name in card.capabilities.bundled):
        return False
    return bool(load_model(card.name).fingerprint == detector.fingerprint)


def without_specks(found: Candidates, rgb: NDArray[np.uint8], white: Sequence[float]) -> Candidates:
    """Judge each candidate of an image by its own surroundings, whatever else was found."""
    grey = np.flatnonzero(_is_beside_grey(found.xy, rgb, white))
    if not len(grey):
        return found
    scores = load_model("outlines", Task.MEASURE).nucleus_scores(rgb, white, found.xy[grey])
    kept = np.ones(len(found.xy), bool)
    kept[grey] = scores >= _LEAST_NUCLEUS_SCORE
    return found.select(kept)


def _is_beside_grey(
    xy: NDArray[np.float64], rgb: NDArray[np.uint8], white: Sequence[float]
) -> NDArray[np.bool_]:
    if not len(xy):
        return np.zeros(0, bool)
    steps = [1, rgb.shape[1]]
    pixels = (np.floor(xy + 0.5).astype(np.intp) @ steps)[:, None] + _AROUND @ steps
    colours = rgb.reshape(-1, 3).take(pixels, axis=0, mode="clip")
    red, green, blue = np.moveaxis(optical_density(colours, white), -1, 0)
    least, most = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    return np.asarray(((least > _LEAST_DENSITY) & (least > _LEAST_EVENNESS * most)).any(axis=1))
