"""Regions: named, classified areas of a slide, which every analysis can be limited to."""

from __future__ import annotations

import hashlib
import itertools
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from shapely.geometry.base import BaseGeometry

from .geometry import join_areas, valid_area

#: The class of regions that are taken out of every count, map and training.
EXCLUDE = "Exclude"
#: The class of a band along another region's edge.
MARGIN = "Margin"
#: QuPath's name for that class.
QUPATH_IGNORE = "Ignore*"


def new_region_id() -> str:
    """Make an id in the form that QuPath gives its objects, so that it survives a round trip."""
    return str(uuid.uuid4())


@dataclass(frozen=True)
class Region:
    """An area of a slide, which may have holes and several pieces.

    Attributes
    ----------
    shape : shapely geometry
        In level-0 pixels, with whole numbers at pixel centres.
    name : str
        Shown on the slide and in tables.
    region_class : str
        Such as "Tumour", or "Exclude"; empty for none.
    colour : str
        As ``#rrggbb``; empty for the usual colour of its class.
    id : str
        Stays the same when the region is renamed, reclassified or reshaped.
    """

    shape: BaseGeometry
    name: str = ""
    region_class: str = ""
    colour: str = ""
    id: str = field(default_factory=new_region_id)

    @property
    def is_excluded(self) -> bool:
        return is_exclusion(self.region_class)


def is_exclusion(region_class: str) -> bool:
    """Tell whether a class takes its regions out of every analysis."""
    return region_class.casefold() in (EXCLUDE.casefold(), QUPATH_IGNORE.casefold())


def included_regions(regions: Iterable[Region]) -> list[Region]:
    """List the regions that are counted in, which is all but the excluded."""
    return [region for region in regions if not region.is_excluded]


def excluded_area(regions: Iterable[Region]) -> BaseGeometry:
    """Join the regions that are excluded. The result is empty if there are none."""
    return join_areas([region.shape for region in regions if region.is_excluded])


def with_distinct_names(regions: Sequence[Region], taken: Iterable[str] = ()) -> list[Region]:
    """Name the regions that have no name, and number those whose name is already in use."""
    used = {name.casefold() for name in taken}
    given = {region.name.casefold() for region in regions}
    last_number: dict[str, int] = {}
    named = []
    for region in regions:
        name = region.name
        if not name or name.casefold() in used:
            stem = name or region.region_class or "Region"
            for number in itertools.count(last_number.get(stem, 1 if name else 0) + 1):
                name = f"{stem} {number}"
                if name.casefold() not in used and name.casefold() not in given:
                    break
            last_number[stem] = number
        used.add(name.casefold())
        named.append(replace(region, name=name))
    return named


def band_around(shape: BaseGeometry, *, outside: float, inside: float) -> BaseGeometry:
    """Make a band along a shape's edge, reaching so many level-0 pixels out and in."""
    return valid_area(shape.buffer(outside) - shape.buffer(-inside))


def regions_digest(regions: Iterable[Region]) -> str:
    """Give a digest that changes with any region's shape, name or class, but not its colour."""
    digest = hashlib.sha256()
    for region in regions:
        digest.update(repr((region.name, region.region_class)).encode() + region.shape.wkb)
    return digest.hexdigest()[:16]
