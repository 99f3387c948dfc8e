"""Corrections as labelled images: one for each field that is checked or holds an edit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...core.errors import HistonucleiError
from ...core.geometry import covers, pixel_box
from ...core.grid import Key, grid_bounds, grid_keys, group_by_square, grown
from ...slides.slide import Slide, open_slide
from ...slides.tissue import TissueMask
from ...study.corrected_nuclei import NucleusTable
from ...study.corrections import Corrections
from ...study.folder import Workspace
from ...study.marks import Kind, positions
from ...study.store import SavedWork
from ..datasets import NOT_NUCLEUS, NUCLEUS, UNCONFIRMED, LabelledImage

FIELD_UM = 128.0
MAX_FIELDS = 2000
_MPP = 0.5
#: Pixels of context around a field, as far as the network sees.
_MARGIN = 40
_EDITS = [Kind.PLACED, Kind.CLASSIFIED, Kind.DELETED]


def field_side(slide: Slide) -> float:
    return FIELD_UM / slide.require_mpp()


def field_at(slide: Slide, x: float, y: float) -> BaseGeometry:
    """The field that holds a level-0 position, or the nearest one."""
    x, y = np.clip([x, y], 0, [slide.width - 1, slide.height - 1])
    return _field(slide, next(grid_keys((x, y, x, y), field_side(slide))))


def _field(slide: Slide, key: Key) -> BaseGeometry:
    return shapely.box(*grid_bounds(key, field_side(slide))) & pixel_box(
        0, 0, slide.width, slide.height
    )


def is_ready_to_check(table: NucleusTable, field: BaseGeometry, tissue: TissueMask) -> bool:
    """False if part of the field's tissue was never searched, unless a person is marking that
    part by hand. Checking it would declare the nuclei there to be background.
    """
    if table.detections and table.detections.card.kind == "imported":
        return True
    left, top, right, bottom = field.bounds
    xy = np.mgrid[left:right:26j, top:bottom:26j][:, 1:-1, 1:-1].reshape(2, -1).T
    if (tissue.contains(xy) & ~table.searched(xy)).mean() < 0.02:
        return True
    nuclei = table.in_region(field)
    placed = positions(nuclei[nuclei["kind"] == Kind.PLACED])
    return bool((tissue.contains(placed) & ~table.searched(placed)).any())


def labelled_fields(slide: Slide, corrections: Corrections) -> Iterator[LabelledImage]:
    """Fields are named by the slide's fingerprint, since a file name can identify a patient."""
    side, marks = field_side(slide), corrections.marks()
    edited = marks[np.isin(marks["kind"], _EDITS)]
    keys = {key for key, _ in group_by_square(edited["x"], edited["y"], side)}
    for area in corrections.fields:
        keys.update(grid_keys(grown(area.bounds, -1e-3), side))
    ordered = sorted(keys)
    scale = _MPP / slide.require_mpp()
    size = round(FIELD_UM / _MPP)
    wide = size + 2 * _MARGIN
    names = np.array([*corrections.classes, ""], str)

    for key in ordered[:: -(-len(ordered) // MAX_FIELDS) or 1]:
        field = _field(slide, key)
        if field.is_empty:
            continue
        corner = np.multiply(key, size) - _MARGIN
        checked = shapely.union_all(corrections.fields_near(field.bounds)) & field
        near = corrections.marks(grown(field.bounds, (_MARGIN - 1) * scale))
        own = covers(field, near["x"], near["y"])
        deleted = near["kind"] == Kind.DELETED
        vouched = own & (np.isin(near["kind"], _EDITS) | corrections.is_checked(near))
        if checked.area < 1 and not vouched.any():
            continue
        listed = own | ~deleted

        def to_image(xy: np.ndarray, corner: np.ndarray = corner) -> np.ndarray:
            return np.round((xy + 0.5) / scale - 0.5 - corner, 3)

        patient = slide.fingerprint[:12]
        yield LabelledImage(
            dataset="corrections",
            id=f"slide-{patient}_{key[0]}_{key[1]}",
            patient=f"slide-{patient}",
            split="",
            picture=slide.read(int(corner[0]), int(corner[1]), wide, wide, scale=scale).rgb,
            mpp=_MPP,
            xy=to_image(positions(near[listed])),
            classes=names[near["label"][listed]],
            status=np.select([deleted, vouched], [NOT_NUCLEUS, NUCLEUS], UNCONFIRMED)[listed],
            checked=shapely.transform(checked, to_image).buffer(0)
            if checked.area >= 1
            else shapely.Polygon(),
            white=slide.overview.white,
        )


def workspace_fields(
    workspace: Workspace, skip: Path | None = None
) -> tuple[list[LabelledImage], list[str]]:
    """The labelled fields of every slide in a workspace, and a note for each slide left out."""
    images: list[LabelledImage] = []
    notes = []
    for file in workspace.work_files():
        if file == skip:
            continue
        try:
            with closing(SavedWork(file, read_only=True)) as saved:
                settings, corrections = saved.settings(), saved.corrections()
            if not corrections.fields and not corrections.has_marks:
                continue
            path = settings.get("path")
            slide = open_slide(path, mpp=settings["mpp"]) if path and Path(path).exists() else None
            if slide is None or workspace.work_file(slide) != file:
                raise HistonucleiError(
                    f"{settings.get('name')} is no longer where it was. Open it once from "
                    "its new place."
                )
            images += labelled_fields(slide, corrections)
        except HistonucleiError as error:
            notes.append(f"Left out: {error}")
    return images, notes
