"""Perceptual hashes of an image: from its wavelets, its singular values and its feature points.

They stay real numbers, since rounding them to bits would only lose what the classifier needs.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

#: Images are hashed at this side.
HASH_SIDE = 128
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_BLOCK = 32


def wavelet_hash(plane: NDArray[np.float32]) -> NDArray[np.float32]:
    """Four levels of Haar's transform: the energy of each band, and the levels of what is left."""
    parts = []
    for level in range(4):
        a, b, c, d = plane[::2, ::2], plane[::2, 1::2], plane[1::2, ::2], plane[1::2, 1::2]
        plane = np.asarray((a + b + c + d) / 4, np.float32)
        bands = np.abs([a - b + c - d, a + b - c - d, a - b - c + d]).reshape(3, -1) / 4
        for energy in (bands.mean(axis=1), bands.std(axis=1)):
            # A section has no up or down, so the two directions are sorted.
            parts.append(np.log(np.append(np.sort(energy[:2]), energy[2]) + 1e-3))
        if level % 2 == 0:
            parts.append(np.quantile(plane, _QUANTILES))
    return np.concatenate(parts)


def svd_hash(plane: NDArray[np.float32]) -> NDArray[np.float32]:
    """The singular values of the image's blocks: their mean and their spread."""
    across = HASH_SIDE // _BLOCK
    blocks = (
        plane.reshape(across, _BLOCK, across, _BLOCK).swapaxes(1, 2).reshape(-1, _BLOCK, _BLOCK)
    )
    values = np.log(np.linalg.svd(blocks, compute_uv=False)[:, [0, 1, 2, 4, 8, 16]] + 0.01)
    return np.concatenate([values.mean(axis=0), values.std(axis=0)])


def point_hash(plane: NDArray[np.float32]) -> NDArray[np.float32]:
    """How many Harris corners and Hessian blobs there are, by scale and by strength."""
    parts = []
    for sigma in (1.0, 2.0, 4.0):
        smooth = cv2.GaussianBlur(plane, (0, 0), sigma)
        xx, yy, xy = (cv2.Sobel(smooth, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
        blobs = np.sqrt(np.maximum(xx * yy - xy**2, 0)) * sigma**2
        corners = np.maximum(cv2.cornerHarris(smooth, int(2 * sigma + 1), 3, 0.04), 0) ** 0.25
        for response in (blobs * (xx < 0), blobs * (xx > 0), 8 * sigma * corners):
            peaks = response[response >= cv2.dilate(response, np.ones((5, 5), np.uint8))]
            parts.append(np.log1p((peaks[:, None] > [0.03, 0.1, 0.2, 0.4]).sum(axis=0)))
    return np.concatenate(parts)


def image_hashes(rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
    """All three, of (128, 128, 3) normalised RGB. Red shows hematoxylin, and green adds eosin."""
    red, green, _ = cv2.split(1 - rgb.astype(np.float32) / 255)
    planes = [np.asarray(plane, np.float32) for plane in (red, green - red)]
    hashes = [hash_of(plane) for plane in planes for hash_of in (wavelet_hash, svd_hash)]
    return np.concatenate([*hashes, point_hash(planes[0])], dtype=np.float32)
