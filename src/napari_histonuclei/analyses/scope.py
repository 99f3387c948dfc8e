"""What an analysis works on: a slide, its tissue, and the regions to keep to and to leave out."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ..core.errors import HistonucleiError
from ..core.geometry import USUAL_MPP, RegionLike, as_shape, resolve_region, valid_area
from ..core.regions import Region, excluded_area, included_regions, with_distinct_names
from ..slides.slide import Slide
from ..slides.source import UNREADABLE
from ..slides.tissue import TissueMask, find_tissue

#: A file or a folder of files named after the slides, shapes by name, or regions.
RegionsLike = str | os.PathLike[str] | Mapping[str, RegionLike] | Iterable[Region] | None


@dataclass(frozen=True, eq=False)
class Scope:
    slide: Slide
    tissue: TissueMask
    #: With distinct names. Excluded regions are among them.
    regions: tuple[Region, ...]
    #: What is analysed, wherever it holds tissue.
    area: BaseGeometry

    @property
    def slide_size(self) -> tuple[int, int]:
        return self.slide.width, self.slide.height

    def area_mm2(self, shape: BaseGeometry) -> float:
        """Measure a shape; only roughly, if the slide has no pixel size."""
        return shape.area * ((self.slide.mpp or USUAL_MPP) / 1000) ** 2

    @cached_property
    def possible_tissue(self) -> TissueMask:
        """The tissue, and whatever could not be read, which is tried again and then reported."""
        return with_unreadable(self.tissue, self.slide)


def with_unreadable(tissue: TissueMask, slide: Slide) -> TissueMask:
    """Add to a mask what could not be read, since that may be tissue too."""
    unreadable = slide.overview.gaps == UNREADABLE
    if unreadable.any() and tissue.scale == slide.overview.scale:
        return TissueMask(tissue.mask | unreadable, tissue.scale, tissue.warnings)
    return tissue


def make_scope(
    slide: Slide,
    *,
    region: RegionLike | None = None,
    regions: RegionsLike = None,
    tissue: TissueMask | None = None,
) -> Scope:
    """Limit an analysis to the part of ``regions`` that lies in ``region`` and is not excluded."""
    slide.require_brightfield()
    listed = tuple(as_regions(regions, slide))
    area = resolve_region(slide, region)
    if included := included_regions(listed):
        area = valid_area(area & shapely.union_all([one.shape for one in included]))
        if area.is_empty:
            raise HistonucleiError(f"The regions lie outside the part of {slide.name} asked for.")
    if len(included) < len(listed):
        area = valid_area(area - excluded_area(listed))
        if area.is_empty:
            raise HistonucleiError(f"Everything that was asked for on {slide.name} is excluded.")
    return Scope(slide, tissue or find_tissue(slide), listed, area)


def as_regions(regions: RegionsLike, slide: Slide | None) -> list[Region]:
    """Read regions however they were given, and see that each has a name of its own."""
    if regions is None:
        return []
    if isinstance(regions, str | os.PathLike):
        return with_distinct_names(_read_regions(Path(regions).expanduser(), slide))
    if isinstance(regions, Region | BaseGeometry):
        listed = [_as_region(regions)]
    elif isinstance(regions, Mapping):
        listed = [replace(_as_region(one), name=str(name)) for name, one in regions.items()]
    else:
        listed = [_as_region(one) for one in regions]
    return with_distinct_names(listed)


def _as_region(given: Region | RegionLike) -> Region:
    """Make a region with a valid shape, which one that was drawn by hand may not have."""
    if not isinstance(given, Region):
        return Region(as_shape(given))
    return given if given.shape.is_valid else replace(given, shape=valid_area(given.shape))


def _read_regions(path: Path, slide: Slide | None) -> list[Region]:
    # Here, so that an analysis without a file of regions does not wait for the readers.
    from ..exchange.importing.reading import read_regions
    from ..exchange.importing.slide_names import regions_file_for

    if slide is None or (path.is_dir() and slide.path is None):
        raise HistonucleiError(f"Give the slide's file too, so that {path.name} can be placed.")
    if slide.path and path.is_dir():
        path = regions_file_for(path, slide.path)
    return read_regions(path, slide)


def tissue_digest(tissue: TissueMask) -> str:
    """Give a short text that changes with the mask."""
    return hashlib.sha256(np.packbits(tissue.mask).tobytes()).hexdigest()[:16]
