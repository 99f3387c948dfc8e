"""Open a batch's nuclei with their slide, to correct them."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from shapely.geometry.base import BaseGeometry

from ..analyses.detection.result import Detections, TileResult, wanted_samples
from ..core.errors import HistonucleiError
from ..core.geometry import resolve_region
from ..exchange.importing.reading import read_annotations
from ..exchange.nuclei_export import FORMATS
from ..inference.tiles import TILE_SIZE, plan_tiles
from ..models.card import ModelCard
from ..models.detection.detector import LOWEST_SCORE, Candidates
from ..slides.slide import Slide, open_slide
from ..slides.tissue import find_tissue
from .records import Record

RESULT_ENDINGS = tuple(f".nuclei.{kind}" for kind in FORMATS)


class BatchResult(NamedTuple):
    slide: Slide
    name: str
    detections: Detections
    region: BaseGeometry


def is_result(path: Path) -> bool:
    return path.name.lower().endswith(RESULT_ENDINGS)


def read_result(path: Path) -> BatchResult:
    by_hand = f"Open its slide, and import {path.name} under Correct and retrain."
    if not path.is_file():
        raise HistonucleiError(f"{path} does not exist.")
    if not (record_file := path.with_suffix(".run.json")).is_file():
        raise HistonucleiError(f"There is no {record_file.name} to name its slide. {by_hand}")
    record = Record.load(record_file)
    if path.name not in record.files:
        raise HistonucleiError(f"{record_file.name} is of another run. {by_hand}")
    slide = open_slide(record.slide) if Path(record.slide).exists() else None
    if slide is None or slide.fingerprint != record.fingerprint or not record.mpp:
        raise HistonucleiError(f"{record.slide} has moved or changed. {by_hand}")
    slide = slide if slide.mpp == record.mpp else slide.with_mpp(record.mpp)
    settings: dict[str, Any] = record.settings
    try:
        [row], region = record.rows, resolve_region(slide, settings["region"])
        tissue = find_tissue(
            slide, sensitivity=settings["tissue_sensitivity"], exclude_ink=not settings["keep_ink"]
        )
    except (KeyError, TypeError, ValueError) as error:
        raise HistonucleiError(f"{record_file.name} cannot be used. {by_hand}") from error

    found, classes = Candidates.join([]), ()
    if row.get("nuclei") != 0:
        points = read_annotations(path, slide).points
        labels, names = pd.factorize(points["class"].replace("", None), sort=True)
        scores = points["score"].fillna(1).clip(LOWEST_SCORE, 1).to_numpy(np.float32)
        found = Candidates(points[["x", "y"]].to_numpy(), scores, labels.astype(np.int16))
        classes = tuple(names)
    card = ModelCard(
        name=f"{settings.get('model')} (batch)",
        kind="heatmap",
        mpp=0.5,
        threshold=float(found.score.min(initial=1) // 0.01) / 100,
        classes=classes,
    )
    run = Detections(card, record.mpp, TILE_SIZE)
    # The area that was searched follows from the settings, unless part of it was unread.
    if record.wholly_read:
        for tile in plan_tiles(tissue, region, run.scale, TILE_SIZE):
            wanted = wanted_samples(tile, run.scale, tissue, region)
            run.put(TileResult(tile, Candidates.join([]), np.stack([wanted, wanted & False])))
    run.put_unsearched(found)
    return BatchResult(slide, f"batch {path.name}", run, region)
