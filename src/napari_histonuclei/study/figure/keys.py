"""What lets a reader interpret a figure: its scale bar, its legend and its colour bar."""

from __future__ import annotations

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar  # type: ignore[import-untyped]

from .options import Frame
from .overlays import POINTS_PER_INCH, Entry, shortened

_BAR_SHARE = 0.25
_BAR_POINTS = 2.5
#: In inches: the colour bar's strip with its lettering, the bar itself, and the room around things.
COLOUR_BAR_STRIP = 0.5
_COLOUR_BAR_SIZE = (2.6, 0.09)
_PADDING = 0.04


def round_length_um(longest: float) -> float:
    """Give the longest length that fits, of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(longest))
    return max(factor * power for factor in (1, 2, 5) if factor * power <= longest * (1 + 1e-9))


def add_scale_bar(axes: Axes, frame: Frame, mpp: float, dpi: float) -> None:
    length = round_length_um(_BAR_SHARE * frame.width * frame.scale * mpp)
    bar = AnchoredSizeBar(
        axes.transData,
        length / mpp,
        f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm",
        "lower right",
        pad=0.35,
        borderpad=0.5,
        size_vertical=_BAR_POINTS / POINTS_PER_INCH * dpi * frame.scale,
        label_top=True,
    )
    bar.size_bar.get_children()[0].set_linewidth(0)  # an outline would lengthen the bar
    bar.patch.set(linewidth=0, alpha=0.85)
    axes.add_artist(bar)


def add_legend(figure: Figure, entries: Sequence[Entry], above: float) -> float:
    """Put a legend ``above`` the figure's foot, and return its height. Both are in inches."""
    anchor = ScaledTranslation(0, above + _PADDING, figure.dpi_scale_trans)
    columns = min(len(entries), 8)
    while True:
        legend = figure.legend(
            [key for key, _ in entries],
            [""] * len(entries),
            loc="lower center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=figure.transFigure + anchor,
            ncols=columns,
            frameon=False,
            borderaxespad=0,
            handlelength=1.2,
            handletextpad=0.5,
            columnspacing=1.4,
        )
        # Set afterwards, because matplotlib drops a label that begins with an underscore.
        for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
            text.set_text(shortened(name))
        extent = legend.get_window_extent()
        if columns == 1 or extent.width <= figure.bbox.width:
            return float(extent.height / figure.dpi + 2 * _PADDING)
        legend.remove()
        columns -= 1


def add_colour_bar(figure: Figure, scale: ScalarMappable, label: str) -> None:
    """Fill the strip at the figure's foot."""
    width, height = figure.get_size_inches()
    length, thickness = min(_COLOUR_BAR_SIZE[0], 0.75 * width), _COLOUR_BAR_SIZE[1]
    bottom = COLOUR_BAR_STRIP - thickness - _PADDING
    axes = figure.add_axes(
        (0.5 - length / width / 2, bottom / height, length / width, thickness / height)
    )
    bar = figure.colorbar(scale, axes, orientation="horizontal", extend="max", format="{x:,.0f}")
    bar.set_label(label, labelpad=2)
    axes.locator_params(nbins=max(1, int(2 * length) - 1))
    axes.tick_params(length=2, pad=2)
