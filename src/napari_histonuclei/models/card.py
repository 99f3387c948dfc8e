"""The card that travels with every model."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class TrainingData(_Record):
    name: str
    images: int
    nuclei: int
    credit: str = ""
    licence: str = ""


class Accuracy(_Record):
    method: str
    figures: dict[str, float]


class ModelCard(_Record):
    name: str
    kind: Literal["heatmap", "log", "imported"]
    description: str = ""
    #: Slides are resampled to this many µm per pixel.
    mpp: float = Field(ge=0.1, le=2)
    classes: tuple[str, ...] = ()
    #: The score, from 0 to 1, at which a candidate counts as a nucleus.
    threshold: float = Field(ge=0, le=1)
    training_data: tuple[TrainingData, ...] = ()
    licence: str = ""
    parent: str | None = None
    accuracy: tuple[Accuracy, ...] = ()
    #: Digests of the fields that it or a parent was retrained on, which cannot test it.
    seen_fields: tuple[str, ...] = ()

    def describe(self) -> str:
        """The card as plain text."""
        lines = [
            self.description,
            f"Works at {self.mpp:g} µm per pixel; threshold {self.threshold:g}.",
        ]
        if self.classes:
            lines.append(f"Classes: {', '.join(self.classes)}.")
        if self.parent:
            lines.append(f"Retrained from {self.parent}.")
        for data in self.training_data:
            terms = "; ".join(filter(None, [data.credit, data.licence]))
            lines.append(
                f"Trained on {data.name}: {data.nuclei:,} nuclei in {data.images:,} images"
                + (f" ({terms})." if terms else ".")
            )
        for accuracy in self.accuracy:
            figures = ", ".join(f"{name} {value:.3f}" for name, value in accuracy.figures.items())
            lines.append(f"{accuracy.method}: {figures}.")
        if self.licence:
            lines.append(f"Licence: {self.licence}.")
        return "\n".join(filter(None, lines))
