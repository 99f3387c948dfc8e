"""The public function that classifies patches."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import RegionLike
from ...core.maps import squares_spanning
from ...core.progress import Progress
from ...inference.tiles import TILE_SIZE, Tile, grid_side
from ...models.registry import ModelLike
from ...slides.tissue import TissueMask
from ..running import plan_job, run_job, warn_before_running, warn_of_unread
from ..scope import RegionsLike
from .job import PatchClassification, PatchJob


def classify_patches(
    slide: Any,
    *,
    model: ModelLike = "sdae",
    mpp: float | None = None,
    stride: float | None = None,
    region: RegionLike | None = None,
    regions: RegionsLike = None,
    tissue: TissueMask | None = None,
    lazy: bool = False,
    tile_size: int = TILE_SIZE,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Any:
    """Classify the patch around every square of a grid over the tissue.

    Parameters
    ----------
    slide : path, Slide or array
        Anything that ``open_slide`` takes.
    model : str, path or model
        "sdae", a file from ``train patches``, or a loaded model.
    stride : float, optional
        A square's side in level-0 pixels, which is rounded to whole pixels of the model. By
        default it is fine for a small area and coarse for a large one.
    lazy : bool
        Return the labels alone as a Dask array, of which only the slices asked for are computed.
    mpp, region, regions, tissue, tile_size, workers, device, scheduler, progress
        As for ``detect_nuclei``.

    Returns
    -------
    PatchMap
        With ``labels``, ``probabilities``, ``classes``, ``stride``, ``origin`` and ``warnings``.
        ``areas()`` measures each class, and ``class_shape(name)`` outlines one.

    Examples
    --------
    >>> classify_patches("case.svs", stride=8).areas()
    >>> classify_patches("case.svs", stride=8, lazy=True)[:50, :50].compute()
    """
    settings = PatchClassification(model=model, stride=stride, tile_size=tile_size)
    job = plan_job(settings, slide, mpp, region, regions, tissue, device, scheduler)
    if lazy:
        warn_before_running(job)
        return _lazy_labels(job)
    return run_job(job, progress, workers=workers, scheduler=scheduler).map


def _lazy_labels(job: PatchJob) -> Any:
    import dask.array

    column, row, columns, rows = squares_spanning(job.scope.area, job.stride)
    side = grid_side(job.patches_across)

    def chunks(first: int, count: int) -> tuple[int, ...]:
        """Cut one axis where the tiles are cut."""
        cuts = np.arange(first // side, (first + count - 1) // side + 2) * side
        return tuple(np.diff(cuts.clip(first, first + count)).tolist())

    return dask.array.map_blocks(
        partial(_labels_of_block, job, {tile[:2]: tile for tile in job.tiles}, (column, row)),
        name=f"patches-{job.fingerprint()}",
        chunks=(chunks(row, rows), chunks(column, columns)),
        meta=np.empty((0, 0), np.uint8),
    )


def _labels_of_block(
    job: PatchJob,
    tiles: dict[tuple[int, int], Tile],
    first: tuple[int, int],
    block_info: Any = None,
) -> NDArray[np.uint8]:
    (top, bottom), (left, right) = block_info[None]["array-location"]
    column, row = first[0] + left, first[1] + top
    labels = np.zeros((bottom - top, right - left), np.uint8)
    side = grid_side(job.patches_across)
    if tile := tiles.get((column // side, row // side)):
        part = job(tile)
        if part.unread.any():
            warn_of_unread(job)
        window, planes = part.cropped_to((column, row, right - left, bottom - top))
        labels[window] = planes[0]
    return labels
