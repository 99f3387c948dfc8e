"""Convert a file's coordinates to one slide's pixels, and notice when they cannot be right."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.errors import HistonucleiError
from ...core.geometry import from_corner_coordinates
from ...slides.slide import Slide
from .found import Found, Origin
from .slide_names import names_of_slide

#: The pixel size that scanners call 40x.
_MPP_AT_40X = 0.25
#: In inches, centimetres or millimetres, a whole image measures less than this share of its pixels.
_CORNER_SHARE = 1 / 10
#: Points with fewer square pixels each than this are too crowded to be nuclei.
_LEAST_ROOM = 25
#: A few points within this many pixels of the origin are as unlikely.
_AT_THE_ORIGIN = 20
#: So many points would not all lie in one corner by chance.
_MANY_POINTS = 20


class Placement(NamedTuple):
    """The way from a file's coordinates to level-0 pixels."""

    scale: float
    shift: NDArray[np.float64]

    def to_slide(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        return xy * self.scale + self.shift


def find_placement(found: Found, slide: Slide, *, in_microns: bool) -> Placement:
    """Work out a file's unit and origin. What had to be assumed is added to its notes."""
    _note_other_image(found, slide)
    scale = 1.0
    if in_microns or found.in_microns:
        scale = 1 / slide.require_mpp()
    elif found.magnification:
        scale = _scale_from_magnification(found, found.magnification, slide)

    origin = found.origin
    if origin is Origin.PERHAPS_QUPATH:
        # The two readings differ by only half a pixel unless the slide has bounds.
        origin = Origin.QUPATH if any(slide.bounds_origin) else Origin.PIXEL_CENTRE
        if origin is Origin.QUPATH:
            found.notes.append(
                "Read as QuPath's points, which count from the scanned area's corner. If they "
                "count from the slide's corner, undo, and save the table with commas."
            )
    start = np.array(slide.bounds_origin if origin is Origin.QUPATH else (0, 0), float)
    return Placement(
        scale, start if origin is Origin.PIXEL_CENTRE else from_corner_coordinates(start)
    )


def _note_other_image(found: Found, slide: Slide) -> None:
    if found.image and not names_of_slide([found.image], slide):
        found.notes.append(f"The file is for {found.image}. Check that this is {slide.name}.")


def _scale_from_magnification(found: Found, magnification: float, slide: Slide) -> float:
    """Undo HoVer-Net's resizing, which goes by the scanner's nominal objective power."""
    if slide.mpp is None:
        found.notes.append(f"The positions are for a {magnification:g}x scan. Check that this is.")
        return 1.0
    slide_magnification = 40 * 2.0 ** round(math.log2(_MPP_AT_40X / slide.mpp))
    if slide_magnification != magnification:
        found.notes.append(
            f"The positions are at {magnification:g}x, and were scaled to this slide's "
            f"{slide_magnification:g}x."
        )
    return slide_magnification / magnification


def check_unstated_unit(found: Found, slide: Slide, file_name: str) -> None:
    """Refuse points that cannot be in pixels, and note those that may well be in µm."""
    xy = found.points[["x", "y"]].to_numpy()
    if not len(xy):
        return
    farthest, size = np.abs(xy).max(axis=0), np.array([slide.width, slide.height])
    in_corner = (farthest < _CORNER_SHARE * size).all()
    crowded = farthest.max() < _AT_THE_ORIGIN or farthest.prod() / len(xy) < _LEAST_ROOM
    if in_corner and crowded:
        raise HistonucleiError(
            f"The positions in {file_name} are not in pixels: all lie within "
            f"{farthest.max():.3g} of the corner. Fiji measures in inches or centimetres if the "
            "image has a printing resolution. Choose Analyze > Set Scale > Click to Remove Scale, "
            "and measure again."
        )
    fit_as_microns = slide.mpp and slide.mpp < 0.75 and (farthest <= size * slide.mpp).all()
    if fit_as_microns and len(xy) >= _MANY_POINTS:
        found.notes.append(
            "The points all lie in the top left of the slide. If the image was calibrated in "
            "Fiji, undo, and import them as µm."
        )
