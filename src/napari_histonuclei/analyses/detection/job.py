"""Detect nuclei on a slide, tile by tile."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import HistonucleiError
from ...core.geometry import RegionLike, covers
from ...core.progress import Progress
from ...inference.engine import default_workers
from ...inference.job import SlideJob
from ...inference.tiles import TILE_SIZE, Tile, plan_tiles
from ...models.detection.architecture import GRID
from ...models.detection.detector import LOWEST_SCORE, Candidates, Detector
from ...models.devices import choose_device
from ...models.registry import DEFAULT_DETECTOR, ModelLike, load_detector
from ...slides.slide import Slide, open_slide
from ...slides.source import UNREADABLE
from ...slides.tissue import TissueMask
from ...stains.vectors import H_AND_E, Stains
from ..stains.fit import estimate_stains, stains_for_log
from .result import SAMPLE_STEP, Detections, TileResult, pack, unpack, wanted_samples

#: At this pixel size a lymphocyte is three pixels across.
COARSEST_MPP = 2.2
#: A nucleus cut by the image's edge can peak this many model pixels outside it.
_EDGE_SLACK = 2.0


def is_slow(detector: Detector) -> bool:
    """Whether a user should be told how long it will take before it starts."""
    return detector.card.capabilities.slow


class DetectionJob(SlideJob[Tile, TileResult]):
    def __init__(
        self,
        slide: Slide,
        model: ModelLike = DEFAULT_DETECTOR,
        *,
        region: RegionLike | None = None,
        tissue: TissueMask | None = None,
        stains: Stains | None = None,
        tile_size: int = TILE_SIZE,
        device: str = "cpu",
    ) -> None:
        self.detector = load_detector(model)
        super().__init__(slide, region, tissue, device)
        self.mpp = slide.require_mpp()
        if self.mpp > COARSEST_MPP:
            raise HistonucleiError(
                f"At {self.mpp:.3g} µm per pixel, {slide.name} is too coarse to show nuclei. "
                "Use a scan at 10x or more."
            )
        self.scale = self.detector.card.mpp / self.mpp
        if self.detector.uses_stain_vectors:
            wanted = self.detector.card.capabilities.stain_estimate
            fit = stains_for_log if wanted == "standard" else estimate_stains
            self.stains = stains or fit(slide, tissue=self.readable_tissue)
        else:
            self.stains = stains or H_AND_E.replace(white=slide.overview.white)
        tile_size = min(tile_size, self.detector.largest_tile)
        self.tiles = plan_tiles(self.tissue, self.region, self.scale, tile_size)
        self.tile_size = -(-tile_size // GRID) * GRID

    def empty_results(self) -> Detections:
        return Detections(self.detector.card, self.mpp, self.tile_size)

    @property
    def method(self) -> str:
        colours = self.stains.model_dump_json(exclude={"origin"})
        return f"{self.detector.fingerprint} {self.mpp} {self.tile_size} {colours}"

    def pack(self, result: TileResult) -> bytes | None:
        return None if result.coverage[1].any() else pack(result)

    def unpack(self, blob: bytes) -> TileResult:
        return unpack(blob)

    def expected_seconds(self, workers: int) -> float:
        """How long the run should take, from the time that a small piece takes on this computer."""
        halo, side = self.detector.halo, 256
        piece = np.full((side, side, 3), 200, np.uint8)
        self.detector.detect(piece[: 2 * halo + 8, : 2 * halo + 8], self.stains, self.device)
        start = time.perf_counter()
        self.detector.detect(piece, self.stains, self.device)
        # log-cnn's windows lie wholly inside what it is given, so it works on a halo less.
        pace = (time.perf_counter() - start) / (side - halo) ** 2
        pixels = sum((tile.width + halo) * (tile.height + halo) for tile in self.tiles)
        return pace * pixels / max(1, min(workers, default_workers(), len(self.tiles)))

    def __call__(self, tile: Tile) -> TileResult:
        halo, scale = self.detector.halo, self.scale
        corner = np.array([tile.x, tile.y])
        size = np.array([tile.width, tile.height])
        rgb, gaps = self.slide.read(
            *(corner - halo).tolist(), *(size + 2 * halo).tolist(), scale=scale
        )
        found = self.detector.detect(rgb, self.stains, self.device)

        xy = (found.xy + (corner - halo + 0.5)) * scale - 0.5
        inside = xy.clip(0, [self.slide.width - 1, self.slide.height - 1]).round(2)
        # Each point belongs to the one tile whose core holds it.
        local = np.floor((inside + 0.5) / scale).astype(int) - corner
        keep = ((local >= 0) & (local < size) & (abs(xy - inside) <= _EDGE_SLACK * scale + 1)).all(
            axis=1
        )
        keep &= self.tissue.contains(inside) & covers(self.region, *inside.T)

        wanted = wanted_samples(tile, scale, self.tissue, self.region)
        unread = np.zeros_like(wanted)
        if gaps is not None:
            core = gaps[halo:-halo, halo:-halo] == UNREADABLE
            unread = core[SAMPLE_STEP // 2 :: SAMPLE_STEP, SAMPLE_STEP // 2 :: SAMPLE_STEP]
            keep[keep] = ~core[local[keep, 1], local[keep, 0]]
        candidates = Candidates(inside, found.score.round(4), found.label).select(keep)
        return TileResult(tile, candidates, np.stack([wanted & ~unread, wanted & unread]))

    def run(self, progress: Progress | None = None, **options: Any) -> Detections:
        """``options`` are those of ``finished_tiles``."""
        results = self.empty_results()
        for result in self.finished_tiles(progress, **options):
            results.add(result, self.region)
        return results

    def threshold(self, chosen: float | None) -> float:
        """Check a threshold, or supply the model's own."""
        if chosen is not None and not LOWEST_SCORE <= chosen <= 1:
            raise HistonucleiError(f"The threshold must be between {LOWEST_SCORE} and 1.")
        return self.detector.card.threshold if chosen is None else chosen


def detect_nuclei(
    slide: Any,
    *,
    model: ModelLike = DEFAULT_DETECTOR,
    mpp: float | None = None,
    threshold: float | None = None,
    region: RegionLike | None = None,
    tissue: TissueMask | None = None,
    stains: Stains | None = None,
    tile_size: int = TILE_SIZE,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Find the centre of every nucleus.

    Parameters
    ----------
    slide, mpp
        Anything that ``open_slide`` takes.
    model
        A bundled model's name, a model file or a loaded model.
    threshold
        The lowest score that counts; by default the model's own.
    region
        ``(x, y, width, height)`` or a shapely shape, in level-0 pixels.
    tissue, stains
        Override what is otherwise estimated once for the slide.
    tile_size, workers, scheduler
        How the work is divided, which does not change the result.
    progress
        Called with the tiles done and the tiles in all. Raise from it to cancel.

    Returns
    -------
    One row for each nucleus: ``x`` and ``y`` in level-0 pixels, ``score``, ``class`` if the model
    has classes, ``x_um`` and ``y_um``. ``attrs`` holds ``tissue_mm2``, ``nuclei_per_mm2`` and
    ``unread_mm2``.
    """
    job = DetectionJob(
        open_slide(slide, mpp=mpp),
        model,
        region=region,
        tissue=tissue,
        stains=stains,
        tile_size=tile_size,
        device=choose_device(device, remote=bool(scheduler)),
    )
    threshold = job.threshold(threshold)
    results = job.run(progress, workers=workers, scheduler=scheduler)
    table, summary = results.table(threshold), results.summary(threshold)
    table.attrs.update(
        tissue_mm2=summary.tissue_mm2,
        nuclei_per_mm2=summary.nuclei_per_mm2,
        unread_mm2=summary.unread_mm2,
    )
    if summary.unread_mm2:
        warnings.warn(f"{job.slide.name} is damaged. {summary.describe()}", stacklevel=2)
    return table
