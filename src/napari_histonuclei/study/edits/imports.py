"""Bring another program's points and regions onto a slide, all at once or not at all."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from ...analyses.detection.detections import Detections
from ...analyses.result import Provenance
from ...core.geometry import covers, whole_slide
from ...core.nuclei import Nuclei
from ...core.regions import Region, included_regions
from ...exchange.importing.reading import Annotations
from ...inference.tiles import TILE_SIZE
from ...models.card import ModelCard
from ...models.detection.detector import LOWEST_SCORE
from ..class_list import with_only_classes
from ..corrected_nuclei import nearer_than
from ..history import Edit
from ..marks import Kind, make_points
from ..runs import FILING_MPP, Run
from ..state import SlideState
from . import points, regions


class Import(NamedTuple):
    edit: Edit
    #: Another model's points, if the file has any.
    run: Run | None


def plan_import(
    state: SlideState, annotations: Annotations, name: str, *, complete: bool = False
) -> Import:
    """Make a person's points corrections, and a model's points a run of their own.

    ``complete`` says that the file has every nucleus in its regions, or on the whole slide if it
    has no regions. Those areas become checked fields.
    """
    region_edit = regions.add(state, _new_regions(state, annotations))
    table = annotations.points
    # A file that misses the slide must not declare it free of nuclei.
    if table.empty:
        return Import(region_edit, None)

    codes, names = pd.factorize(table["class"].astype(object).fillna(""))
    classes, labels = points.label_names(state.corrections.class_list, names.tolist())
    xy, scores = table[["x", "y"]].to_numpy(), table["score"].to_numpy(np.float32)
    checked_area, is_checked = None, np.zeros(len(table), bool)
    if complete:
        shapes = [region.shape for region in included_regions(annotations.regions)]
        checked_area = shapely.union_all(shapes or [whole_slide(state.facts)])
        is_checked = covers(checked_area, *xy.T)
    is_placed = (table["source"] == "person").to_numpy()
    class_given = (table["class_source"] == "person").to_numpy()
    kinds = np.select(
        [is_placed, class_given, is_checked],
        [Kind.PLACED, Kind.CLASSIFIED, Kind.CONFIRMED],
        Kind.DETECTED,
    )

    is_detected, edit = kinds == Kind.DETECTED, Edit()
    if checked_area or not is_detected.all():
        rows = make_points(xy, kinds, scores, labels[codes], class_given)
        # The file's own detections are other nuclei, however close they lie to its marks.
        beside = is_detected & nearer_than(rows, rows[~is_detected], state.table.reach)
        rows = rows.with_columns(kind=np.where(beside, Kind.KEPT, kinds))
        edit = points.adopt(state.table, rows[~is_detected | beside], checked_area)
    run = None
    if is_detected.any():
        scores = np.nan_to_num(scores, nan=1).clip(LOWEST_SCORE, 1)
        found = Nuclei.at(xy, scores, labels[codes])[is_detected]
        run = _as_run(state, found, classes[1].names, name)
    return Import(replace(edit, classes=classes, regions=region_edit.regions), run)


def _new_regions(state: SlideState, annotations: Annotations) -> list[Region]:
    """Leave out regions that are there already, so that a second import doubles nothing."""
    present = {(one.shape.normalize().wkb, one.region_class.casefold()) for one in state.regions}
    ids = {one.id for one in state.regions}
    return [
        one
        for one in annotations.regions
        if one.id in ids or (one.shape.normalize().wkb, one.region_class.casefold()) not in present
    ]


def _as_run(state: SlideState, found: Nuclei, classes: tuple[str, ...], name: str) -> Run:
    mpp = state.facts.require_mpp()
    # Its card names only its own classes, since it did not look for the slide's others.
    found, own = with_only_classes(found, classes, np.unique(found.label).tolist())
    card = ModelCard(
        name=name, kind="imported", mpp=FILING_MPP, threshold=LOWEST_SCORE, classes=own
    )
    detections = Detections(card, mpp, TILE_SIZE)
    detections.add_unsearched(found)
    provenance = Provenance(analysis="nuclei", model=name, mpp=mpp)
    return Run.of(
        state.free_method(f"imported {name}"), detections, whole_slide(state.facts), provenance
    )
