"""The area of each class of a map, by region and by region class."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ...core.maps import SlideMap
from ...core.regions import Region
from .areas import Level, summary_areas
from .counts import ALL_CLASSES
from .searched import SearchedTissue

_COLUMNS = (
    *("level", "region", "region_class", "class", "area_mm2", "share"),
    *("tissue_mm2", "share_searched"),
)


def measure_map(
    class_map: SlideMap,
    regions: Sequence[Region],
    searched: SearchedTissue,
    slide_name: str,
    levels: Iterable[Level],
) -> pd.DataFrame:
    """Give a row for each area and class of the map, one of which is "all"."""
    rows = []
    for area in summary_areas(regions, searched.slide, levels):
        areas_mm2 = class_map.class_areas_mm2(area.shape)
        total = areas_mm2.sum()
        share_searched = searched.measure(area.shape).share
        for name, mm2 in [(ALL_CLASSES, total), *zip(class_map.classes, areas_mm2, strict=True)]:
            share = mm2 / total if total else np.nan
            rows.append((*area[:3], name, mm2, share, total, share_searched))
    table = pd.DataFrame(rows, columns=list(_COLUMNS))
    table = table.round({"area_mm2": 8, "share": 4, "tissue_mm2": 6, "share_searched": 4})
    table.insert(0, "slide", slide_name)
    return table.assign(model=class_map.model, mpp=class_map.mpp)
