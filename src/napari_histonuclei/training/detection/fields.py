"""Cut a slide's corrections into labelled images, one for each field."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ...core.errors import HistonucleiError
from ...core.geometry import covers, from_grid, pixel_box, to_grid
from ...core.grid import Key, grid_bounds, grid_keys, group_by_square, grown
from ...slides.slide import Slide
from ...slides.tissue import TissueMask, find_tissue
from ...study.corrected_nuclei import CorrectedNuclei
from ...study.corrections import Corrections
from ...study.folder import StudyFolder
from ...study.loading import reopen_corrected
from ...study.marks import Kind, classed_by_person
from ..datasets import NOT_NUCLEUS, NUCLEUS, UNCONFIRMED, LabelledImage
from .examples import FIELD_MARGIN, FIELD_PIXELS

FIELD_UM = 128.0
MAX_FIELDS = 2000
#: This many unmarked fields show retraining what else it would change on the slide.
UNMARKED_FIELDS = 24
_MPP = FIELD_UM / FIELD_PIXELS
#: A field is sampled at this many points each way, and this share of them may be unsearched.
_SAMPLES_ACROSS = 24
_UNSEARCHED_SHARE = 0.02
#: A sliver of a checked area that is smaller than this many square pixels counts for nothing.
_SMALLEST_AREA = 1
#: An area that merely touches a field is shrunk by this many pixels, to keep it out.
_TOUCHING = 1e-3
_EDITS = [Kind.PLACED, Kind.CLASSIFIED, Kind.DELETED]


def field_side(slide: Slide) -> float:
    """Give the side of a field in level-0 pixels."""
    return FIELD_UM / slide.require_mpp()


def field_at(slide: Slide, x: float, y: float) -> BaseGeometry:
    """Find the field that holds a level-0 position, or the nearest one."""
    x, y = np.clip([x, y], 0, [slide.width - 1, slide.height - 1])
    return _field(slide, next(grid_keys((x, y, x, y), field_side(slide))))


def _field(slide: Slide, key: Key) -> BaseGeometry:
    square = shapely.box(*grid_bounds(key, field_side(slide)))
    return square & pixel_box(0, 0, slide.width, slide.height)


def fields_under(slide: Slide, area: BaseGeometry) -> Iterator[Key]:
    """List the column and row of each field that an area's bounding box overlaps."""
    return grid_keys(grown(area.bounds, -_TOUCHING), field_side(slide))


def is_ready_to_check(table: CorrectedNuclei, field: BaseGeometry, tissue: TissueMask) -> bool:
    """Tell whether all of a field's tissue was searched, or is being marked by hand.

    Otherwise checking it would declare the nuclei there to be background.
    """
    if table.detections and table.detections.card.capabilities.imported:
        return True
    left, top, right, bottom = field.bounds
    corners = np.linspace((left, top), (right, bottom), _SAMPLES_ACROSS + 2)
    xy = np.stack(np.meshgrid(*corners[1:-1].T), axis=-1).reshape(-1, 2)
    if (tissue.contains(xy) & ~table.searched(xy)).mean() < _UNSEARCHED_SHARE:
        return True
    nuclei = table.in_region(field)
    placed = nuclei.xy[nuclei["kind"] == Kind.PLACED]
    return bool((tissue.contains(placed) & ~table.searched(placed)).any())


def labelled_fields(
    slide: Slide, corrections: Corrections, excluded: BaseGeometry | None = None
) -> Iterator[LabelledImage]:
    """Give each field that is checked or holds an edit, and then a few unmarked ones.

    A slide with no corrections gives none. Nothing is learned in an ``excluded`` area.
    """
    excluded = excluded or shapely.Polygon()
    corrections = corrections.without(excluded)
    marks = corrections.marks()
    edited = marks[np.isin(marks["kind"], _EDITS)]
    keys = {key for key, _ in group_by_square(edited["x"], edited["y"], field_side(slide))}
    for area in corrections.fields:
        keys.update(fields_under(slide, area))
    keys = {key for key in keys if _field(slide, key).area}
    if not keys:
        return
    stride = math.ceil(len(keys) / MAX_FIELDS)
    unmarked = [
        key for key in _unmarked_fields(slide, keys) if _field(slide, key).disjoint(excluded)
    ]
    for key in [*sorted(keys)[::stride], *unmarked]:
        yield _labelled_field(slide, corrections, key)


def _unmarked_fields(slide: Slide, marked: set[Key]) -> list[Key]:
    """Choose fields of tissue at random, but the same each time."""
    side = field_side(slide)
    rows, columns = slide.shape_at(side)
    keys = np.random.default_rng(0).permutation(np.indices((columns, rows)).reshape(2, -1).T)
    centres = np.minimum(from_grid(keys, side), [slide.width - 1, slide.height - 1])
    on_tissue = keys[find_tissue(slide).contains(centres)].tolist()
    return [(x, y) for x, y in on_tissue if (x, y) not in marked][:UNMARKED_FIELDS]


def _labelled_field(slide: Slide, corrections: Corrections, key: Key) -> LabelledImage:
    field = _field(slide, key)
    scale = _MPP / slide.require_mpp()
    left, top = (index * FIELD_PIXELS - FIELD_MARGIN for index in key)
    side = FIELD_PIXELS + 2 * FIELD_MARGIN

    def to_image(xy: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.round(to_grid(xy, scale) - (left, top), 3)

    marks = corrections.marks(grown(field.bounds, (FIELD_MARGIN - 1) * scale))
    # A mark in the margin belongs to the next field, and is listed here only as a likely nucleus.
    marks = marks[covers(field, marks["x"], marks["y"]) | (marks["kind"] != Kind.DELETED)]
    vouched = np.isin(marks["kind"], _EDITS) | corrections.is_checked(marks)
    vouched &= covers(field, marks["x"], marks["y"])
    deleted = marks["kind"] == Kind.DELETED
    names = np.array([*corrections.classes, ""], str)  # NO_CLASS indexes the last

    checked = shapely.union_all(corrections.fields_near(field.bounds)) & field
    if checked.area < _SMALLEST_AREA:
        checked = shapely.Polygon()
    # Named by the slide's fingerprint, since a file's name can identify a patient.
    patient = f"slide-{slide.fingerprint[:12]}"
    return LabelledImage(
        dataset="corrections",
        id=f"{patient}_{key[0]}_{key[1]}",
        patient=patient,
        split="",
        picture=slide.read(left, top, side, side, scale=scale).rgb,
        mpp=_MPP,
        xy=to_image(marks.xy),
        classes=np.where(classed_by_person(marks), names[marks["label"]], ""),
        status=np.select([deleted, vouched], [NOT_NUCLEUS, NUCLEUS], UNCONFIRMED),
        checked=shapely.transform(checked, to_image).buffer(0),
        white=slide.overview.white,
    )


def study_fields(
    folder: StudyFolder, skip: Path | None = None
) -> tuple[list[LabelledImage], list[str]]:
    """Give the labelled fields of a study's slides, and a note for each slide left out."""
    images: list[LabelledImage] = []
    notes = []
    for file in folder.work_files():
        try:
            if file != skip and (reopened := reopen_corrected(folder, file)):
                slide, state = reopened
                with slide:
                    images += labelled_fields(slide, state.corrections, state.excluded)
        except HistonucleiError as error:
            notes.append(f"Left out: {error}")
    return images, notes
