"""Detect nuclei and measure them, reading each tile once."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ...core.geometry import grid_index
from ...core.nuclei import NO_NUCLEI, Nuclei
from ...inference.tiles import Tile
from ...models.detection.architecture import GRID
from ...models.kinds import Task
from ...models.registry import load_model
from ...stains.vectors import Stains
from ..detection.detections import DetectedTile, Detections
from ..detection.job import Detection, DetectionJob
from ..result import Result, Row
from ..scope import Scope
from ..summaries.counts import with_region_names
from .collector import MeasuredDetections
from .columns import AREA, NEAREST, ON_EDGE
from .measurer import DEFAULT_OUTLINER, MARGIN_UM, Measurer, nearest_distances
from .statistics import measurement_statistics

#: Larger than for detection alone, since each tile needs the points in a margin around it.
TILE_SIZE = 1536
#: The statistics that a slide's row in a cohort's summary gives.
SUMMARY_COLUMNS = ("nuclei_measured", f"mean_{AREA}", f"median_{AREA}", "pleomorphism")


@dataclass(frozen=True, kw_only=True)
class MeasuredDetection(Detection):
    """Detection that also outlines and measures. It finds the same points."""

    columns: ClassVar = (*Detection.columns, *SUMMARY_COLUMNS)

    #: The vectors that are measured. None estimates them for each slide.
    measured_stains: Stains | None = None
    tile_size: int = TILE_SIZE

    @classmethod
    def of(cls, detection: Detection, stains: Stains | None = None) -> Self:
        """Add measuring to a detection's settings."""
        kept = {one.name: getattr(detection, one.name) for one in fields(detection)}
        return replace(cls(**kept), measured_stains=stains, tile_size=TILE_SIZE)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {
            "measured_stains": self.measured_stains and self.measured_stains.model_dump(),
            "outline_digest": load_model(DEFAULT_OUTLINER, Task.MEASURE).fingerprint,
        }

    def plan(self, scope: Scope, device: str = "cpu") -> MeasuredDetectionJob:
        return MeasuredDetectionJob(self, scope, device)


class MeasuredDetectionJob(DetectionJob):
    """Its tiles hold only the candidates that reach the threshold."""

    def __init__(self, settings: MeasuredDetection, scope: Scope, device: str) -> None:
        super().__init__(settings, scope, device)
        self.measurer = Measurer(self.slide, stains=settings.measured_stains, tissue=scope.tissue)

    @property
    def method(self) -> str:
        return f"{super().method} {self.threshold} {self.measurer.method}"

    def _with_margin(self, tile: Tile) -> Tile:
        """Widen a tile to hold every point that bears on its outlines."""
        margin = GRID * math.ceil(MARGIN_UM / self.model.card.mpp / GRID)
        height, width = (GRID * math.ceil(side / GRID) for side in self.slide.shape_at(self.scale))
        x, y = max(tile.x - margin, 0), max(tile.y - margin, 0)
        right = min(tile.x + tile.width + margin, width)
        bottom = min(tile.y + tile.height + margin, height)
        return tile._replace(x=x, y=y, width=right - x, height=bottom - y)

    def __call__(self, tile: Tile) -> DetectedTile:
        wide, halo = self._with_margin(tile), self.model.halo
        pixels = self.read(wide)
        neighbours = self.find(wide, pixels)
        neighbours = neighbours[neighbours.score >= self.threshold]
        in_tile = grid_index(neighbours.xy, self.scale) - (tile.x, tile.y)
        is_own = ((in_tile >= 0) & (in_tile < (tile.width, tile.height))).all(axis=1)
        own = neighbours[np.flatnonzero(is_own)]
        if self.scale == self.measurer.scale:
            own = self.measurer.measure_on(pixels, (wide.x - halo, wide.y - halo), own, neighbours)
        else:
            own = self.measurer.measure(own, neighbours)
        gaps = pixels.gaps
        if gaps is not None:
            gaps = gaps[tile.y - wide.y :, tile.x - wide.x :]
        return DetectedTile(tile, own, self.coverage(tile, gaps))

    def new_collector(self) -> MeasuredDetections:
        empty = self.measurer.measure(NO_NUCLEI, NO_NUCLEI)
        return MeasuredDetections(self.model.card, self.mpp, self.tile_size, empty)

    def nuclei(self, collected: Detections) -> Nuclei:
        assert isinstance(collected, MeasuredDetections)
        nuclei = collected.measured()
        return nuclei.with_columns(**{NEAREST: nearest_distances(nuclei.xy, nuclei.xy, self.mpp)})

    def table(self, candidates: Nuclei) -> pd.DataFrame:
        rows = np.arange(len(candidates))
        points = candidates.to_frame(self.model.card.classes, self.mpp, row=rows)
        order = points.pop("row").to_numpy()
        in_order = candidates if np.array_equal(order, rows) else candidates[order]
        measurements = self.measurer.as_columns(in_order)
        return pd.concat([with_region_names(points, self.scope.regions), measurements], axis=1)

    def result(self, collected: Detections) -> Result:
        result = super().result(collected)
        assert result.nuclei is not None
        row = result.rows[0] | summary_row(result.nuclei)
        message = f"{result.message} {describe_areas(row)}".strip()
        return replace(result, rows=[row], message=message, stains=self.measurer.stains)


def summary_row(table: pd.DataFrame) -> Row:
    """Give the ``SUMMARY_COLUMNS`` of a table of measured nuclei."""
    areas = Nuclei({name: table[name].to_numpy() for name in (AREA, ON_EDGE)})
    statistics = measurement_statistics(areas, np.arange(len(table)))
    return {name: statistics[name] for name in SUMMARY_COLUMNS}


def describe_areas(row: Row) -> str:
    return (
        f"Their median area is {row[f'median_{AREA}']:.1f} µm²." if row["nuclei_measured"] else ""
    )
