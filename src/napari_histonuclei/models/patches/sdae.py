"""The patch classifier of Feng, Zhang and Yi (2017), run over an image as convolutions."""

from __future__ import annotations

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveInt

from ..card import ModelCard
from ..conv_stack import StackRunner, Stage, stack_runner
from ..dense import dense_logits, dense_shapes, layer_names, softmax
from ..model_file import Weights
from ..stored import StoredModel

PATCH = 15
#: Standardised tissue has this mean and spread in each channel, out of 255.
_MEAN, _SPREAD = 140, 42
#: Tissue that varies less than this holds no nuclei, and must not be stretched until it seems to.
_LEAST_SPREAD = 16


class PatchSettings(BaseModel):
    sizes: tuple[PositiveInt, ...] = Field(min_length=1, max_length=8)
    #: Whether a slide's colours are standardised first. That suits nuclei, which stand out from
    #: their own slide's tissue, but not kinds of tissue, since a slide may hold only one.
    standardised: bool = False


def colour_table(tissue: NDArray[np.uint8] | None) -> NDArray[np.uint8]:
    """A (256, 1, 3) look-up table that standardises the (N, 3) ``tissue``; with none, no change."""
    levels = np.tile(np.arange(256.0)[:, None, None], 3)
    if tissue is not None and len(tissue):
        spread = np.maximum(tissue.std(axis=0), _LEAST_SPREAD)
        levels = (levels - tissue.mean(axis=0)) / spread * _SPREAD + _MEAN
    return np.asarray(np.rint(levels).clip(0, 255), np.uint8)


def as_inputs(patches: NDArray[np.uint8]) -> NDArray[np.float32]:
    """(N, 3, 15, 15) patches as rows of values from 0 to 1."""
    return np.multiply(patches.reshape(len(patches), -1), 1 / 255, dtype=np.float32)


class PatchClassifier(StoredModel):
    def __init__(self, card: ModelCard, weights: Weights) -> None:
        super().__init__(card, weights)
        self.settings = self.read_settings(PatchSettings)
        self.require_shapes(dense_shapes(3 * PATCH**2, self.settings.sizes, len(card.classes)))
        self.patch_um = PATCH * card.mpp
        self._runner = lru_cache(4)(self._compile)

    def _compile(self, step: int, device: str) -> StackRunner:
        """The first layer is a convolution as large as a patch, and the rest are 1 × 1."""
        first, *rest, last = layer_names(len(self.settings.sizes))
        stages = [Stage(first, "Sigmoid", step), *(Stage(name, "Sigmoid") for name in rest)]
        kernels = {
            name: array[..., None, None] if array.ndim == 2 else array
            for name, array in self.weights.items()
        }
        kernels[f"{first}.weight"] = self.filters() / np.float32(255)
        return stack_runner([*stages, Stage(last)], kernels, device)

    def classify(self, rgb: NDArray[np.uint8], step: int, device: str) -> NDArray[np.float32]:
        """(classes, rows, columns) probabilities for the patches of (H, W, 3), ``step`` apart."""
        planes = np.array(cv2.split(rgb), np.float32)
        return softmax(self._runner(step, device)(planes), axis=0)

    def predict(self, patches: NDArray[np.uint8]) -> NDArray[np.float32]:
        """(N, classes) probabilities for separate (N, 3, 15, 15) patches."""
        hidden = len(self.settings.sizes)
        return softmax(dense_logits(self.weights, as_inputs(patches), hidden, "sigmoid"))

    def filters(self) -> NDArray[np.float32]:
        return self.weights["hidden1.weight"].reshape(-1, 3, PATCH, PATCH)

    def filter_picture(self) -> NDArray[np.uint8]:
        """The first layer's filters in a square of RGB, strongest first, each at full contrast."""
        filters = self.filters().transpose(0, 2, 3, 1)
        reach = np.abs(filters).max(axis=(1, 2, 3), keepdims=True).clip(min=1e-9)
        shown = (127.5 * (1 + filters / reach))[np.argsort(-reach.ravel())].astype(np.uint8)
        across = math.ceil(math.sqrt(len(shown)))
        framed = np.pad(shown, [(0, across**2 - len(shown)), (0, 1), (0, 1), (0, 0)])
        grid = framed.reshape(across, across, PATCH + 1, PATCH + 1, 3).swapaxes(1, 2)
        return grid.reshape(across * (PATCH + 1), -1, 3)
