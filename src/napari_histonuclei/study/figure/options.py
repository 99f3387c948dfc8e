"""What a figure shows, and how large it is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ...core.errors import HistonucleiError
from ...core.geometry import Extent, RegionLike, resolve_region, to_corner_coordinates
from ...core.grid import Bounds

MM_PER_INCH = 25.4
#: More than a whole journal page at 600 dpi.
MAX_PIXELS = 36_000_000
WIDTHS_MM = (40, 600)
RESOLUTIONS_DPI = (20, 2400)
#: As ``FigureOptions.overlay``, the density of nuclei.
DENSITY = "density"


@dataclass(frozen=True, kw_only=True)
class FigureOptions:
    #: A rectangle around this is shown. None is the whole slide.
    area: RegionLike | None = None
    #: The size in print, which the lettering is made to suit.
    width_mm: float = 170
    dpi: float = 300
    nuclei: bool = True
    #: Left out of the nuclei and of their density. An empty name stands for no class.
    hidden_classes: tuple[str, ...] = ()
    regions: bool = True
    region_names: bool = True
    #: DENSITY, or the name of an analysis that has a map.
    overlay: str | None = None
    legend: bool = True
    scale_bar: bool = True


class Frame(NamedTuple):
    """The rectangle of the slide that is shown, and its size in the figure."""

    bounds: Bounds
    width: int
    height: int

    @property
    def scale(self) -> float:
        """Level-0 pixels to one of the figure's."""
        return (self.bounds[2] - self.bounds[0]) / self.width

    @property
    def first_pixel(self) -> tuple[int, int]:
        """The x, y of the top left pixel, on the slide's grid of this scale."""
        x, y = (to_corner_coordinates(self.bounds[:2]) / self.scale).round().astype(int).tolist()
        return x, y


def plan_frame(slide: Extent, options: FigureOptions) -> Frame:
    """Work out the picture's size, and refuse one that is past the limits."""
    for value, (least, most), what in [
        (options.width_mm, WIDTHS_MM, "mm wide"),
        (options.dpi, RESOLUTIONS_DPI, "dpi"),
    ]:
        if not least <= value <= most:
            raise HistonucleiError(f"A figure can be from {least} to {most:,} {what}.")
    left, top, right, bottom = resolve_region(slide, options.area).bounds
    width = round(options.width_mm / MM_PER_INCH * options.dpi)
    scale = (right - left) / width
    height = max(1, round((bottom - top) / scale))
    if width * height > MAX_PIXELS:
        raise HistonucleiError(
            f"The figure would be {width:,} × {height:,} pixels, and the limit is "
            f"{MAX_PIXELS // 10**6} million. Choose a smaller width or a lower resolution."
        )
    # Slides are read on a grid that starts at their corner, so the frame moves onto it.
    left, top = (round((edge + 0.5) / scale) * scale - 0.5 for edge in (left, top))
    return Frame((left, top, left + width * scale, top + height * scale), width, height)
