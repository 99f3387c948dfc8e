"""What a file of annotations holds, before it is placed on a slide."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from shapely.geometry.base import BaseGeometry

LINES, TILES = "Lines", "Tiles"


class Origin(Enum):
    """Where a program puts (0, 0)."""

    PIXEL_CENTRE = "as we do"
    PIXEL_CORNER = "half a pixel before us"
    QUPATH = "the corner of the slide's bounds"
    #: Bare x and y between tabs: QuPath's points, or any other program's.
    PERHAPS_QUPATH = "either"


class Kind(Enum):
    """What a file says that an outline is."""

    CELL = "a cell or nucleus, whatever its size"
    DETECTION = "something that a program found: a nucleus, unless it is far too large"
    REGION = "a region, whatever its size"
    ANNOTATION = "something drawn: a region, unless it is the size of a nucleus"
    UNSTATED = "the file does not say"


DETECTED = (Kind.CELL, Kind.DETECTION)


class Outline(NamedTuple):
    """One object of a file."""

    #: Each is valid and has its holes. An outline with no area is a point.
    pieces: Sequence[BaseGeometry]
    class_name: str = ""
    name: str = ""
    kind: Kind = Kind.UNSTATED
    colour: str = ""
    id: str = ""
    score: float = np.nan
    by_model: bool = False
    #: True where a person chose the class of a model's object.
    classified: bool | None = None
    #: The layer that it was drawn in, for programs in which unnamed layers serve as classes.
    layer: str = ""


def is_persons(source: object) -> bool | None:
    """Read the ``class_source`` of our own exports. Anything else says nothing."""
    return {"person": True, "model": False}.get(str(source))


def point_rows(
    x: ArrayLike,
    y: ArrayLike,
    class_name: Any = "",
    score: Any = np.nan,
    by_model: Any = False,
    classified: Any = None,
) -> pd.DataFrame:
    """Make a table of points. ``classified`` says whether a person chose the class, if known."""
    columns = {"x": np.asarray(x, float), "y": np.asarray(y, float), "class": class_name}
    facts = {"score": score, "by_model": by_model, "classified": classified}
    table = pd.DataFrame(columns | facts)
    return table.astype({"class": str, "score": float, "by_model": bool, "classified": "boolean"})


def hex_colour(colour: Any) -> str:
    """Give ``#rrggbb`` for red, green and blue, a packed integer or hex; "" for anything else."""
    try:
        if isinstance(colour, int):
            return f"#{colour & 0xFFFFFF:06x}"
        channels = bytes.fromhex(colour.lstrip("#")) if isinstance(colour, str) else bytes(colour)
    except (TypeError, ValueError):
        return ""
    return f"#{channels[:3].hex()}" if len(channels) >= 3 else ""


@dataclass
class Found:
    """A file's points and outlines, in the file's own coordinates."""

    origin: Origin
    points: pd.DataFrame = field(default_factory=lambda: point_rows([], []))
    outlines: list[Outline] = field(default_factory=list)
    class_colours: dict[str, str] = field(default_factory=dict)
    #: How many objects of each other kind were passed over, such as LINES.
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    #: The image that the file names, if it does.
    image: str = ""
    in_microns: bool = False
    #: True for Fiji's tables, which are in the unit of the image's calibration and do not name it.
    unit_unstated: bool = False
    #: The objective power at which the positions were taken, if the file says.
    magnification: float | None = None
