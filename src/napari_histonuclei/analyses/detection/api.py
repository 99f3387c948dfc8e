"""The public function that detects nuclei."""

from __future__ import annotations

from functools import partial
from typing import Any

import pandas as pd

from ...core.geometry import RegionLike
from ...core.nuclei import NO_NUCLEI
from ...core.progress import Progress
from ...inference.tiles import TILE_SIZE, Tile
from ...models.registry import DEFAULT_DETECTOR, ModelLike
from ...slides.tissue import TissueMask
from ...stains.vectors import Stains
from ..running import lazy_table, plan_job, run_job, warn_before_running, warn_of_unread
from ..scope import RegionsLike
from .job import Detection, DetectionJob


def detect_nuclei(
    slide: Any,
    *,
    model: ModelLike = DEFAULT_DETECTOR,
    mpp: float | None = None,
    threshold: float | None = None,
    region: RegionLike | None = None,
    regions: RegionsLike = None,
    tissue: TissueMask | None = None,
    stains: Stains | None = None,
    lazy: bool = False,
    tile_size: int = TILE_SIZE,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Any:
    """Find the centre of every nucleus.

    Parameters
    ----------
    slide : path, Slide or array
        Anything that ``open_slide`` takes.
    model : str, path or model
        A bundled model's name, a model file or a loaded model.
    mpp : float, optional
        µm per pixel. It overrides what the file says.
    threshold : float, optional
        The lowest score that counts; by default the model's own.
    region : (x, y, width, height) or shapely shape, optional
        Search only here. In level-0 pixels.
    regions : path, mapping or list of Region, optional
        Search only in these, and never in those of the class "Exclude" or ``Ignore*``. A file of
        annotations, a folder of such files named after the slides, or shapes by name.
    tissue : TissueMask, optional
        In place of the default of ``find_tissue``.
    stains : Stains, optional
        In place of the estimate that ``log`` and ``log-cnn`` make.
    lazy : bool
        Return a Dask DataFrame with a partition for each tile, and compute nothing yet. Dask
        then decides where it runs, in place of ``workers`` and ``scheduler``.
    tile_size, workers : int, optional
        How the work is divided, which does not change the result.
    device : str
        "auto", "cpu" or "cuda".
    scheduler : str, optional
        The address of a Dask cluster.
    progress : callable, optional
        Called with the tiles done and the tiles in all. Raise from it to cancel.

    Returns
    -------
    DataFrame
        One row for each nucleus: ``x`` and ``y`` in level-0 pixels, ``score``, ``class`` if the
        model has classes, ``x_um``, ``y_um``, and with regions ``region`` and ``region_class``.
        ``attrs`` holds ``tissue_mm2``, ``nuclei_per_mm2``, ``unread_mm2`` and ``warnings``.

    Warns
    -----
    HistonucleiWarning
        For each reason to doubt the result, such as blur or a pixel size that seems wrong.

    Examples
    --------
    >>> nuclei = detect_nuclei("case.svs")
    >>> len(nuclei), nuclei.attrs["nuclei_per_mm2"]
    """
    detection = Detection(model=model, threshold=threshold, stains=stains, tile_size=tile_size)
    job = plan_job(detection, slide, mpp, region, regions, tissue, device, scheduler)
    if lazy:
        warn_before_running(job)
        return lazy_table(partial(_nuclei_of_tile, job), job.tiles, job.table(NO_NUCLEI))
    return run_job(job, progress, workers=workers, scheduler=scheduler).nuclei


def _nuclei_of_tile(job: DetectionJob, tile: Tile) -> pd.DataFrame:
    part = job(tile)
    if part.is_partly_unread:
        warn_of_unread(job)
    return job.table(part.candidates)
