"""Random crops that look as if another lab had stained and scanned them."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

_STAINS = np.array([[0.65, 0.70, 0.29], [0.16, 0.92, 0.36], [-0.05, -0.36, 0.93]])
_UNMIX = np.linalg.inv(_STAINS)
_DAB = np.array([0.27, 0.57, 0.78], np.float32)


def random_view(
    rng: np.random.Generator, centre: NDArray[np.float64], size: int, strength: float
) -> NDArray[np.float64]:
    """A (2, 3) map from an image to a turned, mirrored and rescaled crop around ``centre``."""
    # Quarter turns keep image edges upright, as the edges of real images are.
    angle = rng.integers(4) * np.pi / 2 if rng.random() < 0.5 else rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    zoom = np.exp(strength * (rng.uniform(-0.25, 0.25) + rng.uniform(-0.08, 0.08, 2)))
    linear = turn * zoom * [rng.choice([-1, 1]), 1]
    return np.column_stack([linear, (size - 1) / 2 - linear @ centre])


def vary_optics(rng: np.random.Generator, rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Defocus or sharpen, and sometimes compress."""
    out: cv2.typing.MatLike = rgb
    choice = rng.random()
    if choice < 0.2:
        out = cv2.GaussianBlur(out, (0, 0), rng.uniform(0.4, 1.2))
    elif choice < 0.5:
        amount = rng.uniform(0.2, 1.2)
        out = cv2.addWeighted(out, 1 + amount, cv2.GaussianBlur(out, (5, 5), 1), -amount, 0)
    if rng.random() < 0.15:
        encoded = cv2.imencode(".jpg", out, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])
        return np.asarray(cv2.imdecode(encoded[1], cv2.IMREAD_COLOR), np.uint8)
    return np.asarray(out, np.uint8)


def vary_stains(
    rng: np.random.Generator, density: NDArray[np.float32], strength: float
) -> NDArray[np.float32]:
    """Change the hue and amount of each stain in (H, W, 3) optical density."""
    amounts = np.exp(strength * (rng.normal(0, 0.22) + rng.normal(0, [0.18, 0.3, 0.3])))
    stains = (_STAINS + strength * rng.normal(0, 0.07, (3, 3))) * amounts[:, None]
    if rng.random() < 0.05 * strength:
        # An immunostain: little eosin, and brown in place of blue over part of the crop.
        stains[1] *= 0.3
        patches = cv2.resize(rng.normal(0, 2, (5, 5)).astype(np.float32), density.shape[1::-1])
        brown = np.clip(patches, 0, 1) * np.maximum(density @ _UNMIX[:, 0].astype(np.float32), 0)
        shift = brown[..., None] * (_DAB * rng.uniform(1, 2) - stains[0])
    else:
        shift = 0
    out = cv2.transform(density, _UNMIX.dot(stains).T) + shift
    # Gamma and an error in the white point.
    out = cv2.pow(
        np.maximum(out, 0, dtype=np.float32) / 0.4, np.exp(strength * rng.normal(0, 0.12))
    )
    return np.asarray(np.maximum(0.4 * out + strength * rng.normal(0, 0.02), 0), np.float32)
