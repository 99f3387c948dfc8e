"""Write regions as QuPath's annotations."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import shapely

from ..core.classes import as_rgb
from ..core.errors import HistonucleiError
from ..core.geometry import to_corner_coordinates, valid_area
from ..core.regions import QUPATH_IGNORE, Region
from .qupath import REGION_METADATA, classification, write_features


def export_regions(
    regions: Iterable[Region],
    path: str | Path,
    *,
    origin: tuple[int, int] = (0, 0),
    class_colours: Mapping[str, str] | None = None,
) -> None:
    """Write regions as GeoJSON annotations for QuPath, with their ids, names, classes and colours.

    Parameters
    ----------
    regions : iterable of Region
        The class "Exclude" is written as QuPath's ``Ignore*``.
    path : str or Path
        Ends in ``.geojson`` or ``.json``.
    origin : (int, int)
        The slide's ``bounds_origin``, from which QuPath counts.
    class_colours : mapping, optional
        From the name of a class to ``#rrggbb``.

    Examples
    --------
    >>> slide = open_slide("case.svs")
    >>> regions = read_regions("case.xml", slide)
    >>> export_regions(regions, "case.geojson", origin=slide.bounds_origin)
    """
    path = Path(path)
    if path.suffix.lower() not in (".geojson", ".json"):
        raise HistonucleiError(f"Cannot export regions to {path.name}: end the name in .geojson.")
    write_features([[_feature(region, origin, class_colours or {}) for region in regions]], path)


def _feature(region: Region, origin: tuple[int, int], class_colours: Mapping[str, str]) -> str:
    properties: dict[str, Any] = {"objectType": "annotation", "metadata": REGION_METADATA}
    if region.name:
        properties["name"] = region.name
    if region.colour:
        properties["color"] = as_rgb(region.colour)
    if region.region_class:
        name = QUPATH_IGNORE if region.is_excluded else region.region_class
        properties["classification"] = classification(name, class_colours.get(region.region_class))
    moved = shapely.transform(region.shape, lambda xy: to_corner_coordinates(xy) - origin)
    geometry = shapely.geometry.mapping(valid_area(moved))
    return json.dumps(
        {"type": "Feature", "id": region.id, "geometry": geometry, "properties": properties}
    )
