"""The hues of a slide's own tissue, against which a pen's hue is foreign."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .grain import Texture
from .morphology import Mask, Piece, sample

#: A hue is the shares of red and of blue in the optical density. This is every hue, in 256 steps.
_ALL_HUES = np.stack(np.divmod(np.arange(256 * 256), 256), axis=1).astype(np.float32) / 255
#: Stands in for the tissue of a slide that has none.
_H_AND_E = np.array([0.28, 0.26])
#: No tissue's hue is taken to vary by less than this.
_LEAST_SPREAD = 0.015
_SAME_HUE = 0.03
_FEWEST_PIXELS = 100
#: In standard deviations of the tissue's hue.
_FOREIGN = 4.0
_TINTED = 2.3
_MEMBER = 2.5
#: A tinted pixel is at least this share of the way to a pen's hue, and this close in direction.
_LEAST_TINT = 0.3
_SAME_DIRECTION = np.cos(np.radians(30))


class Hues:
    """The hue of each pixel of an image, and a robust Gaussian fit to ``tissue``."""

    def __init__(self, texture: Texture, tissue: Mask) -> None:
        red, _, blue = texture.channels
        shares = [
            cv2.divide(part, texture.total, scale=255, dtype=cv2.CV_8U) for part in (red, blue)
        ]
        #: Each pixel's row in ``_ALL_HUES``.
        self._index = np.asarray(shares[0].astype(np.uint16) * 256 + shares[1], np.uint16)
        self._tissue_area = np.count_nonzero(tissue)
        self._tissue_hues = _ALL_HUES[sample(self._index[tissue])]
        self._centre, self._whitening = _fit(self._tissue_hues)

    @property
    def is_pink(self) -> bool:
        """Whether the tissue absorbs green most, as H&E does."""
        red, blue = self._centre
        return bool(1 - red - blue > max(red, blue))

    def typical(self, piece: Piece) -> NDArray[np.float64]:
        """Give the median hue of a piece."""
        return np.asarray(np.median(_ALL_HUES[piece.sample(self._index)], axis=0), np.float64)

    def is_foreign(self, hue: NDArray[np.float64]) -> bool:
        return bool(self._distances(hue) > _FOREIGN)

    def tissue_area_of(self, hue: NDArray[np.float64]) -> float:
        """Count the pixels of tissue that have all but the same hue."""
        alike = np.hypot(*(self._tissue_hues - hue).T) < _SAME_HUE
        return float(self._tissue_area * np.count_nonzero(alike) / max(len(alike), 1))

    def foreign(self) -> Mask:
        """Find the pixels whose hue the tissue hardly ever has."""
        return self._where(lambda hues: self._distances(hues) > _FOREIGN)

    def tinted_by(self, pens: list[NDArray[np.float64]]) -> Mask:
        """Find the pixels that have the hue of one of these pens, alone or over tissue."""

        def is_tinted(hues: NDArray[Any]) -> Mask:
            offsets = hues - self._centre
            ways = np.array(pens) - self._centre
            lengths = np.linalg.norm(ways, axis=1)
            along = offsets @ (ways.T / lengths)
            least = np.maximum(
                _LEAST_TINT * lengths, _SAME_DIRECTION * np.hypot(*offsets.T)[:, None]
            )
            return np.asarray((along > least).any(axis=1) & (self._distances(hues) > _TINTED))

        return self._where(is_tinted)

    def _where(self, test: Callable[[NDArray[Any]], Mask]) -> Mask:
        """Apply a test to each pixel's hue, or once to every possible hue if those are fewer."""
        if self._index.size < len(_ALL_HUES):
            return test(_ALL_HUES[self._index.ravel()]).reshape(self._index.shape)
        return test(_ALL_HUES).take(self._index)

    def _distances(self, hues: NDArray[Any]) -> NDArray[np.float64]:
        """Measure how far (N, 2) hues are from the tissue's, in standard deviations."""
        return np.asarray(np.hypot(*((hues - self._centre) @ self._whitening).T))


def _fit(hues: NDArray[np.float32]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Find the centre of the main cloud of (N, 2) hues, and the matrix that makes it round.

    The fit grows outwards from the median, so that ink among the pixels is never taken in.
    """
    floor = _LEAST_SPREAD**2 * np.eye(2)
    if len(hues) < _FEWEST_PIXELS:
        return _H_AND_E, np.eye(2) / (2 * _LEAST_SPREAD)
    distances = np.hypot(*(hues - np.median(hues, axis=0)).T)
    members = hues[distances <= np.median(distances)]
    for _ in range(3):
        centre = members.mean(axis=0, dtype=np.float64)
        whitening = np.linalg.cholesky(np.linalg.inv(np.cov(members.T) + floor))
        members = hues[np.hypot(*((hues - centre) @ whitening).T) < _MEMBER]
    return centre, whitening
