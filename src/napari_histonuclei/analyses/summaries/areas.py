"""The areas that a summary has rows for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, get_args

import pandas as pd
import shapely
from shapely.geometry.base import BaseGeometry

from ...core.errors import HistonucleiError
from ...core.geometry import valid_area
from ...core.regions import Region, excluded_area, included_regions

Level = Literal["region", "region_class", "slide"]
LEVELS: tuple[Level, ...] = get_args(Level)
WHOLE_SLIDE = "Whole slide"
UNCLASSIFIED = "unclassified"


class Area(NamedTuple):
    level: Level
    region: str
    region_class: str
    #: On the slide, and without what is excluded.
    shape: BaseGeometry


def summary_areas(
    regions: Sequence[Region], slide: BaseGeometry, levels: Iterable[Level]
) -> Iterator[Area]:
    """List the areas of each level. Regions of one class that overlap are counted once."""
    included = included_regions(regions)
    allowed = slide - excluded_area(regions)
    shapely.prepare(allowed)

    def clipped(shape: BaseGeometry) -> BaseGeometry:
        inside = shape if allowed.contains(shape) else shape & allowed
        is_area = inside.geom_type in ("Polygon", "MultiPolygon")  # then mending only takes time
        return inside if is_area else valid_area(inside)

    for level in levels:
        if level == "slide":
            yield Area(level, WHOLE_SLIDE, "", allowed)
        elif level == "region":
            for region in included:
                yield Area(level, region.name, region.region_class, clipped(region.shape))
        elif level == "region_class":
            for name, shapes in _by_class(included):
                yield Area(level, f"All {name}", name, clipped(shapely.union_all(shapes)))
        else:
            raise HistonucleiError(f"Summarise by {', '.join(LEVELS)}, not by '{level}'.")


def _by_class(regions: Sequence[Region]) -> Iterable[tuple[str, list[BaseGeometry]]]:
    classes: dict[str, tuple[str, list[BaseGeometry]]] = {}
    for region in regions:
        name = region.region_class or UNCLASSIFIED
        classes.setdefault(name.casefold(), (name, []))[1].append(region.shape)
    return classes.values()


def region_tables(summary: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split a summary of all levels into the tables of regions and of region classes.

    Where there are no regions to count in, the whole slide stands for one.
    """
    tables = {level: summary[summary["level"] == level].drop(columns="level") for level in LEVELS}
    if tables["region"].empty:
        return {"regions": tables["slide"]}
    by_class = tables["region_class"].drop(columns="region")
    return {"regions": tables["region"], "region_classes": by_class}
