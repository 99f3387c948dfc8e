"""Which declared pixel sizes can be believed."""

from __future__ import annotations

import math

from ..core.errors import HistonucleiError
from .source import PixelSize

#: The topic of warnings about the pixel size.
PIXEL_SIZE = "pixel size"
SMALLEST_MPP = 0.02
#: Screen and print resolutions (72 to 1,200 dpi) read as 353 to 21 µm.
LARGEST_DECLARED_MPP = 20.0

_MICRONS = {
    name: microns
    for microns, names in {
        1e-3: "nm nanometer",
        1.0: "µm μm um \\u00b5m micron microns micrometer",
        1e3: "mm millimeter",
        1e4: "cm centimeter",
        25400.0: "in inch",
        1e6: "m meter",
    }.items()
    for name in names.split()
}


def declared_pixel_size(x: object, y: object, unit: object, origin: str) -> PixelSize | None:
    """The pixel size from a file's own fields, or None if it is missing or implausible."""
    try:
        width, height = (float(str(side).replace(",", ".")) for side in (x, y or x))
        mpp = math.sqrt(width * height) * _MICRONS[str(unit).lower()]
    except (ValueError, KeyError):
        return None
    if SMALLEST_MPP <= mpp <= LARGEST_DECLARED_MPP and math.isclose(width, height, rel_tol=0.05):
        return PixelSize(mpp, f"from {origin}")
    return None


def given_pixel_size(mpp: float) -> PixelSize:
    if not SMALLEST_MPP <= mpp <= 1000:
        raise HistonucleiError(
            f"A pixel size of {mpp} µm is not possible. 40x is about 0.25 and 20x about 0.5."
        )
    return PixelSize(float(mpp), "set by you")
