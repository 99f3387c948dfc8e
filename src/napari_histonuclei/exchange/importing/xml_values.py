"""Numbers as annotation programs write them in XML."""

from __future__ import annotations

from collections.abc import Iterable
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray


def number(text: str | None) -> float:
    # ASAP and ImageScope write decimal commas in some countries.
    return float((text or "").replace(",", "."))


def vertices(elements: Iterable[Element]) -> NDArray[np.float64]:
    """Read the X and Y of each element, as an (N, 2) array."""
    texts = [element.attrib[axis].replace(",", ".") for element in elements for axis in "XY"]
    places = np.array(texts, float).reshape(-1, 2)
    if not np.isfinite(places).all():
        raise ValueError("a coordinate is not a number")
    return places
