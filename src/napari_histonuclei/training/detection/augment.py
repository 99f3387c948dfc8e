"""Random crops that look as if another lab had stained and scanned them."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

#: Rows of optical density: hematoxylin, eosin, and what is left.
_STAINS = np.array([[0.65, 0.70, 0.29], [0.16, 0.92, 0.36], [-0.05, -0.36, 0.93]])
_UNMIX = np.linalg.inv(_STAINS)
_DAB = np.array([0.27, 0.57, 0.78], np.float32)

# At full strength: the largest natural logarithms of the zoom, and of the stretch along one axis.
_ZOOM = 0.25
_STRETCH = 0.08

_BLURRED_SHARE = 0.2
_BLUR_SIGMAS = (0.4, 1.2)
_SHARPENED_SHARE = 0.3
_SHARPENING = (0.2, 1.2)
_COMPRESSED_SHARE = 0.15
_JPEG_QUALITIES = (35, 90)

# At full strength: standard deviations, of the logarithm for amounts and gamma.
_SHARED_AMOUNT_SD = 0.22
_OWN_AMOUNT_SD = (0.18, 0.3, 0.3)
_HUE_SD = 0.07
_GAMMA_SD = 0.12
_WHITE_SD = 0.02
#: The optical density that gamma leaves unchanged.
_MID_DENSITY = 0.4
_IMMUNOSTAINED_SHARE = 0.05
_EOSIN_IN_IMMUNOSTAIN = 0.3


def random_view(
    rng: np.random.Generator, centre: NDArray[np.float64], size: int, strength: float
) -> NDArray[np.float64]:
    """Draw a (2, 3) map from an image to a turned, mirrored and rescaled crop around ``centre``."""
    # Quarter turns keep image edges upright, as the edges of real images are.
    angle = rng.integers(4) * np.pi / 2 if rng.random() < 0.5 else rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    log_zoom = rng.uniform(-_ZOOM, _ZOOM) + rng.uniform(-_STRETCH, _STRETCH, 2)
    mirror = [rng.choice([-1, 1]), 1]
    linear = turn * np.exp(strength * log_zoom) * mirror
    return np.column_stack([linear, (size - 1) / 2 - linear @ centre])


def vary_optics(rng: np.random.Generator, rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Defocus or sharpen, and sometimes compress."""
    out: cv2.typing.MatLike = rgb
    choice = rng.random()
    if choice < _BLURRED_SHARE:
        out = cv2.GaussianBlur(out, (0, 0), rng.uniform(*_BLUR_SIGMAS))
    elif choice < _BLURRED_SHARE + _SHARPENED_SHARE:
        amount = rng.uniform(*_SHARPENING)
        out = cv2.addWeighted(out, 1 + amount, cv2.GaussianBlur(out, (5, 5), 1), -amount, 0)
    if rng.random() < _COMPRESSED_SHARE:
        quality = int(rng.integers(*_JPEG_QUALITIES))
        _, encoded = cv2.imencode(".jpg", out, [cv2.IMWRITE_JPEG_QUALITY, quality])
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)
    return np.asarray(out, np.uint8)


def vary_stains(
    rng: np.random.Generator, density: NDArray[np.float32], strength: float
) -> NDArray[np.float32]:
    """Change the hue and amount of each stain in (H, W, 3) optical density."""
    log_amounts = rng.normal(0, _SHARED_AMOUNT_SD) + rng.normal(0, _OWN_AMOUNT_SD)
    hues = _STAINS + strength * rng.normal(0, _HUE_SD, (3, 3))
    stains = hues * np.exp(strength * log_amounts)[:, None]
    if rng.random() < _IMMUNOSTAINED_SHARE * strength:
        # An immunostain: little eosin, and brown in place of blue over part of the crop.
        stains[1] *= _EOSIN_IN_IMMUNOSTAIN
        blotches = cv2.resize(rng.normal(0, 2, (5, 5)).astype(np.float32), density.shape[1::-1])
        hematoxylin = np.maximum(density @ _UNMIX[:, 0].astype(np.float32), 0)
        turned_brown = np.clip(blotches, 0, 1) * hematoxylin
        browning = turned_brown[..., None] * (_DAB * rng.uniform(1, 2) - stains[0])
    else:
        browning = 0
    restained = cv2.transform(density, _UNMIX.dot(stains).T) + browning

    gamma = np.exp(strength * rng.normal(0, _GAMMA_SD))
    relative = np.maximum(restained, 0, dtype=np.float32) / _MID_DENSITY
    white_error = strength * rng.normal(0, _WHITE_SD)
    out = _MID_DENSITY * cv2.pow(relative, gamma) + white_error
    return np.asarray(np.maximum(out, 0), np.float32)
