"""Runs: what each detector, or each imported file, has found on a slide."""

from __future__ import annotations

from dataclasses import dataclass, replace

from shapely.geometry.base import BaseGeometry

from ..analyses.detection.detections import Detections
from ..analyses.result import Provenance
from ..models.card import ModelCard

#: Points from a file are held in blocks as if a detector of this pixel size had found them.
FILING_MPP = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    #: Equal for searches whose results can stand side by side. It names the run in saved work.
    method: str
    card: ModelCard
    mpp: float
    tile_size: int
    threshold: float
    #: Everywhere that it was asked to search.
    asked: BaseGeometry
    provenance: Provenance
    #: None until the run is first shown, since a large slide's take a second to read.
    detections: Detections | None = None

    @staticmethod
    def of(method: str, detections: Detections, asked: BaseGeometry, provenance: Provenance) -> Run:
        return Run(
            method=method,
            card=detections.card,
            mpp=detections.mpp,
            tile_size=detections.tile_size,
            threshold=detections.card.threshold,
            asked=asked,
            provenance=provenance,
            detections=detections,
        )

    def after_search(self, provenance: Provenance, *, everywhere: bool) -> Run:
        """Take in a finished search. Unless it was ``everywhere``, earlier doubts stand too."""
        if not everywhere:
            by_topic = {one.topic: one for one in (*self.provenance.warnings, *provenance.warnings)}
            provenance = self.provenance.model_copy(update={"warnings": tuple(by_topic.values())})
        return replace(self, provenance=provenance)
