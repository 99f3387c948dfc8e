"""What the tiling engine asks of a nucleus detector."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ...stains.vectors import Stains
from ..card import ModelCard

#: Candidates are kept down to this score, so that a threshold can move without a new run.
LOWEST_SCORE = 0.1
LARGEST_TILE = 8192


class Candidates(NamedTuple):
    xy: NDArray[np.float64]  # (N, 2)
    score: NDArray[np.float32]
    #: Indices into the card's classes, or NO_CLASS.
    label: NDArray[np.int16]

    def select(self, which: NDArray[np.bool_] | NDArray[np.intp]) -> Candidates:
        return Candidates(self.xy[which], self.score[which], self.label[which])

    @staticmethod
    def join(parts: list[Candidates]) -> Candidates:
        empty = Candidates(np.empty((0, 2)), np.empty(0, np.float32), np.empty(0, np.int16))
        return Candidates(*map(np.concatenate, zip(empty, *parts, strict=True)))


class Detector(Protocol):
    card: ModelCard
    #: Pixels of context on each side that fully determine a result; a multiple of 8.
    halo: int
    #: The side of the largest tile that it should be given.
    largest_tile: int
    #: Whether it needs the slide's stain vectors, or only the colour of its glass.
    uses_stain_vectors: bool
    #: Changes whenever results could.
    fingerprint: str

    def detect(self, rgb: NDArray[np.uint8], stains: Stains, device: str = "cpu") -> Candidates:
        """Find candidates in (H, W, 3) RGB at the card's resolution; sides are multiples of 8."""
        ...
