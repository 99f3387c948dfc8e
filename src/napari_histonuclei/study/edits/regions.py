"""Draw, reshape, rename, reclassify and delete regions."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from ...core.classes import NO_CLASS, find_class
from ...core.errors import HistonucleiError
from ...core.geometry import valid_area, whole_slide
from ...core.maps import SlideMap
from ...core.regions import (
    EXCLUDE,
    MARGIN,
    Region,
    band_around,
    is_exclusion,
    new_region_id,
    with_distinct_names,
)
from ..history import Edit
from ..state import SlideState


def region_classes(regions: Iterable[Region]) -> list[str]:
    """List the classes in use, each in its first spelling."""
    spellings: dict[str, str] = {}
    for region in regions:
        spellings.setdefault(region.region_class.casefold(), region.region_class)
    return [name for name in spellings.values() if name]


def _known_spelling(state: SlideState, name: str) -> str:
    known = region_classes(state.regions)
    label = find_class(known, name := name.strip())
    return EXCLUDE if is_exclusion(name) else name if label == NO_CLASS else known[label]


def _on_slide(state: SlideState, shape: BaseGeometry) -> BaseGeometry:
    return valid_area(valid_area(shape) & whole_slide(state.facts))


def _to(state: SlideState, regions: Iterable[Region]) -> Edit:
    return Edit(regions=(state.regions, tuple(regions)))


def add(state: SlideState, regions: Iterable[Region]) -> Edit:
    """Add regions, each with a name of its own. One with the id of an old one takes its place."""
    new = {}
    for region in regions:
        shape = _on_slide(state, region.shape)
        if shape.is_empty:
            raise HistonucleiError("A region must enclose some of the slide.")
        region_class = _known_spelling(state, region.region_class)
        if region.id in new:
            region = replace(region, id=new_region_id())
        new[region.id] = replace(region, shape=shape, region_class=region_class)
    taken = [old.name for old in state.regions if old.id not in new]
    named = {one.id: one for one in with_distinct_names(list(new.values()), taken)}
    in_old_places = [named.pop(old.id, old) for old in state.regions]
    return _to(state, [*in_old_places, *named.values()])


def _change(state: SlideState, ids: Collection[str], **changes: Any) -> Edit:
    return _to(state, (replace(one, **changes) if one.id in ids else one for one in state.regions))


def reshape(state: SlideState, shapes: Mapping[str, BaseGeometry]) -> Edit:
    """Give regions, by id, other shapes. One that is left with no area is deleted."""
    regions = [
        replace(one, shape=_on_slide(state, shapes[one.id])) if one.id in shapes else one
        for one in state.regions
    ]
    return _to(state, (one for one in regions if not one.shape.is_empty))


def rename(state: SlideState, region_id: str, name: str) -> Edit:
    taken = [one.name for one in state.regions if one.id != region_id]
    if not (name := name.strip()) or find_class(taken, name) != NO_CLASS:
        raise HistonucleiError("Give the region a name that no other region on the slide has.")
    return _change(state, [region_id], name=name)


def reclassify(state: SlideState, ids: Collection[str], region_class: str) -> Edit:
    """Give regions a class, and with it that class's colour."""
    return _change(state, ids, region_class=_known_spelling(state, region_class), colour="")


def recolour(state: SlideState, ids: Collection[str], colour: str) -> Edit:
    return _change(state, ids, colour=colour)


def delete(state: SlideState, ids: Collection[str]) -> Edit:
    return _to(state, (one for one in state.regions if one.id not in ids))


def rename_class(state: SlideState, old: str, new: str) -> Edit:
    """Rename a class, merge it into one that has the new name, or with no name remove it."""
    ids = {one.id for one in state.regions if one.region_class.casefold() == old.casefold()}
    if new.strip().casefold() == old.casefold() and not is_exclusion(old):
        return _change(state, ids, region_class=new.strip())
    return reclassify(state, ids, new)


def region_from_map(class_map: SlideMap, class_name: str) -> Region:
    """Outline one class of a map, without specks. It can take a second, so it is no edit itself."""
    return Region(class_map.class_shape(class_name), region_class=class_name)


def add_band(state: SlideState, ids: Collection[str], outside_um: float, inside_um: float) -> Edit:
    """Add a band along the edge of some regions taken together, such as an invasive margin."""
    chosen = [one for one in state.regions if one.id in ids]
    if not chosen or outside_um + inside_um <= 0:
        raise HistonucleiError("Select a region, and give the band a width.")
    mpp = state.facts.require_mpp()
    together = shapely.union_all([one.shape for one in chosen])
    band = band_around(together, outside=outside_um / mpp, inside=inside_um / mpp)
    name = f"Margin of {chosen[0].name}" if len(chosen) == 1 else ""
    return add(state, [Region(band, name, MARGIN)])
