"""What differs between the kinds of detector that can be trained."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...models.card import ModelCard
from ...models.detection.architecture import HEAD, heat_map_layers
from ...models.detection.log_cnn import WindowSettings
from ...models.detection.network import HeatMapNetwork, Network, WindowNetwork
from ...models.stored import StoredModel
from .crops import CropSampler, Example


class Recipe(NamedTuple):
    batch: int
    steps: int
    rate: float
    retraining_batch: int
    retraining_steps: int
    #: Pixels searched for mistakes in each round of retraining: about a second of work.
    searched: int
    #: Whether training from scratch bootstraps too.
    always_bootstraps: bool


RECIPES = {
    "heatmap": Recipe(14, 4000, 0.01, 12, 330, 8_000_000, always_bootstraps=False),
    "log-cnn": Recipe(2, 2000, 0.03, 1, 100, 200_000, always_bootstraps=True),
}


def new_network(card: ModelCard) -> Network:
    if card.kind == "log-cnn":
        return WindowNetwork(WindowSettings.model_validate(card.settings).channels)
    return HeatMapNetwork(heat_map_layers(len(card.classes)))


def inherited_network(parent: StoredModel, card: ModelCard) -> Network:
    """The parent's network, with a map for each class. A class that it knew keeps its weights."""
    network, weights = new_network(card), dict(parent.weights)
    if isinstance(network, HeatMapNetwork):
        network.rounded = True
        known = (None, *parent.card.classes)
        for name in (f"conv.{HEAD}.weight", f"conv.{HEAD}.bias"):
            maps = dict(zip(known, np.split(weights[name], len(known)), strict=True))
            weights[name] = np.concatenate(
                [maps.get(c, np.zeros_like(maps[None])) for c in (None, *card.classes)]
            )
    network.restore(weights)
    return network


def sampler_for(
    card: ModelCard, examples: Sequence[Example], *, strength: float, seed: int
) -> CropSampler:
    windows = WindowSettings.model_validate(card.settings).input if card.kind == "log-cnn" else None
    return CropSampler(examples, mpp=card.mpp, strength=strength, seed=seed, windows=windows)
