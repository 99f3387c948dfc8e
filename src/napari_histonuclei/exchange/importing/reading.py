"""Read any supported file, and convert it to one slide's pixels."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import shapely

from ...core.errors import HistonucleiError
from ...core.geometry import pixel_box
from ...core.nuclei import who
from ...core.regions import Region
from ...slides.slide import Slide, open_slide
from ..tables import MAX_FILE_BYTES
from .found import Found, Origin, Outline, point_rows
from .geojson import read_geojson
from .slide_names import choose_image
from .tabular import read_points_table
from .xml import read_xml

#: An outline larger than this, a circle 50 µm across, is a region and not a nucleus.
LARGEST_NUCLEUS_UM2 = 2000.0


class Annotations(NamedTuple):
    """In level-0 pixels. ``points`` has x, y, class, score, source and class_source."""

    points: pd.DataFrame
    regions: list[Region]
    notes: list[str]
    class_colours: dict[str, str]


def _read(path: Path) -> Found:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise HistonucleiError(f"{path.name} is over the limit of {MAX_FILE_BYTES // 10**9} GB.")
    readers = {".geojson": read_geojson, ".json": read_geojson, ".xml": read_xml}
    try:
        return readers.get(path.suffix.lower(), read_points_table)(path)
    except HistonucleiError:
        raise
    except RecursionError as error:
        raise HistonucleiError(f"{path.name} is nested too deeply to be annotations.") from error
    except KeyError as error:
        raise HistonucleiError(f"{path.name} cannot be imported: {error} is missing.") from error
    except (
        ValueError,
        TypeError,
        IndexError,
        AttributeError,
        OverflowError,
        ParseError,
        shapely.errors.ShapelyError,
    ) as error:
        raise HistonucleiError(f"{path.name} cannot be imported: {error}.") from error


def _are_nuclei(outlines: list[Outline], microns: float) -> list[bool]:
    """Outlines of like size are judged alike, so that a few large cells do not become regions."""
    areas = shapely.area([outline.geometry for outline in outlines]) * microns**2
    small = areas[(areas > 0) & (areas <= LARGEST_NUCLEUS_UM2)]
    limit = max(LARGEST_NUCLEUS_UM2, 4 * np.median(small) if len(small) else 0)
    return [o.detected or area <= limit for o, area in zip(outlines, areas, strict=True)]


def read_annotations(
    path: str | Path,
    slide: Slide | str | Path,
    *,
    in_microns: bool = False,
    image: str | None = None,
) -> Annotations:
    """Read points, the centres of outlines, and regions.

    ``in_microns`` is for files that do not state their unit, such as Fiji's results from a
    calibrated image. What lies off the slide is left out, with a note.
    """
    path, slide = Path(path), open_slide(slide)
    found, mpp = _read(path), slide.require_mpp()
    scale = 1 / mpp if in_microns or found.in_microns else 1.0
    if found.origin is Origin.PERHAPS_QUPATH:
        # The two readings differ by only half a pixel unless the slide has bounds.
        found.origin = Origin.QUPATH if any(slide.bounds_origin) else Origin.PIXEL_CENTRE
        if any(slide.bounds_origin):
            found.notes.append(
                "Read as QuPath's points, which count from the scanned area's corner. If they "
                "count from the slide's corner, undo, and save the table with commas."
            )
    shift = np.zeros(2) if found.origin is Origin.PIXEL_CENTRE else np.full(2, -0.5)
    if found.origin is Origin.QUPATH:
        shift += slide.bounds_origin

    regions, centres = [], []
    for outline, is_nucleus in zip(
        found.outlines, _are_nuclei(found.outlines, scale * mpp), strict=True
    ):
        shape = outline.geometry
        if is_nucleus:
            if not shape.is_empty:
                centres.append(
                    (*shape.centroid.coords[0], outline.name, outline.score, outline.detected)
                )
        else:
            placed = shapely.transform(shape, lambda xy: xy * scale + shift)
            regions.append(Region(placed, outline.title, outline.name))
    points = found.points
    if found.images:
        own = choose_image(sorted(set(found.images)), slide, path.name, image)
        points = points[[name == own for name in found.images]]
    if centres:
        found.notes.append(f"Outlines that became nuclei: {len(centres):,}.")
        points = pd.concat([points, point_rows(*map(list, zip(*centres, strict=True)))])
    xy = (points[["x", "y"]].to_numpy() * scale + shift).round(2)
    if not np.isfinite(xy).all():
        raise HistonucleiError(f"{path.name} cannot be imported: a coordinate is not a number.")
    if not len(points) and not regions:
        raise HistonucleiError(f"{path.name} holds no points or outlines.")

    last = np.array([slide.width, slide.height]) - 0.51
    on_slide = ((xy >= -1) & (xy <= last + 1)).all(axis=1)
    whole = pixel_box(0, 0, slide.width, slide.height)
    kept = [
        Region(r.shape & whole, r.name, r.region_class) for r in regions if (r.shape & whole).area
    ]
    notes = list(found.notes)
    for what, count, total in (
        ("points", on_slide.sum(), len(xy)),
        ("regions", len(kept), len(regions)),
    ):
        if count < total:
            notes.append(
                f"{total - count:,} of {total:,} {what} lie outside {slide.name} and were "
                "left out. "
                "Is the file for another slide, or in other units?"
            )
    x, y = xy.clip(-0.5, last).T
    by_person = ~points["by_model"].to_numpy()
    table = points.assign(
        x=x,
        y=y,
        source=who(by_person),
        class_source=who(by_person | points["classified"].to_numpy()),
    )
    return Annotations(
        table[on_slide].drop(columns=["by_model", "classified"]).reset_index(drop=True),
        kept,
        notes,
        {},
    )


def read_regions(path: str | Path, slide: Slide | str | Path) -> list[Region]:
    """Read the regions that a file outlines on a slide."""
    slide = open_slide(slide)
    if not (regions := read_annotations(path, slide).regions):
        raise HistonucleiError(f"{Path(path).name} outlines no region on {slide.name}.")
    return regions
