"""What a retrained detector takes from its parent: classes, weights and a threshold."""

from __future__ import annotations

from collections.abc import Sequence

from ...core.classes import NO_CLASS, find_class
from ...models.card import ModelCard
from ...models.detection.network import rearrange_class_maps
from ..datasets import LabelledImage, class_names
from .recipes import TrainedDetector
from .train import learnable


def classes_to_learn(parent: ModelCard, images: Sequence[LabelledImage]) -> tuple[str, ...]:
    """Add the images' classes to the parent's. Two or more that are all new replace them."""
    if not parent.capabilities.learns_classes:
        return ()
    named = class_names(images)
    new = tuple(name for name in named if find_class(parent.classes, name) == NO_CLASS)
    if new == named and learnable(new):
        return new
    return learnable(parent.classes + new)


def inherits_classes(parent: ModelCard, child: ModelCard) -> bool:
    return any(name in parent.classes for name in child.classes)


def inherit(parent: TrainedDetector, classes: tuple[str, ...], threshold: float) -> TrainedDetector:
    """Give the parent a map for each class, and the user's threshold. It finds the same nuclei."""
    weights = parent.weights
    if classes != parent.card.classes:
        weights = rearrange_class_maps(weights, parent.card.classes, classes)
    card = parent.card.model_copy(update={"classes": classes, "threshold": threshold})
    return type(parent)(card, weights)
