"""Which declared pixel sizes can be believed."""

from __future__ import annotations

import math

from ..core.errors import HistonucleiError
from ..core.warnings import ResultWarning
from .source import PixelSize, Source

#: The topic of warnings about the pixel size.
PIXEL_SIZE = "pixel size"
SMALLEST_MPP = 0.02
#: Screen and print resolutions (72 to 1,200 dpi) read as 353 to 21 µm.
LARGEST_DECLARED_MPP = 20.0
#: No scanner is this fine, but 20x and 40x read so when millimetres are taken for centimetres.
_FINEST_BELIEVED_MPP = 0.06
#: A scanner's pixel size times its magnification is about this, give or take the factor.
_MPP_AT_1X, _MAGNIFICATION_SLACK = 10.0, 1.6
#: Two sizes in one file may differ by this share through rounding.
_AGREEMENT = 0.1
#: JPEG keeps its dpi in 16 bits, so 101,600 (0.25 µm) is stored as 36,064.
_JPEG_DPI_RANGE = 1 << 16
_INCH_UM = 25400.0
_USUAL_20X = (0.42, 0.52)

_MICRONS = {
    name: microns
    for microns, names in {
        1e-3: "nm nanometer",
        1.0: "µm μm um \\u00b5m micron microns micrometer",
        1e3: "mm millimeter",
        1e4: "cm centimeter",
        _INCH_UM: "in inch",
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


def adopt_pixel_size(
    source: Source,
    size: PixelSize | None,
    *,
    second: PixelSize | None = None,
    magnification: str | None = None,
    may_be_placeholder: bool = False,
) -> None:
    """Give a source the pixel size that its file states, with any doubt about it.

    ``second`` and ``magnification`` are what the file says elsewhere. ``may_be_placeholder`` is
    for a field in which writers put 1 µm when they know no size.
    """
    if size is None:
        return
    if size.mpp < _FINEST_BELIEVED_MPP:
        source.rejected_pixel_size = f"the file says {size.mpp:.3g} µm, finer than any scanner"
        return
    source.pixel_size = size
    nominal = _nominal_mpp(magnification)
    if second and not math.isclose(second.mpp, size.mpp, rel_tol=_AGREEMENT):
        doubt, likely = f"the file also states {second.mpp:.3g} µm", second.mpp
    elif nominal and max(nominal / size.mpp, size.mpp / nominal) > _MAGNIFICATION_SLACK:
        doubt, likely = f"the file also states {magnification}x, or {nominal:.2g} µm", nominal
    elif may_be_placeholder and math.isclose(size.mpp, 1):
        doubt, likely = "programs write exactly that when they know no size", None
    else:
        return
    text = f"The pixel size of {size.mpp:.3g} µm may be wrong: {doubt}. Check it."
    source.warnings += (ResultWarning(PIXEL_SIZE, text, likely),)


def _nominal_mpp(magnification: str | None) -> float | None:
    try:
        return _MPP_AT_1X / float(magnification or 0)
    except (ValueError, ZeroDivisionError):
        return None


def jpeg_density_overflowed(dpi: float) -> bool:
    """Whether a JPEG's dpi may be what is left of a number that was too large for its field."""

    def is_round(density: float) -> bool:
        rounded = round(_INCH_UM / density, 2)
        return rounded > 0 and abs(_INCH_UM / rounded - density) <= 1

    if is_round(dpi):
        return False
    is_20x = _USUAL_20X[0] <= _INCH_UM / dpi <= _USUAL_20X[1]
    return not is_20x or any(is_round(dpi + turns * _JPEG_DPI_RANGE) for turns in (1, 2, 3))


def given_pixel_size(mpp: float) -> PixelSize:
    """A pixel size that a person gave, which is refused only if it is impossible."""
    if not SMALLEST_MPP <= mpp <= 1000:
        raise HistonucleiError(
            f"A pixel size of {mpp} µm is not possible. 40x is about 0.25 and 20x about 0.5."
        )
    return PixelSize(float(mpp), "set by you")
