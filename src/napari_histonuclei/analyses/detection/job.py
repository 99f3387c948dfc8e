"""Detect nuclei on a slide, tile by tile."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.errors import HistonucleiError
from ...core.geometry import covers, from_grid, grid_index, valid_area
from ...core.nuclei import Nuclei
from ...inference.engine import default_workers
from ...inference.tiles import TILE_SIZE, Tile, grid_side, plan_tiles
from ...models.detection.architecture import GRID
from ...models.detection.detector import LOWEST_SCORE, Candidates, Detector
from ...models.detection.log import LogDetector
from ...models.kinds import Task
from ...models.registry import DEFAULT_DETECTOR, ModelLike, load_detector
from ...slides.retouch import plan_retouch
from ...slides.slide import Slide
from ...slides.source import UNREADABLE, Pixels
from ...stains.vectors import H_AND_E, Stains
from ..contract import Analysis, Job
from ..result import Provenance, Result, area_columns
from ..scope import Scope
from ..stains.fit import estimate_stains, stains_for_log
from ..summaries.areas import LEVELS, region_tables
from ..summaries.counts import CountedWith, count_nuclei, describe_search, with_region_names
from ..summaries.searched import SearchedTissue
from .count import NucleusCount
from .detections import SAMPLE_STEP, DetectedTile, Detections, wanted_samples
from .second_look import takes_second_look, without_specks

#: At this pixel size a lymphocyte is three pixels across.
COARSEST_MPP = 2.2
#: A nucleus cut by the image's edge can peak this many model pixels outside it.
_EDGE_SLACK = 2.0
#: The side of the piece on which a slow detector is timed.
_TIMED_SIDE = 256


def require_fine_enough(slide: Slide) -> float:
    """Give a slide's µm per pixel, or an error if that is unknown or too coarse for nuclei."""
    mpp = slide.require_mpp()
    if mpp > COARSEST_MPP:
        raise HistonucleiError(
            f"At {mpp:.3g} µm per pixel, {slide.name} is too coarse to show nuclei. "
            "Use a scan at 10x or more."
        )
    return mpp


@dataclass(frozen=True, kw_only=True)
class Detection(Analysis):
    name: ClassVar = "nuclei"
    title: ClassVar = "Nuclei"
    task: ClassVar = Task.DETECT
    columns: ClassVar[tuple[str, ...]] = (
        *("status", "nuclei", "tissue_mm2"),
        *("nuclei_per_mm2", "unread_mm2", "threshold"),
    )

    model: ModelLike = DEFAULT_DETECTOR
    #: None is the model's own.
    threshold: float | None = None
    #: The smallest and largest nucleus in µm, for a detector that takes them.
    sizes: tuple[float, float] | None = None
    #: None estimates them for each slide.
    stains: Stains | None = None
    tile_size: int = TILE_SIZE

    def __post_init__(self) -> None:
        if self.threshold is not None and not LOWEST_SCORE <= self.threshold <= 1:
            raise HistonucleiError(f"The threshold must be between {LOWEST_SCORE} and 1.")

    @cached_property
    def loaded_model(self) -> Detector:
        detector = load_detector(self.model)
        if self.sizes and detector.card.capabilities.has_nucleus_sizes:
            return LogDetector(*self.sizes)
        return detector

    def plan(self, scope: Scope, device: str = "cpu") -> DetectionJob:
        return DetectionJob(self, scope, device)


class DetectionJob(Job[Tile, DetectedTile, Detections]):
    model: Detector

    def __init__(self, detection: Detection, scope: Scope, device: str) -> None:
        super().__init__(detection, scope, device)
        card = self.model.card
        self.mpp = require_fine_enough(self.slide)
        self.scale = card.mpp / self.mpp
        self.threshold = card.threshold if detection.threshold is None else detection.threshold
        self.stains = detection.stains or self._estimate_stains()
        self.retouch = plan_retouch(self.slide, scope.tissue)
        tile_size = min(detection.tile_size, self.model.largest_tile)
        self.tiles = plan_tiles(scope.possible_tissue, scope.area, self.scale, tile_size)
        self.tile_size = grid_side(tile_size)
        self._takes_second_look = takes_second_look(self.model)

    def _estimate_stains(self) -> Stains:
        wanted = self.model.card.capabilities.stain_estimate
        if wanted == "glass":
            return H_AND_E.replace(white=self.slide.overview.white)
        fit = stains_for_log if wanted == "standard" else estimate_stains
        return fit(self.slide, tissue=self.scope.tissue)

    @property
    def method(self) -> str:
        colours = self.stains.model_dump_json(exclude={"origin"})
        return f"{self.model.fingerprint} {self.mpp} {self.tile_size} {colours}"

    def pack(self, part: DetectedTile) -> bytes | None:
        return None if part.is_partly_unread else part.pack()

    def unpack(self, blob: bytes) -> DetectedTile:
        return DetectedTile.unpack(blob)

    def expected_seconds(self, workers: int) -> float | None:
        if not self.model.card.capabilities.slow:
            return None
        halo = self.model.halo
        piece = np.full((_TIMED_SIDE, _TIMED_SIDE, 3), 200, np.uint8)
        smallest = 2 * halo + GRID
        self.model.detect(piece[:smallest, :smallest], self.stains, self.device)  # loads it
        start = time.perf_counter()
        self.model.detect(piece, self.stains, self.device)
        # log-cnn's windows lie wholly inside what it is given, so it works on a halo less.
        seconds_per_pixel = (time.perf_counter() - start) / (_TIMED_SIDE - halo) ** 2
        pixels = sum((tile.width + halo) * (tile.height + halo) for tile in self.tiles)
        busy_workers = max(1, min(workers, default_workers(), len(self.tiles)))
        return seconds_per_pixel * pixels / busy_workers

    def __call__(self, tile: Tile) -> DetectedTile:
        pixels = self.read(tile)
        return DetectedTile(tile, self.find(tile, pixels), self.coverage(tile, pixels.gaps))

    def read(self, tile: Tile) -> Pixels:
        """Read a tile with the detector's halo around it."""
        halo = self.model.halo
        size = (tile.width + 2 * halo, tile.height + 2 * halo)
        return self.slide.read(tile.x - halo, tile.y - halo, *size, scale=self.scale)

    def find(self, tile: Tile, pixels: Pixels) -> Nuclei:
        """Find the candidates of a tile that ``read`` gave."""
        halo, scale, tissue = self.model.halo, self.scale, self.scope.possible_tissue
        corner = np.array([tile.x, tile.y])
        size = np.array([tile.width, tile.height])
        rgb, gaps = pixels
        rgb = self.retouch.apply(rgb, tile.x - halo, tile.y - halo, scale)
        found = self.model.detect(rgb, self.stains, self.device)
        if self._takes_second_look:
            found = without_specks(found, rgb, self.stains.white)

        xy = from_grid(found.xy + (corner - halo), scale)
        on_slide = xy.clip(0, [self.slide.width - 1, self.slide.height - 1]).round(2)
        keep = (abs(xy - on_slide) <= _EDGE_SLACK * scale + 1).all(axis=1)
        # Each point belongs to the one tile whose core holds it.
        in_tile = grid_index(on_slide, scale) - corner
        keep &= ((in_tile >= 0) & (in_tile < size)).all(axis=1)
        keep &= tissue.contains(on_slide) & covers(self.scope.area, *on_slide.T)
        if gaps is not None:
            column, row = (in_tile[keep] + halo).T
            keep[keep] = gaps[row, column] != UNREADABLE
        return Nuclei.at(on_slide, found.score.round(4), found.label)[keep]

    def coverage(self, tile: Tile, gaps: NDArray[np.uint8] | None) -> NDArray[np.bool_]:
        """Tell which samples were searched, and which unread. ``gaps`` begins with the halo."""
        wanted = wanted_samples(tile, self.scale, self.scope.possible_tissue, self.scope.area)
        unread = np.zeros_like(wanted)
        if gaps is not None:
            first, (rows, columns) = self.model.halo + SAMPLE_STEP // 2, wanted.shape
            unread = gaps[first::SAMPLE_STEP, first::SAMPLE_STEP][:rows, :columns] == UNREADABLE
        return np.stack([wanted & ~unread, wanted & unread])

    def new_collector(self) -> Detections:
        return Detections(self.model.card, self.mpp, self.tile_size)

    def nuclei(self, collected: Detections) -> Nuclei:
        """Give the candidates that count as nuclei."""
        return collected.select(self.threshold)

    def table(self, candidates: Nuclei) -> pd.DataFrame:
        """Give a row for each candidate that counts as a nucleus."""
        nuclei = candidates[candidates.score >= self.threshold]
        table = nuclei.to_frame(self.model.card.classes, self.mpp)
        return with_region_names(table, self.scope.regions)

    def check(self, collected: Detections, nuclei: Nuclei | None = None) -> Provenance:
        """Give the provenance, with warnings that draw on the nuclei that were found."""
        nuclei = collected.select(self.threshold) if nuclei is None else nuclei
        found = Candidates(nuclei.xy, nuclei.score, nuclei.label)
        return self.provenance(unread_mm2=collected.areas_mm2()[1], nuclei=found)

    def result(self, collected: Detections) -> Result:
        scope, card = self.scope, self.model.card
        nuclei, unread = self.nuclei(collected), collected.unread_shape()
        count = NucleusCount(len(nuclei), *collected.areas_mm2())
        provenance = self.check(collected, nuclei)
        searched = SearchedTissue(
            slide_size=(self.slide.width, self.slide.height),
            mpp=self.mpp,
            step=collected.sample_step,
            tissue=scope.possible_tissue,
            limit=scope.area if unread.is_empty else valid_area(scope.area - unread),
        )
        source = CountedWith(self.slide.name, card.name, self.threshold, self.mpp)

        table = self.table(nuclei)
        table.attrs.update(
            tissue_mm2=count.tissue_mm2,
            nuclei_per_mm2=count.nuclei_per_mm2,
            unread_mm2=count.unread_mm2,
            warnings=[warning.text for warning in provenance.warnings],
            slide_path=self.slide.path and str(self.slide.path),
            scene=self.slide.scene,
        )
        describe_search(table, searched, scope.regions, source)

        row = area_columns(count.tissue_mm2, count.unread_mm2)
        row["nuclei"] = count.nuclei
        row["nuclei_per_mm2"] = count.nuclei_per_mm2 and round(count.nuclei_per_mm2, 1)
        row["threshold"] = self.threshold
        for label, name in enumerate(card.classes):
            row[f"nuclei_{name}"] = int(np.count_nonzero(nuclei.label == label))

        tables = {}
        if scope.regions:
            counts = count_nuclei(nuclei, card.classes, scope.regions, searched, source, LEVELS)
            tables = region_tables(counts)
        return Result(
            provenance=provenance,
            message=count.describe(),
            rows=[row],
            searched=scope.area,
            unread=unread,
            nuclei=table,
            tables=tables,
        )
