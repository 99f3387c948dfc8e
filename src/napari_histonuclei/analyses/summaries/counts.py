"""Counts and densities of nuclei, by region, by region class and by nucleus class."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.classes import MAX_CLASSES
from ...core.errors import HistonucleiError
from ...core.nuclei import Nuclei
from ...core.point_index import PointIndex
from ...core.regions import Region, included_regions
from ...slides.slide import open_slide
from ...slides.tissue import find_tissue
from ..measurement.columns import ON_EDGE, summarised_columns
from ..measurement.statistics import measurement_statistics
from ..scope import RegionsLike, as_regions
from .areas import UNCLASSIFIED, Level, summary_areas
from .searched import SearchedTissue, SearchRecord, searched_within

ALL_CLASSES = "all"
_COLUMNS = (
    *("level", "region", "region_class", "class", "nuclei", "share"),
    *("tissue_mm2", "nuclei_per_mm2", "share_searched"),
)


class CountedWith(NamedTuple):
    """What every row says of where its numbers came from."""

    slide: str
    model: str | None
    threshold: float | None
    mpp: float


def count_nuclei(
    nuclei: Nuclei,
    classes: Sequence[str],
    regions: Sequence[Region],
    searched: SearchedTissue,
    source: CountedWith,
    levels: Iterable[Level],
) -> pd.DataFrame:
    """Give a row for each area and class of nuclei, one of which is "all".

    A density leaves out any nucleus that a person placed beyond the tissue that was searched.
    Measured nuclei get their statistics too.
    """
    index = PointIndex(nuclei["x"], nuclei["y"])
    names = [UNCLASSIFIED, *classes]
    # Nuclei beyond the searched tissue get a second range of bins.
    bins = (nuclei.label + 1 + len(names) * ~searched.contains(nuclei.xy)).astype(np.uint8)
    listed = np.full(len(names), bool(classes))
    listed[0] &= bool((nuclei.label < 0).any())

    rows, statistics = [], []
    for area in summary_areas(regions, searched.slide, levels):
        inside = index.inside(area.shape)
        counts = np.bincount(bins[inside], minlength=2 * len(names))
        within, beyond = counts.reshape(2, -1)
        total = int(counts.sum())
        tissue_mm2, share_searched = searched.measure(area.shape)
        lines = [(ALL_CLASSES, total, within.sum())]
        lines += [(names[i], within[i] + beyond[i], within[i]) for i in np.flatnonzero(listed)]
        for name, count, in_tissue in lines:
            share = count / total if total else np.nan
            density = in_tissue / tissue_mm2 if tissue_mm2 else np.nan
            rows.append((*area[:3], name, count, share, tissue_mm2, density, share_searched))
        if summarised_columns(nuclei.columns):
            by_class = [inside[nuclei.label[inside] == i - 1] for i in np.flatnonzero(listed)]
            statistics += [measurement_statistics(nuclei, group) for group in (inside, *by_class)]

    table = pd.DataFrame(rows, columns=list(_COLUMNS))
    table = table.round({"share": 4, "tissue_mm2": 6, "nuclei_per_mm2": 1, "share_searched": 4})
    table.insert(0, "slide", source.slide)
    if statistics:
        table = table.join(pd.DataFrame(statistics))
    return table.assign(model=source.model, threshold=source.threshold, mpp=source.mpp)


def with_region_names(table: pd.DataFrame, regions: Sequence[Region]) -> pd.DataFrame:
    """Add each nucleus's ``region`` and ``region_class``: the smallest region that holds it."""
    largest_first = sorted(included_regions(regions), key=lambda region: -region.shape.area)
    if not largest_first:
        return table
    index = PointIndex(table["x"].to_numpy(), table["y"].to_numpy())
    holder = np.full(len(table), -1, np.int32)
    for number, region in enumerate(largest_first):
        holder[index.inside(region.shape)] = number
    names = pd.Categorical([region.name for region in largest_first])
    classes = pd.Categorical([region.region_class or None for region in largest_first])
    return table.assign(
        region=names.take(holder, allow_fill=True),
        region_class=classes.take(holder, allow_fill=True),
    )


def describe_search(
    table: pd.DataFrame, searched: SearchedTissue, regions: Sequence[Region], source: CountedWith
) -> None:
    """Put in a table's ``attrs`` what ``summarise`` needs to know."""
    table.attrs.update(source._asdict(), searched=SearchRecord.of(searched, regions))


def summarise(
    nuclei: pd.DataFrame,
    regions: RegionsLike = None,
    *,
    by: Level | Sequence[Level] | None = None,
    slide: Any = None,
) -> pd.DataFrame:
    """Count nuclei, and give their density, in each region and for each class.

    Parameters
    ----------
    nuclei : DataFrame
        From ``detect_nuclei``, ``measure_nuclei`` or ``Study.nuclei``, perhaps with rows removed or
        classes changed.
    regions : path, mapping or list of Region, optional
        As for ``detect_nuclei``. By default, the regions that the nuclei were found with.
    by : {"region", "region_class", "slide"} or a list of them, optional
        By default each region, or the whole slide if there are none.
    slide : path or Slide, optional
        Needed to place regions from a file. Needed too for a table from elsewhere, with ``x`` and
        ``y`` in level-0 pixels, which is then taken to cover all of the slide's tissue.

    Returns
    -------
    DataFrame
        A row for each area and ``class``, one of which is "all", with ``nuclei``, ``share``,
        ``tissue_mm2``, ``nuclei_per_mm2`` and ``share_searched``. Excluded regions have no row, and
        are left out of the others. Measured nuclei add ``nuclei_measured``, ``pleomorphism``, and
        ``mean_``, ``sd_``, ``p10_``, ``median_`` and ``p90_`` of each measurement, all without the
        nuclei that are cut by an edge. ``attrs`` holds the nuclei's ``warnings``.

    Examples
    --------
    >>> nuclei = detect_nuclei("case.svs", model="cnn-breast", regions="case.geojson")
    >>> summarise(nuclei, by="region_class")
    """
    facts = nuclei.attrs
    if slide is None and facts.get("slide_path") and _is_path(regions):
        slide = open_slide(facts["slide_path"], scene=facts.get("scene"))
    opened = None if slide is None else open_slide(slide, mpp=facts.get("mpp"))
    if "searched" in facts:
        searched, own_regions = SearchRecord(facts["searched"]).read()
    elif opened:
        size, own_regions = (opened.width, opened.height), []
        searched = searched_within(None, find_tissue(opened), size, opened.require_mpp())
    else:
        raise HistonucleiError("This table does not say what was searched. Give its slide too.")

    listed = own_regions
    if regions is not None:
        # What was excluded from the search is not held against it.
        listed = as_regions(regions, opened) + [one for one in own_regions if one.is_excluded]
    if by is None:
        by = "region" if included_regions(listed) else "slide"
    name = facts.get("slide", opened.name if opened else "")
    source = CountedWith(name, facts.get("model"), facts.get("threshold"), searched.mpp)
    points, classes = as_nuclei(nuclei)
    levels = [by] if isinstance(by, str) else by
    summary = count_nuclei(points, classes, listed, searched, source, levels)
    summary.attrs["warnings"] = list(facts.get("warnings", ()))
    return summary


def _is_path(regions: RegionsLike) -> bool:
    return isinstance(regions, str | os.PathLike)


def _numbers(table: pd.DataFrame, name: str) -> NDArray[np.floating]:
    """Give a column as floats, with NaN for whatever is not a number."""
    column = pd.to_numeric(table[name], errors="coerce")
    return column.to_numpy(np.float32 if column.dtype == np.float32 else float, na_value=np.nan)


def as_nuclei(table: pd.DataFrame) -> tuple[Nuclei, list[str]]:
    """Give a table's points with any measurements, and the names of its classes."""
    if not {"x", "y"} <= set(table.columns):
        raise HistonucleiError("The table of nuclei needs the columns x and y.")
    points = Nuclei.at(np.column_stack([_numbers(table, "x"), _numbers(table, "y")]))
    if not np.isfinite(points.xy).all():
        raise HistonucleiError("In the table of nuclei, an x or a y is not a number.")
    measured = [*summarised_columns(table.columns), *table.columns.intersection([ON_EDGE])]
    points = points.with_columns(**{name: _numbers(table, name) for name in measured})
    if "class" not in table:
        return points, []
    named = pd.Categorical(table["class"])
    if "" in named.categories:
        named = named.remove_categories([""])
    if len(named.categories) > MAX_CLASSES:
        raise HistonucleiError(f"The table of nuclei has more than {MAX_CLASSES} classes.")
    return points.with_columns(label=named.codes), [str(name) for name in named.categories]
