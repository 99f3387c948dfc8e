"""File > Open Sample."""

from __future__ import annotations

from napari.utils.notifications import show_info

from ..core.errors import HistonucleiError
from ..slides.samples import skin_slide, synthetic_slide
from .reader import LayerData, read_slides


def synthetic() -> list[LayerData]:
    return read_slides(str(synthetic_slide()))


def skin() -> list[LayerData]:
    try:
        path = skin_slide()
    except HistonucleiError as error:
        show_info(f"{error} This is the synthetic slide instead.")
        return synthetic()
    return read_slides(str(path))
