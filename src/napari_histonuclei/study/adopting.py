"""Bring imported annotations into a slide's work."""

from __future__ import annotations

import numpy as np
import pandas as pd
import shapely
from shapely.geometry.base import BaseGeometry

from ..analyses.detection.result import Detections
from ..core.errors import HistonucleiError
from ..core.geometry import covers, pixel_box
from ..exchange.importing.reading import Annotations
from ..inference.tiles import TILE_SIZE
from ..models.card import ModelCard
from ..models.detection.detector import LOWEST_SCORE, Candidates
from . import edits
from .corrected_nuclei import nearer_than
from .document import SlideWork
from .marks import Kind, make_points


def adopt(work: SlideWork, annotations: Annotations, name: str, *, complete: bool = False) -> None:
    """A person's points become corrections. A model's are shown until the next Detect.

    ``complete`` says that the file has every nucleus in its regions, or on the whole slide if it
    has no regions. Those areas become checked fields.
    """
    if work.problem:
        raise HistonucleiError(work.problem)
    points, slide = annotations.points, work.slide
    codes, names = pd.factorize(points["class"])
    labels = np.array([work.label(str(name)) for name in names], np.int16)[codes]
    xy, scores = points[["x", "y"]].to_numpy(), points["score"].to_numpy(np.float32)
    whole = pixel_box(0, 0, slide.width, slide.height)
    area = (
        shapely.union_all([region.shape for region in annotations.regions] or [whole])
        if complete
        else None
    )
    kinds = np.select(
        [
            (points["source"] == "person").to_numpy(),
            (points["class_source"] == "person").to_numpy(),
            covers(area, *xy.T) if area else np.zeros(len(xy), bool),
        ],
        [Kind.PLACED, Kind.CLASSIFIED, Kind.CONFIRMED],
        Kind.DETECTED,
    )
    rows = make_points(xy, kinds, scores, labels)
    detected = kinds == Kind.DETECTED
    if area or not detected.all():
        # The file's own detections are other nuclei, however close they lie to its marks.
        beside = detected & nearer_than(rows, rows[~detected], work.table.reach)
        rows["kind"][beside] = Kind.KEPT
        work.apply(edits.adopt(work.table, rows[~detected | beside], area))
    if detected.any():
        found = Candidates(xy, np.nan_to_num(scores, nan=1).clip(LOWEST_SCORE, 1), labels)
        _show_as_run(work, found.select(detected), name, whole)


def _show_as_run(work: SlideWork, found: Candidates, name: str, whole: BaseGeometry) -> None:
    classes = tuple(work.corrections.classes)
    card = ModelCard(name=name, kind="imported", mpp=0.5, threshold=LOWEST_SCORE, classes=classes)
    run = Detections(card, work.table.mpp, TILE_SIZE)
    run.put_unsearched(found)
    work.adopt_run(f"imported {name}", run, whole)
