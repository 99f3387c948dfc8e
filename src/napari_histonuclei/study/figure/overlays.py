"""Draw a slide's results over its picture. Each function gives its entries for the legend."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely
from matplotlib import colormaps, patheffects
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from shapely.geometry.base import BaseGeometry

from ...core.classes import NO_CLASS, as_rgb
from ...core.errors import HistonucleiError
from ...core.geometry import valid_area
from ...core.maps import SlideMap
from ...core.regions import Region
from ..state import SlideState
from .options import Frame
from .picture import Image, paint_dots, paint_map

POINTS_PER_INCH = 72
FONT_POINTS = 8
_DOT_UM = 4.5
_LARGEST_DOT_POINTS = 5
#: Smaller dots have no dark rim, which would hide their colour.
_RIMMED_DOT_POINTS = 2
#: More nuclei than this are painted into the picture, which keeps a PDF quick to open.
_MAX_VECTOR_DOTS = 30_000
_LINE_POINTS = 1.0
_SMALLEST_FONT_POINTS = 5
_LONGEST_NAME = 40
#: The colours of the density reach this percentile, so that one hot spot does not set the scale.
_DENSITY_PERCENTILE = 99.5

#: Gives ``#rrggbb`` for the names of classes, as ``StudyFolder.colours`` does.
Colours = Callable[[Iterable[str]], list[str]]
Entry = tuple[Artist, str]


def shortened(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def _palette(colours: Iterable[str]) -> Image:
    return np.array([as_rgb(colour) for colour in colours], np.uint8)


@dataclass(frozen=True)
class Overlays:
    """Draws on ``axes``, whose data are level-0 pixels, and paints on ``rgb``."""

    axes: Axes
    rgb: Image
    frame: Frame
    dpi: float
    colours: Colours

    def _points(self, slide_pixels: float) -> float:
        """Convert a length on the slide to typographic points in print."""
        return slide_pixels / self.frame.scale / self.dpi * POINTS_PER_INCH

    def class_map(self, class_map: SlideMap) -> list[Entry]:
        colours = self.colours(class_map.classes)
        shown = paint_map(self.rgb, self.frame, class_map, class_map.labels, _palette(colours))
        return [
            (Patch(facecolor=colour, alpha=0.7), name)
            for label, (name, colour) in enumerate(zip(class_map.classes, colours, strict=True), 1)
            if (shown == label).any()
        ]

    def density(self, state: SlideState, hidden: Sequence[str]) -> ScalarMappable:
        """Paint the density, on a scale that is the same for any part of the slide."""
        if not state.has_nuclei:
            raise HistonucleiError("There is no density to show. Detect nuclei first.")
        density = state.table.density(_labels(state, hidden))
        is_known = np.isfinite(density.values)
        high = np.percentile(density.values[is_known], _DENSITY_PERCENTILE) if is_known.any() else 0
        top = MaxNLocator(5).tick_values(0, max(high, 1))[-1]
        levels = np.rint(254 * (np.nan_to_num(density.values) / top).clip(0, 1))
        codes = np.where(is_known, levels + 1, 0).astype(np.uint8)
        palette = colormaps["viridis"](np.linspace(0, 1, 255), bytes=True)[:, :3]
        paint_map(self.rgb, self.frame, density, codes, palette)
        return ScalarMappable(Normalize(0, top), "viridis")

    def nuclei(self, state: SlideState, hidden: Sequence[str]) -> list[Entry]:
        points = state.table.select(self.frame.bounds)
        is_shown = ~np.isin(points.label, _labels(state, hidden))
        # Shuffled, so that where dots overlap no class is always on top.
        points = points[np.random.default_rng(0).permutation(np.flatnonzero(is_shown))]
        names = list(state.corrections.classes)
        colours = self.colours([*names, ""])  # the last serves NO_CLASS
        palette = _palette(colours)
        diameter = min(self._points(_DOT_UM / state.facts.require_mpp()), _LARGEST_DOT_POINTS)
        pixels = diameter / POINTS_PER_INCH * self.dpi
        if len(points) > _MAX_VECTOR_DOTS or pixels < 2:
            paint_dots(self.rgb, self.frame, points.xy, palette[points.label], pixels)
        else:
            self.axes.scatter(
                points["x"],
                points["y"],
                s=diameter**2,
                c=palette[points.label] / 255,
                edgecolors="black",
                linewidths=0.1 * diameter if diameter > _RIMMED_DOT_POINTS else 0,
            )
        present = np.unique(points.label).tolist()
        names.append("No class" if len(present) > 1 else "Nucleus")
        return [
            (_dot(colours[label]), names[label])
            for label in sorted(present, key=lambda label: label == NO_CLASS)
        ]

    def regions(self, regions: Sequence[Region], *, with_names: bool) -> list[Entry]:
        window = shapely.box(*self.frame.bounds)
        shown = [one for one in regions if (one.shape & window).area > 0]
        class_colours = self.colours(one.region_class for one in shown)
        entries: dict[tuple[str, str], Entry] = {}
        for region, class_colour in zip(shown, class_colours, strict=True):
            colour = region.colour or class_colour
            dashes: Literal["--", "-"] = "--" if region.is_excluded else "-"
            outline = region.shape.simplify(0.3 * self.frame.scale)
            for ring in shapely.get_rings(shapely.get_parts(outline)):
                x, y = shapely.get_coordinates(ring).T
                self.axes.plot(x, y, color=colour, linewidth=_LINE_POINTS, linestyle=dashes)
            if with_names:
                self._name(region.name, region.shape & window)
            if region.region_class:
                key = Patch(fill=False, edgecolor=colour, linewidth=_LINE_POINTS, linestyle=dashes)
                name = "Excluded" if region.is_excluded else region.region_class
                entries[name, colour] = (key, name)
        return list(entries.values())

    def _name(self, name: str, visible: BaseGeometry) -> None:
        """Write a name where its region is widest, smaller if need be, and within the picture."""
        name = shortened(name)
        widest = shapely.maximum_inscribed_circle([valid_area(visible)])[0]
        x, y = widest.coords[0]
        left, _, right, _ = self.frame.bounds
        letter_widths = 0.65 * max(len(name), 1)
        size = self._points(2 * widest.length) / letter_widths
        size = float(np.clip(size, _SMALLEST_FONT_POINTS, FONT_POINTS))
        half_width = size * letter_widths / 2 / self._points(1)
        self.axes.text(
            np.clip(x, left + half_width, right - half_width),
            y,
            name,
            fontsize=size,
            ha="center",
            va="center",
            clip_on=True,
            path_effects=[patheffects.withStroke(linewidth=size / 4, foreground="white")],
        )


def _dot(colour: str) -> Line2D:
    return Line2D([], [], linestyle="", marker="o", markersize=5, mfc=colour, mec="black", mew=0.4)


def _labels(state: SlideState, names: Sequence[str]) -> tuple[int, ...]:
    """Give the labels of those classes that the slide has. An empty name is no class."""
    labels = {name: state.corrections.class_list.label(name) for name in names}
    return tuple(label for name, label in labels.items() if label != NO_CLASS or not name)
