"""The card that travels with every model."""

from __future__ import annotations

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from ..core.classes import MAX_CLASSES
from .kinds import KINDS, ModelKind, Task

#: For a subtype model whose images did not state their pixel size.
UNKNOWN_MPP = 0.0


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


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


#: Figures that are said in a sentence of their own: what leads up to each, and its baseline's name.
_FURTHER_RATES = {
    "balanced accuracy": ("With each class counted equally", "balanced baseline"),
    "patient-level rate": ("With each patient counted equally", "patient baseline"),
}


class Accuracy(_Record):
    """Figures from one test. A baseline is the score for always choosing the commonest class."""

    method: str
    figures: dict[str, float]

    def describe(self) -> str:
        """Say the figures in sentences."""
        if "withheld" in self.figures:
            return self._describe_answers()
        if "accuracy" in self.figures:
            return self._describe_classification()
        if {"precision", "recall", "F1"} <= self.figures.keys():
            return self._describe_detection()
        figures = ", ".join(f"{name} {value:.3f}" for name, value in self.figures.items())
        return f"{self.method}: {figures}."

    def _against(self, baseline: str, words: str = "") -> str:
        if baseline not in self.figures:
            return " (the baseline was not recorded)"
        return f", against {self.figures[baseline]:.1%}{words}"

    def _describe_detection(self) -> str:
        figures = self.figures
        text = (
            f"{self.method}: it found {figures['recall']:.1%} of them, and "
            f"{1 - figures['precision']:.1%} of its points were false. "
            f"The two together give an F1 score of {figures['F1']:.3f}, where 1 is perfect."
        )
        if baseline := figures.get("baseline F1"):
            text += f" A filter that learns nothing scores {baseline:.3f}."
        if ratio := figures.get("count ratio"):
            text += f" Its count was {abs(ratio - 1):.0%} too {'high' if ratio > 1 else 'low'}."
        return text

    def _describe_classification(self) -> str:
        against = self._against("majority baseline", " for always choosing the commonest class")
        sentences = [f"{self.method}: its accuracy was {self.figures['accuracy']:.1%}{against}."]
        for name, (lead, baseline) in _FURTHER_RATES.items():
            if name in self.figures:
                sentences.append(
                    f"{lead}, it was {self.figures[name]:.1%}{self._against(baseline)}."
                )
        return " ".join(sentences)

    def _describe_answers(self) -> str:
        withheld = self.figures["withheld"]
        text = f"It answered undetermined for {withheld:.1%} of those images."
        if "accuracy of rest" in self.figures:
            against = self._against("baseline of rest", " for always giving the commonest")
            text += (
                f" Its other answers were {self.figures['accuracy of rest']:.1%} right{against}."
            )
        coarser = 1 - withheld - self.figures.get("class named", 1)
        if round(coarser, 3) > 0:
            text += f" For {coarser:.1%} of the images it named a group of classes, not one class."
        return text


class ModelCard(_Record):
    name: str
    #: A name in ``kinds.KINDS``.
    kind: str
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
    def capabilities(self) -> ModelKind:
        """What models of its kind can do."""
        return KINDS[self.kind]

    @property
    def task(self) -> Task:
        return self.capabilities.task

    @field_validator("kind")
    @classmethod
    def _is_registered(cls, kind: str) -> str:
        if kind not in KINDS:
            raise ValueError(f"'{kind}' is unknown, and may need a newer napari-histonuclei")
        return kind

    @model_validator(mode="after")
    def _fits_its_task(self) -> Self:
        if self.task == Task.DETECT and not 0.1 <= self.mpp <= 2:
            raise ValueError("a detector works at 0.1 to 2 µm per pixel")
        if self.task == Task.PATCHES and self.mpp < 0.1:
            raise ValueError("its patches are too small")
        if self.task in (Task.PATCHES, Task.SUBTYPE) and not 2 <= len(self.classes) <= MAX_CLASSES:
            raise ValueError(f"it needs 2 to {MAX_CLASSES} classes")
        return self

    def describe(self) -> str:
        """Write the card as plain text."""
        threshold = f"; threshold {self.threshold:g}" if self.task == Task.DETECT else ""
        lines = [self.description]
        if self.mpp != UNKNOWN_MPP:
            lines.append(f"Works at {self.mpp:.3g} µm per pixel{threshold}.")
        if self.classes:
            lines.append(f"Classes: {', '.join(self.classes).replace('_', ' ')}.")
        if self.parent:
            lines.append(f"Retrained from {self.parent}.")
        lines += [data.describe() for data in self.training_data]
        lines += [accuracy.describe() for accuracy in self.accuracy]
        if self.licence:
            lines.append(f"Licence: {self.licence}.")
        return "\n".join(filter(None, lines))
