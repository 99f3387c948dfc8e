"""What differs between the kinds of detector that can be trained."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...models.card import ModelCard
from ...models.detection.architecture import heat_map_layers
from ...models.detection.heat_map import HeatMapDetector
from ...models.detection.log_cnn import InputKind, LogCnnDetector, WindowSettings
from ...models.detection.network import HeatMapNetwork, Network, WindowNetwork
from .crops import CropSampler
from .examples import Example

TrainedDetector = HeatMapDetector | LogCnnDetector


class Recipe(NamedTuple):
    #: Builds an untrained network for a card.
    network: Callable[[ModelCard], Network]
    #: Tells which input of log-cnn a card asks for, or None for optical density.
    windows: Callable[[ModelCard], InputKind | None]
    batch: int
    steps: int
    rate: float
    retraining_batch: int
    retraining_steps: int
    #: Pixels searched for mistakes in each round of retraining: about a second of work.
    searched: int
    #: Whether training from scratch bootstraps too.
    always_bootstraps: bool


def _window_settings(card: ModelCard) -> WindowSettings:
    return WindowSettings.model_validate(card.settings)


RECIPES = {
    "heatmap": Recipe(
        network=lambda card: HeatMapNetwork(heat_map_layers(len(card.classes))),
        windows=lambda _: None,
        batch=14,
        steps=4000,
        rate=0.01,
        retraining_batch=12,
        retraining_steps=330,
        searched=8_000_000,
        always_bootstraps=False,
    ),
    "log-cnn": Recipe(
        network=lambda card: WindowNetwork(_window_settings(card).channels),
        windows=lambda card: _window_settings(card).input,
        batch=2,
        steps=2000,
        rate=0.03,
        retraining_batch=1,
        retraining_steps=100,
        searched=200_000,
        always_bootstraps=True,
    ),
}


def network_of(detector: TrainedDetector) -> Network:
    """Build a detector's network with its weights, ready to go on training."""
    network = RECIPES[detector.card.kind].network(detector.card)
    network.restore(detector.weights)
    return network


def sampler_for(
    card: ModelCard, examples: Sequence[Example], *, strength: float, seed: int
) -> CropSampler:
    windows = RECIPES[card.kind].windows(card)
    return CropSampler(examples, mpp=card.mpp, strength=strength, seed=seed, windows=windows)
