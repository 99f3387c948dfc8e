"""The ``log-cnn`` detector (Khoshdeli, Cong and Parvin): a CNN on the LoG of the nuclear stain."""

from __future__ import annotations

from functools import cache, partial
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from ...core.classes import NO_CLASS
from ...stains.vectors import Stains
from ..card import ModelCard
from ..conv_stack import Stage, stack_runner
from ..model_file import Weights
from ..stored import StoredModel
from .detector import Candidates
from .log import nuclear_channel
from .peaks import heat_peaks

WINDOW = 51
#: Windows are scored this many pixels apart.
WINDOW_STRIDE = 2
#: The paper's Table I. Its full layer is a convolution that covers all that is left of a window.
TABLE_I = (Stage("first", "Relu", pool=2), Stage("second", "Relu", pool=2), Stage("full"))
#: The same for every window at once: the last pooling keeps all of its positions, and the full
#: layer reads every other one.
DENSE_STAGES = (TABLE_I[0], TABLE_I[1]._replace(pool=1), TABLE_I[2]._replace(dilation=2))

_SIGMA = 2.0
_LOG_RADIUS = 6

InputKind = Literal["log", "nuclear", "rgb"]


class WindowSettings(BaseModel):
    input: InputKind = "log"

    @property
    def channels(self) -> int:
        return 3 if self.input == "rgb" else 1


def window_shapes(channels: int) -> dict[str, tuple[int, ...]]:
    kernels = {"first": (256, channels, 24, 24), "second": (128, 256, 5, 5), "full": (2, 128, 5, 5)}
    return {f"{name}.weight": shape for name, shape in kernels.items()} | {
        f"{name}.bias": shape[:1] for name, shape in kernels.items()
    }


def window_input(rgb: NDArray[np.uint8], stains: Stains, source: InputKind) -> NDArray[np.float32]:
    """What the network sees of (H, W, 3) RGB: (H, W, channels), about zero and within ±1."""
    values: NDArray[Any]
    if source == "rgb":
        values = 2 * rgb / np.array(stains.white, np.float32) - 1.3
    elif source == "nuclear":
        values = 1.25 * nuclear_channel(rgb, stains)[..., None] - 0.4
    else:
        blurred = cv2.GaussianBlur(nuclear_channel(rgb, stains), (2 * _LOG_RADIUS + 1,) * 2, _SIGMA)
        values = cv2.Laplacian(blurred, -1, scale=-3 * _SIGMA**2)[..., None]
    return np.asarray(np.clip(values, -1, 1), np.float32)


class LogCnnDetector(StoredModel):
    uses_stain_vectors = True
    halo = 40
    #: The first layer takes a kilobyte for each pixel.
    largest_tile = 384

    def __init__(self, card: ModelCard, weights: Weights) -> None:
        super().__init__(card, weights)
        self.settings = self.read_settings(WindowSettings)
        self.require_shapes(window_shapes(self.settings.channels))
        self._runner = cache(partial(stack_runner, DENSE_STAGES, self.weights))

    def logits(self, inputs: NDArray[np.float32], device: str = "cpu") -> NDArray[np.float32]:
        """For every second window of (H, W, channels), the log odds of a nucleus at its centre."""
        other, nucleus = self._runner(device)(np.ascontiguousarray(inputs.transpose(2, 0, 1)))
        return np.asarray(nucleus - other)

    def detect(self, rgb: NDArray[np.uint8], stains: Stains, device: str = "cpu") -> Candidates:
        rim = _LOG_RADIUS + 1  # the filter has not seen all that it needs here
        inputs = window_input(rgb, stains, self.settings.input)[rim:-rim, rim:-rim]
        xy, score = heat_peaks(self.logits(inputs, device))
        centres = xy * WINDOW_STRIDE + WINDOW // 2 + rim
        return Candidates(centres, score, np.full(len(xy), NO_CLASS, np.int16))
