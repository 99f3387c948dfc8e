"""The card that travels with every model."""

from __future__ import annotations

from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from ..core.classes import MAX_CLASSES

#: For a subtype model whose images did not state their pixel size.
UNKNOWN_MPP = 0.0


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Task(StrEnum):
    """What a model is for, named by the command that runs it."""

    DETECT = "detect"
    PATCHES = "patches"
    SUBTYPE = "subtype"


class TrainingData(_Record):
    name: str
    images: int
    nuclei: int = 0
    patches: int = 0
    patients: int = 0
    credit: str = ""
    licence: str = ""

    def describe(self) -> str:
        counts = {name: getattr(self, name) for name in ("nuclei", "patches", "images", "patients")}
        amounts = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        terms = "; ".join(filter(None, [self.credit, self.licence]))
        return f"Trained on {self.name}: {amounts}" + (f" ({terms})." if terms else ".")


class Accuracy(_Record):
    method: str
    figures: dict[str, float]

    def describe(self) -> str:
        figures = ", ".join(f"{name} {value:.3f}" for name, value in self.figures.items())
        return f"{self.method}: {figures}."


class ModelCard(_Record):
    name: str
    kind: Literal[
        "heatmap", "log", "log-cnn", "imported", "sdae", "transfer", "cdbn", "manifold-hash"
    ]
    description: str = ""
    #: Slides are resampled to this many µm per pixel.
    mpp: float = Field(ge=0, le=100)
    classes: tuple[str, ...] = ()
    #: The score, from 0 to 1, at which a candidate counts as a nucleus.
    threshold: float = Field(default=0, ge=0, le=1)
    #: Whatever else its kind needs to know.
    settings: dict[str, JsonValue] = {}
    training_data: tuple[TrainingData, ...] = ()
    licence: str = ""
    parent: str | None = None
    accuracy: tuple[Accuracy, ...] = ()
    #: Digests of the fields that it or a parent was retrained on, which cannot test it.
    seen_fields: tuple[str, ...] = ()

    @property
    def task(self) -> Task:
        if self.kind in ("transfer", "cdbn", "manifold-hash"):
            return Task.SUBTYPE
        return Task.PATCHES if self.kind == "sdae" else Task.DETECT

    @model_validator(mode="after")
    def _fits_its_task(self) -> Self:
        if self.task == Task.DETECT and not 0.1 <= self.mpp <= 2:
            raise ValueError("a detector works at 0.1 to 2 µm per pixel")
        if self.task == Task.PATCHES and self.mpp < 0.1:
            raise ValueError("its patches are too small")
        if self.task != Task.DETECT and not 2 <= len(self.classes) <= MAX_CLASSES:
            raise ValueError(f"it needs 2 to {MAX_CLASSES} classes")
        return self

    def describe(self) -> str:
        """The card as plain text."""
        threshold = f"; threshold {self.threshold:g}" if self.task == Task.DETECT else ""
        lines = [self.description]
        if self.mpp != UNKNOWN_MPP:
            lines.append(f"Works at {self.mpp:.3g} µm per pixel{threshold}.")
        if self.classes:
            lines.append(f"Classes: {', '.join(self.classes)}.")
        if self.parent:
            lines.append(f"Retrained from {self.parent}.")
        lines += [data.describe() for data in self.training_data]
        lines += [accuracy.describe() for accuracy in self.accuracy]
        if self.licence:
            lines.append(f"Licence: {self.licence}.")
        return "\n".join(filter(None, lines))
