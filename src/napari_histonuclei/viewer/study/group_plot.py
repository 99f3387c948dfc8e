"""Plot one figure of a study by group: a point for each row, and a line at each median."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from ...analyses.summaries.areas import UNCLASSIFIED, WHOLE_SLIDE
from ...analyses.summaries.counts import ALL_CLASSES
from ...core.wording import describe_count
from ...study.status import OK
from .result_rows import heading, is_share

#: Of the distance between two groups.
_GROUP_WIDTH = 0.7
_WHOLE_SLIDE_COLOUR = "#546e7a"
#: Shapes tell classes apart in print, and for readers who cannot tell red from green.
_MARKERS = "os^Dv"
_HEADROOM = 1.08


def plot_by_group(
    figure: Figure,
    rows: pd.DataFrame,
    column: str,
    class_name: str,
    colours: Callable[[list[str]], list[str]],
) -> None:
    """Draw one class's rows. Those that are not up to date are left out, and counted beneath."""
    figure.clear()
    usable = rows[(rows["class"] == class_name) & (rows["status"] == OK)].dropna(subset=column)
    no_group = "No group" if rows["group"].any() else "All slides"
    areas = usable["region_class"].mask(usable["region_class"] == "", UNCLASSIFIED)
    areas = areas.mask(usable["region"] == WHOLE_SLIDE, WHOLE_SLIDE)
    usable = usable.assign(group=usable["group"].replace("", no_group), area=areas)
    groups, names = sorted(set(usable["group"])), list(dict.fromkeys(usable["area"]))

    axes, width = figure.subplots(), _GROUP_WIDTH / max(1, len(names))
    keys = []
    for number, (name, own_colour) in enumerate(zip(names, colours(names), strict=True)):
        colour = _WHOLE_SLIDE_COLOUR if name in (WHOLE_SLIDE, UNCLASSIFIED) else own_colour
        marker = _MARKERS[number % len(_MARKERS)]
        for group, own in usable[usable["area"] == name].groupby("group"):
            values = own[column].to_numpy(float)
            centre = groups.index(str(group)) + (number - (len(names) - 1) / 2) * width
            spread = np.linspace(-width / 4, width / 4, len(values) + 2)[1:-1]
            points = axes.scatter(centre + spread, values, color=colour, marker=marker)
            axes.hlines(np.median(values), centre - width / 3, centre + width / 3, color="black")
        keys.append(points)
    axes.set_xticks(range(len(groups)), groups, parse_math=False)
    axes.set_xlim(-0.5, max(1, len(groups)) - 0.5)
    figures = usable[column].to_numpy(float)
    axes.set_ylim(_HEADROOM * figures.min(initial=0), _HEADROOM * figures.max(initial=0) or 1)
    axes.yaxis.set_major_formatter(
        PercentFormatter(1) if is_share(column) else StrMethodFormatter("{x:,g}")
    )
    of_class = "" if class_name == ALL_CLASSES else f"\n{class_name}"
    axes.set_ylabel(heading(column) + of_class, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    if keys:
        legend = figure.legend(keys, names, loc="outside right upper", frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)

    shown = usable["slide_id"].nunique()
    caption = f"{describe_count(shown, 'slide')}. Lines are medians."
    if left_out := rows["slide_id"].nunique() - shown:
        caption += f"\n{left_out:,} more are not up to date, or have no value."
    if warned := usable.loc[usable["warnings"].fillna("") != "", "slide_id"].nunique():
        caption += f"\nThe table has warnings for {warned:,} of those shown."
    axes.set_xlabel(caption, size="small")
