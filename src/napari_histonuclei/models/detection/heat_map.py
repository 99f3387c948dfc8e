"""The ``cnn`` detector: nuclei are the peaks of a network's heat map."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ...core.classes import NO_CLASS
from ...stains.density import density_table
from ...stains.vectors import Stains
from ..card import ModelCard
from ..devices import on_device
from ..model_file import Weights
from ..stored import StoredModel
from .architecture import FLARE, GRID, HEAT_STRIDE, heat_map_layers, receptive_radius, weight_shapes
from .detector import LARGEST_TILE, Candidates
from .peaks import HEAT_PEAK_RADIUS, heat_peaks

_Runner = Callable[[NDArray[np.uint8], NDArray[np.float32]], NDArray[np.float32]]


class HeatMapDetector(StoredModel):
    uses_stain_vectors = False
    largest_tile = LARGEST_TILE

    def __init__(self, card: ModelCard, weights: Weights) -> None:
        super().__init__(card, weights)
        self.layers = heat_map_layers(len(card.classes))
        self.require_shapes(weight_shapes(self.layers))
        reach = receptive_radius(self.layers) + HEAT_STRIDE * (HEAT_PEAK_RADIUS + 2)
        self.halo = GRID * math.ceil(reach / GRID)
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

                    runner = on_device(device, TorchRunner)(self.layers, self.weights, device)
                    self._runners[device] = on_device(device, runner)
            return self._runners[device]

    def detect(self, rgb: NDArray[np.uint8], stains: Stains, device: str = "cpu") -> Candidates:
        logits = self._runner(device)(rgb, density_table(stains.white, flare=FLARE))
        xy, score = heat_peaks(logits[0])
        label = np.full(len(xy), NO_CLASS, np.int16)
        if self.card.classes:
            columns, rows = np.rint(xy).astype(int).T
            label[:] = logits[1:, rows, columns].argmax(axis=0)
        return Candidates((xy + 0.5) * HEAT_STRIDE - 0.5, score, label)
