"""Open a batch's nuclei with their slide, to correct them."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
from shapely.geometry.base import BaseGeometry

from ..analyses.detection.detections import DetectedTile, Detections, wanted_samples
from ..analyses.result import Provenance
from ..core.errors import HistonucleiError
from ..core.geometry import resolve_region
from ..core.nuclei import NO_NUCLEI, Nuclei
from ..exchange.importing.reading import read_annotations
from ..exchange.nuclei_export import FORMATS
from ..inference.tiles import TILE_SIZE, plan_tiles
from ..models.card import ModelCard
from ..models.detection.detector import LOWEST_SCORE
from ..slides.slide import Slide, open_slide
from ..slides.tissue import TissueMask, find_tissue
from ..study.runs import FILING_MPP, Run
from .records import Record

RESULT_ENDINGS = tuple(f".nuclei.{kind}" for kind in FORMATS)


class BatchResult(NamedTuple):
    slide: Slide
    run: Run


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
    if (slide := _slide_of(record)) is None:
        raise HistonucleiError(f"{record.slide} has moved or changed. {by_hand}")
    if "study" in record.settings:
        raise HistonucleiError(f"{path.name} was exported from saved work. Open {slide.name}.")
    try:
        area, tissue = _search_of(record, slide)
    except (KeyError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise HistonucleiError(f"{record_file.name} cannot be used. {by_hand}") from error

    has_nuclei = record.rows[0].get("nuclei") != 0
    found, classes = _read_nuclei(path, slide) if has_nuclei else (NO_NUCLEI, ())
    card = ModelCard(
        name=f"{record.settings.get('model')} (batch)",
        kind="imported",
        mpp=FILING_MPP,
        threshold=float(found.score.min(initial=1) // 0.01) / 100,
        classes=classes,
    )
    detections = Detections(card, slide.require_mpp(), TILE_SIZE)
    # The area that was searched follows from the settings, unless part of it was unread.
    if record.wholly_read:
        for tile in plan_tiles(tissue, area, detections.scale, TILE_SIZE):
            wanted = wanted_samples(tile, detections.scale, tissue, area)
            detections.add(DetectedTile(tile, NO_NUCLEI, np.stack([wanted, wanted & False])))
    detections.add_unsearched(found)
    provenance = Provenance(
        analysis=record.kind, model=card.name, mpp=slide.mpp, warnings=record.warnings
    )
    return BatchResult(slide, Run.of(f"batch {path.name}", detections, area, provenance))


def _slide_of(record: Record) -> Slide | None:
    """Open the record's slide as it was analysed, if it is still there."""
    if not Path(record.slide).exists() or not record.mpp:
        return None
    # Version 1 knew only the scene that opens by default.
    slide = open_slide(record.slide, scene=record.scene if record.format_version > 1 else None)
    if slide.fingerprint != record.fingerprint:
        return None
    return slide if slide.mpp == record.mpp else slide.with_mpp(record.mpp)


def _search_of(record: Record, slide: Slide) -> tuple[BaseGeometry, TissueMask]:
    settings: dict[str, Any] = record.settings
    area = shapely.from_wkb(record.searched) if record.searched else settings["region"]
    sensitivity, exclude_ink = settings["tissue_sensitivity"], not settings["keep_ink"]
    tissue = find_tissue(slide, sensitivity=sensitivity, exclude_ink=exclude_ink)
    return resolve_region(slide, area), tissue


def _read_nuclei(path: Path, slide: Slide) -> tuple[Nuclei, tuple[str, ...]]:
    points = read_annotations(path, slide).points
    labels, names = pd.factorize(points["class"].replace("", None), sort=True)
    scores = points["score"].fillna(1).clip(LOWEST_SCORE, 1)
    return Nuclei.at(points[["x", "y"]].to_numpy(), scores.to_numpy(), labels), tuple(names)
