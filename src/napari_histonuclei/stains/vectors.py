"""A slide's stain colours, and the file that holds them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from ..core.atomic import atomic_path
from ..core.errors import HistonucleiError, first_problem

FORMAT = "napari-histonuclei stains"
FORMAT_VERSION = 1
_MAX_FILE_BYTES = 1 << 20
_MIN_ANGLE = 3.0

Vector = tuple[float, float, float]
_Level = Annotated[float, Field(ge=1, le=255)]
_Density = Annotated[float, Field(gt=0)]


def angle_between(a: Any, b: Any) -> float:
    """The angle between two vectors, in degrees."""
    cosine = np.dot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


class Stains(BaseModel):
    """Two stains as unit vectors of red, green and blue optical density."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    names: tuple[str, str]
    vectors: tuple[Vector, Vector]
    #: The RGB of bare glass.
    white: tuple[_Level, _Level, _Level] = (255, 255, 255)
    #: Each stain's 99th percentile in tissue, which normalisation maps to a standard.
    strengths: tuple[_Density, _Density] = (1.0, 0.5)
    #: Where the vectors came from, in words.
    origin: str = "set by you"

    @field_validator("vectors")
    @classmethod
    def _unit_length(cls, vectors: tuple[Vector, Vector]) -> Any:
        array = np.array(vectors)
        lengths = np.linalg.norm(array, axis=1, keepdims=True)
        if (array < 0).any() or not lengths.all():
            raise ValueError("a stain needs densities that are not negative and not all zero")
        # Unit vectors are left alone, so that a saved file reads back unchanged.
        return vectors if np.allclose(lengths, 1) else tuple(map(tuple, (array / lengths).tolist()))

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if angle_between(*self.vectors) < _MIN_ANGLE:
            raise ValueError("the two stains have the same colour, so they cannot be separated")
        return self

    @property
    def matrix(self) -> NDArray[np.float64]:
        """Rows: the two stains, then the residual at right angles to both."""
        residual = np.cross(*self.vectors)
        return np.array([*self.vectors, residual / np.linalg.norm(residual)])

    @property
    def is_h_dab(self) -> bool:
        """Whether the stains are hematoxylin and DAB, in any letter case and either spelling."""
        first, second = (name.strip().casefold() for name in self.names)
        return first in ("hematoxylin", "haematoxylin") and second == "dab"

    @property
    def channel_names(self) -> tuple[str, str, str]:
        return (*self.names, "residual")

    def replace(self, **changes: Any) -> Stains:
        try:
            return Stains(**{**self.model_dump(), **changes})
        except ValidationError as error:
            raise HistonucleiError(
                f"These stains cannot be used: {first_problem(error)}."
            ) from error

    def save(self, path: Path) -> None:
        content = {"format": FORMAT, "format_version": FORMAT_VERSION, **self.model_dump()}
        with atomic_path(Path(path)) as scratch:
            scratch.write_text(json.dumps(content, indent=2) + "\n")

    @classmethod
    def load(cls, path: Path) -> Stains:
        path = Path(path)
        try:
            with path.open("rb") as file:
                content = json.loads(file.read(_MAX_FILE_BYTES))
        except (ValueError, RecursionError) as error:
            raise HistonucleiError(f"{path.name} is not a stains file ({error}).") from error
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise HistonucleiError(f"{path.name} is not a stains file saved by this program.")
        if content.get("format_version") != FORMAT_VERSION:
            raise HistonucleiError(f"{path.name} needs a newer version of napari-histonuclei.")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise HistonucleiError(
                f"{path.name} cannot be used: {first_problem(error)}."
            ) from error


# Ruifrok and Johnston's vectors, with the eosin that QuPath uses for H&E.
H_AND_E = Stains(
    names=("hematoxylin", "eosin"),
    vectors=((0.651, 0.701, 0.290), (0.216, 0.801, 0.558)),
    origin="standard H&E",
)
H_DAB = Stains(
    names=("hematoxylin", "DAB"),
    vectors=((0.651, 0.701, 0.290), (0.269, 0.568, 0.778)),
    origin="standard H-DAB",
)
PRESETS = {"H&E": H_AND_E, "H-DAB": H_DAB}
