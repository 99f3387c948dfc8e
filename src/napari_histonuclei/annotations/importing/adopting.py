"""Bring imported annotations into a slide's work."""

from __future__ import annotations

import numpy as np
import pandas as pd
import shapely

from ...errors import HistonucleiError
from ...inference.grid import by_cell
from ...inference.regions import pixel_box
from ...inference.results import Detections, TileResult
from ...inference.tiles import TILE_SIZE, Tile
from ...models.card import ModelCard
from ...models.detector import LOWEST_SCORE, Candidates
from .. import edits
from ..work import SlideWork
from .reading import Annotations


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
    xy, by_model = points[["x", "y"]].to_numpy(), (points["source"] == "model").to_numpy()
    whole = pixel_box(0, 0, slide.width, slide.height)
    if by_model.any() or complete:
        card = ModelCard(
            name=name,
            kind="imported",
            mpp=0.5,
            threshold=LOWEST_SCORE,
            classes=tuple(work.corrections.classes),
        )
        run = Detections(card, slide.require_mpp(), TILE_SIZE)
        scores = points["score"].fillna(1).clip(LOWEST_SCORE, 1).to_numpy(np.float32)
        found = Candidates(xy, scores, labels).select(by_model)
        nothing_searched = np.zeros((2, 0, 0), bool)
        tiles = [
            TileResult(Tile(*key, 0, 0, 0, 0), found.select(group), nothing_searched)
            for key, group in by_cell(found.xy[:, 0], found.xy[:, 1], TILE_SIZE * run.scale)
        ]
        method = f"imported {name}"
        work.forget_run(method)
        work.begin_run(method, run)
        work.add_tiles(method, tiles, whole)
    if not by_model.all():
        # The file's own model points are other nuclei, however close they lie.
        place = edits.add if by_model.any() else edits.adopt
        work.apply(place(work.table, xy[~by_model], labels[~by_model]))
    if complete:
        area = shapely.union_all([shape for _, shape in annotations.regions] or [whole])
        work.apply(edits.check(work.table, area))
