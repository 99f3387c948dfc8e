"""Detect nuclei on a slide, tile by tile."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from ..errors import HistonucleiError
from ..models.architecture import GRID
from ..models.catalogue import DEFAULT_DETECTOR, ModelLike, load_model
from ..models.detector import LOWEST_SCORE, Candidates
from ..slides.slide import Slide, open_slide
from ..slides.source import UNREADABLE
from ..slides.tissue import TissueMask, find_tissue
from ..stains.vectors import H_AND_E, Stains
from .engine import run_tiles
from .regions import RegionLike, covers, resolve_region
from .results import SAMPLE_STEP, Detections, TileResult, sample_positions
from .stain_fit import stains_for_detection
from .tiles import TILE_SIZE, Tile, plan_tiles

#: At this pixel size a lymphocyte is three pixels across.
COARSEST_MPP = 2.2
#: A nucleus cut by the image's edge can peak this many model pixels outside it.
_EDGE_SLACK = 2.0


class DetectionJob:
    """Everything that is decided once for a slide. Calling it on a tile analyses that tile."""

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
        self.slide = slide
        self.detector = load_model(model)
        slide.require_brightfield()
        self.mpp = slide.require_mpp()
        if self.mpp > COARSEST_MPP:
            raise HistonucleiError(
                f"At {self.mpp:.3g} µm per pixel, {slide.name} is too coarse to show nuclei. "
                "Use a scan at 10x or more."
            )
        self.scale = self.detector.card.mpp / self.mpp
        self.region = resolve_region(slide, region)
        self.device = device
        tissue = tissue or find_tissue(slide)
        if self.detector.uses_stain_vectors:
            self.stains = stains or stains_for_detection(slide, tissue)
        else:
            self.stains = stains or H_AND_E.replace(white=slide.overview.white)
        # What could not be read may be tissue, so it is tried again and then reported.
        unreadable = slide.overview.gaps == UNREADABLE
        if unreadable.any() and tissue.scale == slide.overview.scale:
            tissue = TissueMask(tissue.mask | unreadable, tissue.scale)
        self.tissue = tissue
        self.tiles = plan_tiles(tissue, self.region, self.scale, tile_size)
        self.tile_size = -(-tile_size // GRID) * GRID

    def empty_results(self) -> Detections:
        return Detections(self.detector.card, self.mpp, self.tile_size)

    @property
    def method(self) -> str:
        """Equal for jobs on one slide whose scores can stand side by side."""
        colours = self.stains.model_dump_json(exclude={"origin"})
        return f"{self.detector.fingerprint} {self.mpp} {self.tile_size} {colours}"

    def fingerprint(self) -> str:
        """Equal only for jobs that give the same results."""
        digest = hashlib.sha256(f"{self.method} {self.device} {self.slide.fingerprint}".encode())
        for part in (
            self.region.wkb,
            self.tissue.mask.tobytes(),
            self.slide.overview.rgb.tobytes(),
        ):
            digest.update(part)
        return digest.hexdigest()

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

        x, y = (
            sample_positions(tile.x, tile.width, scale),
            sample_positions(tile.y, tile.height, scale),
        )
        wanted = self.tissue.on_grid(x, y) & covers(self.region, x, y[:, None])
        unread = np.zeros_like(wanted)
        if gaps is not None:
            core = gaps[halo:-halo, halo:-halo] == UNREADABLE
            unread = core[SAMPLE_STEP // 2 :: SAMPLE_STEP, SAMPLE_STEP // 2 :: SAMPLE_STEP]
            keep[keep] = ~core[local[keep, 1], local[keep, 0]]
        candidates = Candidates(inside, found.score.round(4), found.label).select(keep)
        return TileResult(tile, candidates, np.stack([wanted & ~unread, wanted & unread]))

    def collect(
        self, finished: Iterable[TileResult], progress: Callable[[int, int], None] | None = None
    ) -> Detections:
        results = self.empty_results()
        for done, result in enumerate(finished, 1):
            results.add(result, self.region)
            if progress:
                progress(done, len(self.tiles))
        return results

    def run(
        self, progress: Callable[[int, int], None] | None = None, **engine_options: Any
    ) -> Detections:
        with closing(run_tiles(self, self.tiles, **engine_options)) as finished:
            return self.collect(finished, progress)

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
    device: str = "cpu",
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
        device=device,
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
