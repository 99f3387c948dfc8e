"""A trained subtype model: a method, its arrays, and what is known of when to trust it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveFloat

from ...core.errors import HistonucleiError
from ..card import ModelCard
from ..model_file import Weights
from ..stored import StoredModel
from .calibration import Answer, Calibration, answer, likeliest
from .method import Method, MethodOptions, new_method
from .out_of_distribution import appearance, distance

SMALLEST_TILE, LARGEST_TILE = 32, 512
#: An image no more than this many tiles across is a single field, as from a microscope's camera.
FIELD_TILES = 4
_SEVERAL_MAGNIFICATIONS = 3


class Geometry(BaseModel):
    #: The side of a tile, in pixels of the training images.
    tile: int = Field(ge=SMALLEST_TILE, le=LARGEST_TILE)
    #: The finest and coarsest µm per pixel of the training images; None if they did not say.
    resolutions: tuple[PositiveFloat, PositiveFloat] | None

    def is_field(self, width: int, height: int, scale: float = 1) -> bool:
        return max(width, height) <= FIELD_TILES * self.tile * scale

    def ignores_pixel_size(self, width: int, height: int) -> bool:
        """Whether it takes an image as it is: a field, if it learned several magnifications."""
        if self.resolutions is None:
            return True
        finest, coarsest = self.resolutions
        return coarsest > _SEVERAL_MAGNIFICATIONS * finest and self.is_field(width, height)


class SubtypeSettings(Geometry):
    options: MethodOptions
    calibration: Calibration
    #: Training images of each class.
    class_counts: tuple[int, ...]
    #: Whether its classes are kinds of tissue that share a slide, and not diagnoses.
    composition: bool = False


def reduce_tiles(tiles: NDArray[np.uint8], largest: int) -> NDArray[np.uint8]:
    if tiles.shape[1] <= largest:
        return tiles
    return np.array(
        [cv2.resize(t, (largest, largest), interpolation=cv2.INTER_AREA) for t in tiles]
    )


def assess(
    method: Method, weights: Weights, prepared: NDArray[Any], appearances: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Compute (N, classes) scores, and (N, 2) distances from the training tiles."""
    scores, features = method.score(weights, prepared)
    distances = [
        distance(weights, features, "features"),
        distance(weights, appearances, "appearance"),
    ]
    return scores, np.column_stack(distances)


class SubtypeModel(StoredModel):
    def __init__(self, card: ModelCard, weights: Weights) -> None:
        super().__init__(card, weights)
        self.settings = settings = self.read_settings(SubtypeSettings)
        self.require_shapes({name: array.shape for name, array in weights.items()})
        lengths = {
            len(settings.class_counts),
            len(settings.calibration.groups) or len(card.classes),
        }
        if lengths != {len(card.classes)}:
            raise HistonucleiError(f"{card.name} has an unusable card: its classes do not add up.")
        # Whatever wrote the file, a reassuring answer needs its evidence on the card.
        unproven = settings.calibration.unproven_names(card.classes)
        settings.calibration = settings.calibration.never_naming(unproven)
        self.votes = card.capabilities.votes
        self._method = cache(lambda device: new_method(card.kind, settings.options, device))

    def method(self, device: str, progress: Callable[[int, int], None] | None = None) -> Method:
        """Load the method. ``progress`` follows the backbone's download, if there is one."""
        method = self._method(device)
        method.load(progress)
        return method

    def classify(self, tiles: NDArray[np.uint8], device: str) -> NDArray[np.float32]:
        """Map (N, side, side, 3) tiles to (N, classes) probabilities; NaN out of distribution."""
        method, calibration = self.method(device), self.settings.calibration
        tiles = reduce_tiles(tiles, method.largest_input)
        prepared = method.prepare(tiles)
        try:
            scores, distances = assess(method, self.weights, prepared, appearance(tiles))
            scores = scores.reshape(len(tiles), len(self.card.classes))
        except (KeyError, ValueError, IndexError) as error:
            raise HistonucleiError(
                f"The weights of {self.card.name} do not fit its method."
            ) from error
        in_distribution = calibration.in_distribution(distances)[:, None]
        return np.where(in_distribution, calibration.probabilities(scores), np.float32("nan"))

    def conclude(self, tiles: NDArray[np.float32]) -> tuple[Answer, int, NDArray[np.float32]]:
        """Turn tiles' probabilities into an answer, the likeliest class, and every class's."""
        label, mean = likeliest(tiles, votes=self.votes, class_counts=self.settings.class_counts)
        said = answer(self.settings.calibration, self.card.classes, label, mean, tiles)
        return said, label, mean
