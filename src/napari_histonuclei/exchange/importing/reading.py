"""Read any supported file as nuclei and regions on one slide."""

from __future__ import annotations

import uuid
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from ...core.classes import MAX_CLASSES
from ...core.errors import HistonucleiError
from ...core.geometry import from_corner_coordinates, pixel_box, valid_area
from ...core.nuclei import who
from ...core.regions import EXCLUDE, Region, is_exclusion, new_region_id
from ...core.warnings import HistonucleiWarning
from ...slides.slide import Slide, open_slide
from ..spelling import composed, first_spellings
from .class_names import stated_classes_are_ids
from .files import read_file
from .found import Found, Outline
from .objects import drawn_areas, needs_pixel_size, split_outlines
from .placing import Placement, check_unstated_unit, find_placement


class Annotations(NamedTuple):
    """What a file marks on a slide, in level-0 pixels.

    Attributes
    ----------
    points : pandas.DataFrame
        A row for each nucleus: x, y, class, score, source and class_source.
    regions : list of Region
        One for each object, with its holes and pieces. A name is empty if the file gives none.
    notes : list of str
        What was left out or assumed.
    class_colours : dict
        From the name of a class to ``#rrggbb``, where the file says.
    """

    points: pd.DataFrame
    regions: list[Region]
    notes: list[str]
    class_colours: dict[str, str]


def read_annotations(
    path: str | Path,
    slide: Slide | str | Path,
    *,
    in_microns: bool = False,
    image: str | None = None,
) -> Annotations:
    """Read the nuclei and regions that another program saved for a slide.

    An outlined nucleus becomes a point at its centre. What lies off the slide is left out, with a
    note.

    Parameters
    ----------
    path : str or Path
        A table, or a file from QuPath, ImageScope, HALO, ASAP, Fiji, napari, HoVer-Net,
        HoVer-NeXt or CellViT. It may be compressed as .gz or .zip.
    slide : Slide, str or Path
        The slide that the file is for.
    in_microns : bool
        For files that do not state their unit, such as Fiji's results from a calibrated image.
    image : str, optional
        The image whose rows to take, if a table knows the slide by another name.

    Returns
    -------
    Annotations

    Raises
    ------
    OtherSlideError
        If a table names its images and none, or more than one, is this slide.

    Examples
    --------
    >>> found = read_annotations("case.geojson", "case.svs")
    >>> found.points["class"].value_counts()
    """
    path, slide = Path(path), open_slide(slide)
    found = read_file(path, slide, image)
    if found.unit_unstated and not in_microns:
        check_unstated_unit(found, slide, path.name)
    place = find_placement(found, slide, in_microns=in_microns)

    points = found.points
    outlines: list[Outline] = []
    if found.outlines:
        mpp = slide.require_mpp() if needs_pixel_size(found.outlines) else slide.mpp
        centres, outlines = split_outlines(found, mpp and mpp * place.scale)
        points = pd.concat([points, centres], ignore_index=True)
    points = _with_sound_classes(points, found, path.name)
    notes = found.notes + [
        f"{what} were left out, as they are not nuclei: {count:,}."
        for what, count in found.left_out.items()
        if count
    ]
    if points.empty and not outlines:
        raise HistonucleiError(" ".join([f"{path.name} holds no points or outlines.", *notes]))

    nuclei = _nuclei_on_slide(points, place, slide, path.name)
    regions = _regions_on_slide(outlines, place, slide)
    notes += _off_slide_note("points", len(nuclei), len(points), slide)
    notes += _off_slide_note("regions", len(regions), len(outlines), slide)
    colours = {_region_class(name): colour for name, colour in found.class_colours.items()}
    in_use = {*nuclei["class"].unique(), *(region.region_class for region in regions)} - {""}
    used_colours = {name: colour for name, colour in colours.items() if colour and name in in_use}
    return Annotations(nuclei, regions, notes, used_colours)


def read_regions(
    path: str | Path, slide: Slide | str | Path, *, say: Callable[[str], None] | None = None
) -> list[Region]:
    """Read every area that a file outlines on a slide, whatever its size, except detections.

    Parameters
    ----------
    path : str or Path
        Any file that ``read_annotations`` reads.
    slide : Slide, str or Path
        The slide that the file is for. Its pixel size is not needed.
    say : callable, optional
        Is told if some regions lie off the slide. By default that is a ``HistonucleiWarning``.

    Returns
    -------
    list of Region
        At least one.

    Examples
    --------
    >>> [region.name for region in read_regions("case.geojson", "case.svs")]
    """
    path, slide = Path(path), open_slide(slide)
    found = read_file(path, slide, None)
    outlines = drawn_areas(found.outlines)
    regions = _regions_on_slide(outlines, find_placement(found, slide, in_microns=False), slide)
    notes = _off_slide_note("regions", len(regions), len(outlines), slide)
    if not regions:
        problem = f"{path.name} outlines no region on {slide.name}."
        raise HistonucleiError(" ".join([problem, *notes]))
    for note in notes:
        if say:
            say(note)
        else:
            warnings.warn(note, HistonucleiWarning, stacklevel=2)
    return regions


def _with_sound_classes(points: pd.DataFrame, found: Found, file_name: str) -> pd.DataFrame:
    """Spell each class one way. Drop classes that are ids, and QuPath's spots within cells."""
    names = [name for name in points["class"].value_counts().index.astype(str) if name]
    if spots := [name for name in names if name.startswith("Subcellular ")]:
        is_spot = points["class"].isin(spots)
        found.left_out["Subcellular spots"] += int(is_spot.sum())
        points = points[~is_spot]
    if stated_classes_are_ids(len(names), int((points["class"] != "").sum())):
        found.notes.append("Nearly every nucleus has a class of its own, so these are ids.")
        return points.assign(**{"class": ""})
    spellings = first_spellings(names)
    if (count := len(set(spellings.values()))) > MAX_CLASSES:
        raise HistonucleiError(
            f"{file_name} has {count:,} classes, and the limit is {MAX_CLASSES}."
        )
    respelled = {name: spelling for name, spelling in spellings.items() if name != spelling}
    return points.replace({"class": respelled}) if respelled else points


def _nuclei_on_slide(
    points: pd.DataFrame, place: Placement, slide: Slide, file_name: str
) -> pd.DataFrame:
    xy = place.to_slide(points[["x", "y"]].to_numpy()).round(2)
    if not np.isfinite(xy).all():
        raise HistonucleiError(f"{file_name} cannot be imported: a coordinate is not a number.")
    # A point within a pixel of the edge is moved onto the slide.
    first, edge = from_corner_coordinates([[0, 0], [slide.width, slide.height]])
    last = edge - 0.01  # the far edge itself belongs to the next pixel
    on_slide = ((xy >= -1) & (xy <= last + 1)).all(axis=1)
    x, y = xy.clip(first, last).T
    by_person = ~points["by_model"].to_numpy()
    # Unless the file says otherwise, whoever placed a point chose its class.
    presumed = pd.Series(by_person & (points["class"] != "").to_numpy(), points.index)
    class_by_person = points["classified"].fillna(presumed).to_numpy(bool)
    nuclei = points.assign(x=x, y=y, source=who(by_person), class_source=who(class_by_person))
    return nuclei[on_slide].drop(columns=["by_model", "classified"]).reset_index(drop=True)


def _regions_on_slide(outlines: Sequence[Outline], place: Placement, slide: Slide) -> list[Region]:
    whole = pixel_box(0, 0, slide.width, slide.height)
    regions: dict[str, Region] = {}
    for outline in outlines:
        pieces = outline.pieces
        joined = pieces[0] if len(pieces) == 1 else shapely.union_all(pieces)
        shape = valid_area(shapely.transform(joined, place.to_slide))
        if not whole.covers(shape):
            shape = valid_area(shape & whole)
        if shape.area:
            keeps_id = _is_uuid(outline.id) and outline.id not in regions
            region_id = outline.id if keeps_id else new_region_id()
            region_class = _region_class(outline.class_name)
            regions[region_id] = Region(
                shape, outline.name, region_class, outline.colour, region_id
            )
    return list(regions.values())


def _region_class(name: str) -> str:
    return EXCLUDE if is_exclusion(name) else composed(name)


def _is_uuid(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text.lower()
    except ValueError:
        return False


def _off_slide_note(what: str, kept: int, total: int, slide: Slide) -> list[str]:
    if kept == total:
        return []
    return [
        f"{total - kept:,} of {total:,} {what} lie outside {slide.name} and were left out. "
        "Is the file for another slide, or in other units?"
    ]
