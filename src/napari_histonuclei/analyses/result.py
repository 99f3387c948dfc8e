"""What any analysis gives: nuclei, a map and tables, with a record of how they were made."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import shapely
from pydantic import BaseModel, ConfigDict
from shapely.geometry.base import BaseGeometry

from ..core.maps import SlideMap
from ..core.warnings import ResultWarning
from ..stains.vectors import Stains

NO_TISSUE = "no tissue found"
PARTLY_UNREAD = "partly unread"
#: The one reason for naming no subtype that withholds nothing.
MIXTURE = "it is a mixture of tissues: see their shares"

Row = dict[str, Any]


class Provenance(BaseModel):
    """What a result was made from, which tells later whether it is still up to date."""

    model_config = ConfigDict(frozen=True, protected_namespaces=())

    analysis: str
    model: str = ""
    model_digest: str = ""
    mpp: float | None = None
    #: Whether it kept to the slide's regions. If not, only the excluded ones mattered.
    in_regions: bool = False
    #: Whether it gave each region an answer, which does not follow a later change to the region.
    judges_regions: bool = False
    regions_digest: str = ""
    tissue_digest: str = ""
    warnings: tuple[ResultWarning, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """Each kind of result that it holds is stored, exported and drawn by shared code."""

    provenance: Provenance
    #: The result in a sentence or two.
    message: str
    #: For the summary of a cohort: one row, or one for each region.
    rows: list[Row]
    #: Where it looked, and the part of that which could not be read.
    searched: BaseGeometry
    unread: BaseGeometry = field(default_factory=shapely.Polygon)
    nuclei: pd.DataFrame | None = None
    map: SlideMap | None = None
    stains: Stains | None = None
    #: By name. "regions" has a row for each region, and "region_classes" for each class of them.
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


def status_columns(*, has_tissue: bool, has_unread: bool) -> Row:
    """Give a summary row's ``status``, with its ``error`` if it has one."""
    if has_unread:
        return {"status": PARTLY_UNREAD, "error": "Part of the file is damaged or out of reach."}
    return {"status": "ok" if has_tissue else NO_TISSUE}


def area_columns(tissue_mm2: float, unread_mm2: float) -> Row:
    """Give a summary row's status and areas."""
    status = status_columns(has_tissue=tissue_mm2 > 0, has_unread=unread_mm2 > 0)
    return status | {"tissue_mm2": round(tissue_mm2, 6), "unread_mm2": round(unread_mm2, 6)}
