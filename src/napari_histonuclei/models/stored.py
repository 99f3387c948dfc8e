"""What every model with weights has: a card, a fingerprint and a file."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from ..core.errors import HistonucleiError, first_problem
from .card import ModelCard
from .model_file import Weights, checksum, in_c_order, write_model

Settings = TypeVar("Settings", bound=BaseModel)


class StoredModel:
    """The base of every kind of model that has weights."""

    def __init__(self, card: ModelCard, weights: Weights) -> None:
        self.card = card
        self.weights = in_c_order(weights)  # as its file gives them back
        #: Changes whenever results could.
        self.fingerprint = checksum(self.weights, f"{card.mpp}{card.classes}{card.settings or ''}")

    def read_settings(self, form: type[Settings]) -> Settings:
        """Validate the settings on the card."""
        try:
            return form.model_validate(self.card.settings)
        except ValidationError as error:
            raise HistonucleiError(
                f"{self.card.name} has an unusable card: {first_problem(error)}."
            ) from error

    def require_shapes(self, wanted: Mapping[str, tuple[int, ...]]) -> None:
        shapes = {name: array.shape for name, array in self.weights.items()}
        sound = all(w.dtype == np.float32 and np.isfinite(w).all() for w in self.weights.values())
        if shapes != wanted or not sound:
            raise HistonucleiError(f"The weights of {self.card.name} do not fit its network.")

    def with_card(self, **changes: Any) -> Self:
        """Copy the model, with some fields of its card changed."""
        return type(self)(self.card.model_copy(update=changes), self.weights)

    def save(self, path: str | Path) -> None:
        """Write the model file, whole or not at all."""
        write_model(Path(path), self.card, self.weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return (type(self), (self.card, self.weights))
