"""The ``cnn`` detector: nuclei are the peaks of a network's heat map."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import HistonucleiError
from ..stains.density import density_table
from ..stains.vectors import Stains
from .architecture import FLARE, GRID, HEAT_STRIDE, heat_map_layers, receptive_radius, weight_shapes
from .card import ModelCard
from .detector import LOWEST_SCORE, NO_CLASS, Candidates
from .model_file import Weights, checksum, write_model
from .peaks import find_peaks

#: In heat-map pixels: the least distance between peaks, and a blur that merges ragged ones.
_PEAK_RADIUS = 2.0
_SMOOTHING = 0.5

_Runner = Callable[[NDArray[np.uint8], NDArray[np.float32]], NDArray[np.float32]]


class HeatMapDetector:
    uses_stain_vectors = False

    def __init__(self, card: ModelCard, weights: Weights) -> None:
        self.card = card
        self.weights = weights
        self.layers = heat_map_layers(len(card.classes))
        shapes = {name: array.shape for name, array in weights.items()}
        sound = all(w.dtype == np.float32 and np.isfinite(w).all() for w in weights.values())
        if shapes != weight_shapes(self.layers) or not sound:
            raise HistonucleiError(f"The weights of {card.name} do not fit its network.")
        reach = receptive_radius(self.layers) + HEAT_STRIDE * (int(_PEAK_RADIUS) + 2)
        self.halo = GRID * math.ceil(reach / GRID)
        self.fingerprint = checksum(weights, f"{card.mpp}{card.classes}")
        self._runners: dict[str, _Runner] = {}
        self._lock = threading.Lock()

    def _runner(self, device: str) -> _Runner:
        with self._lock:
            if device not in self._runners:
                if device == "cpu":
                    from .onnx_runner import OnnxRunner

                    self._runners[device] = OnnxRunner(self.layers, self.weights)
                else:
                    from .network import TorchRunner

                    self._runners[device] = TorchRunner(self.layers, self.weights, device)
            return self._runners[device]

    def detect(self, rgb: NDArray[np.uint8], stains: Stains, device: str = "cpu") -> Candidates:
        logits = self._runner(device)(rgb, density_table(stains.white, flare=FLARE))
        heat = 1 / (1 + np.exp(-np.maximum(logits[0], -30)))
        smooth = np.asarray(cv2.GaussianBlur(heat, (3, 3), _SMOOTHING), np.float32)
        xy, score = find_peaks(smooth, floor=LOWEST_SCORE, radius=_PEAK_RADIUS)
        label = np.full(len(xy), NO_CLASS, np.int16)
        if self.card.classes:
            columns, rows = np.rint(xy).astype(int).T
            label[:] = logits[1:, rows, columns].argmax(axis=0)
        return Candidates((xy + 0.5) * HEAT_STRIDE - 0.5, score, label)

    def with_card(self, **changes: Any) -> HeatMapDetector:
        return HeatMapDetector(self.card.model_copy(update=changes), self.weights)

    def save(self, path: Path) -> None:
        write_model(Path(path), self.card, self.weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return (HeatMapDetector, (self.card, self.weights))
