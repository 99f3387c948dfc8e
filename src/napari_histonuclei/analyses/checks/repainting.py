"""Show other stains to the checks' network as H&E, the only real stain that it has learned."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from ...slides.slide import Slide
from ...slides.source import Pixels

#: The red, green and blue densities of the darkest nucleus, and of the eosin under everything.
_NUCLEUS = np.array([1.0, 1.1, 0.45])
_EOSIN = np.array([0.1, 0.45, 0.15])
#: The share of red light that is absorbed, at each 8-bit level. It stands in for the density,
#: which has no upper bound: by that, a few nuclei with dark DAB would drown all the pale ones.
_ABSORBED = 1 - np.arange(256) / 255
_COLOURS = np.rint(255 * np.exp(-np.outer(_ABSORBED, _NUCLEUS) - _EOSIN)).astype(np.uint8)


def repaint(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Colour (H, W, 3) RGB as H&E from its red channel, which haematoxylin and DAB both darken."""
    red = cv2.cvtColor(cv2.extractChannel(rgb, 0), cv2.COLOR_GRAY2RGB)
    return np.asarray(cv2.LUT(red, _COLOURS[None]), np.uint8)


class RepaintedSlide(Slide):
    """A view of a slide whose pixels are repainted as they are read."""

    def __init__(self, slide: Slide) -> None:
        super().__init__(slide.source, slide.path, slide.pixel_size)
        self._original = slide

    def read(self, x: int, y: int, width: int, height: int, *, scale: float = 1.0) -> Pixels:
        pixels = self._original.read(x, y, width, height, scale=scale)
        return pixels._replace(rgb=repaint(pixels.rgb))
