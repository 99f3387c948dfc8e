"""What a file of annotations holds, before it is placed on a slide."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from shapely.geometry.base import BaseGeometry


class Origin(Enum):
    """Where a program puts (0, 0)."""

    PIXEL_CENTRE = "as we do"
    PIXEL_CORNER = "half a pixel before us"
    QUPATH = "the corner of the slide's bounds"
    #: Bare x and y between tabs: QuPath's points, or any other program's.
    PERHAPS_QUPATH = "either"


class Outline(NamedTuple):
    geometry: BaseGeometry
    name: str = ""
    #: True where the file says that it is a detected object; otherwise its size decides.
    detected: bool = False
    score: float = np.nan
    title: str = ""


def point_rows(
    x: ArrayLike,
    y: ArrayLike,
    name: Any = "",
    score: Any = np.nan,
    by_model: Any = False,
    classified: Any = False,
) -> pd.DataFrame:
    """``classified`` is true where a person chose the class of a model's point."""
    columns = {"x": np.asarray(x, float), "y": np.asarray(y, float), "class": name, "score": score}
    table = pd.DataFrame({**columns, "by_model": by_model, "classified": classified})
    return table.astype({"class": str, "score": float, "by_model": bool, "classified": bool})


@dataclass
class Found:
    origin: Origin
    points: pd.DataFrame = field(default_factory=lambda: point_rows([], []))
    outlines: list[Outline] = field(default_factory=list)
    #: For each point, the slide that it belongs to, if the file has several.
    images: list[str] = field(default_factory=list)
    in_microns: bool = False
    notes: list[str] = field(default_factory=list)
