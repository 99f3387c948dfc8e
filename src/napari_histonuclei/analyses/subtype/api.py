"""The public function that predicts a subtype."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from ...core.errors import HistonucleiError
from ...core.geometry import RegionLike
from ...core.progress import Progress
from ...models.registry import ModelLike
from ...slides.tissue import TissueMask
from ..running import lazy_table, plan_job, run_job, warn_before_running
from ..scope import RegionsLike
from .job import MOST_TILES, SubtypeJob, SubtypePrediction


def predict_subtype(
    slide: Any,
    model: ModelLike,
    *,
    mpp: float | None = None,
    region: RegionLike | Mapping[str, RegionLike] | None = None,
    regions: RegionsLike = None,
    tissue: TissueMask | None = None,
    most_tiles: int | None = MOST_TILES,
    lazy: bool = False,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Any:
    """Give class probabilities, and name a class only where that has proved right. For research.

    Parameters
    ----------
    slide : path, Slide or array
        Anything that ``open_slide`` takes.
    model : str, path or model
        "colorectal", "breast", a model file or a loaded model. Each is for one organ.
    region : (x, y, width, height), shapely shape or mapping, optional
        As for ``detect_nuclei``, or a dictionary of such regions by name.
    regions : path, mapping or list of Region, optional
        Each gets its own row.
    most_tiles : int or None
        A larger region is judged on an even sample of this many tiles. None takes them all.
    lazy : bool
        Return a Dask DataFrame with a partition for each region, and compute nothing yet.
    mpp, tissue, workers, device, scheduler, progress
        As for ``detect_nuclei``.

    Returns
    -------
    DataFrame
        A row for each region: ``prediction`` (a class, a coarser class or "undetermined"),
        ``confidence``, ``reason``, and ``p_<class>`` for each class. ``attrs`` holds ``warnings``.

    Examples
    --------
    >>> predict_subtype("case.svs", "colorectal", regions="cores.geojson")
    """
    if isinstance(region, Mapping):
        if not region or regions is not None:
            raise HistonucleiError("Give at least one region, and not both region and regions.")
        region, regions = None, region
    settings = SubtypePrediction(model=model, most_tiles=most_tiles)
    job = plan_job(settings, slide, mpp, region, regions, tissue, device, scheduler)
    if lazy:
        warn_before_running(job)
        empty = job.answers(job.new_collector()).head(0)
        return lazy_table(partial(_answer_for, settings, job), range(len(job.regions)), empty)
    result = run_job(job, progress, workers=workers, scheduler=scheduler)
    table = result.tables["answers"].drop(columns="sentence")
    table.attrs["warnings"] = [warning.text for warning in result.provenance.warnings]
    return table


def _answer_for(settings: SubtypePrediction, job: SubtypeJob, number: int) -> pd.DataFrame:
    """Judge one of a job's regions."""
    alone = settings.plan(replace(job.scope, regions=(job.regions[number].region,)), job.device)
    return alone.answers(alone.collect(workers=1)).set_axis([number])
