"""Measurements in plain words, with their units."""

from __future__ import annotations

from collections.abc import Iterable

from .columns import AREA, NEAREST, NUCLEUS_SCORE, ORIENTATION, stain_columns

_OF_SHAPE = {
    AREA: "Area (µm²)",
    "length_um": "Length (µm)",
    "width_um": "Width (µm)",
    "circularity": "Circularity (1 is round)",
    "eccentricity": "Eccentricity (0 is round)",
    ORIENTATION: "Orientation (degrees)",
    NEAREST: "Nearest neighbour (µm)",
    NUCLEUS_SCORE: "Likeness to a nucleus (0 to 1)",
}
#: The longer ending comes first, since the shorter fits it too.
_OF_STAIN = {"_ring_mean": "around it", "_mean": "in the nucleus", "_sd": "unevenness"}


def measurement_titles(columns: Iterable[object]) -> dict[str, str]:
    """Give a title for each measurement of shape, and for each of a stain among ``columns``."""
    titles = dict(_OF_SHAPE)
    for name in stain_columns(columns):
        ending = next(one for one in _OF_STAIN if name.endswith(one))
        stain = name.removesuffix(ending).replace("_", " ")
        stain = "DAB" if stain == "dab" else stain.capitalize()
        titles[name] = f"{stain} {_OF_STAIN[ending]} (OD)"
    return titles
