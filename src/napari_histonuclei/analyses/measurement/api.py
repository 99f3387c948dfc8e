"""The public function that outlines and measures nuclei."""

from __future__ import annotations

import os
from typing import Any

import pandas as pd

from ...core.errors import HistonucleiError
from ...core.geometry import RegionLike
from ...core.progress import Progress
from ...core.warnings import ResultWarning, issue_warnings
from ...models.registry import DEFAULT_DETECTOR, ModelLike, load_detector
from ...slides.slide import open_slide
from ...slides.tissue import TissueMask
from ...stains.vectors import Stains
from ..contract import Analysis
from ..running import plan_job, run_job
from ..scope import RegionsLike
from .given_points import Measurement
from .job import TILE_SIZE, MeasuredDetection


def measure_nuclei(
    slide: Any,
    nuclei: pd.DataFrame | str | os.PathLike[str] | None = None,
    *,
    model: ModelLike | None = None,
    mpp: float | None = None,
    threshold: float | None = None,
    region: RegionLike | None = None,
    regions: RegionsLike = None,
    tissue: TissueMask | None = None,
    stains: Stains | None = None,
    tile_size: int = TILE_SIZE,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Outline nuclei, and measure their size, shape and stains.

    Parameters
    ----------
    slide : path, Slide or array
        Anything that ``open_slide`` takes.
    nuclei : DataFrame or path, optional
        A table with ``x`` and ``y`` in level-0 pixels, or a file that ``read_annotations`` reads.
        Give all the nuclei of an area, since each outline allows for its neighbours. By default
        they are detected, as by ``detect_nuclei``.
    model, threshold : optional
        The detector and its threshold, if no nuclei are given.
    region, regions : optional
        Measure only here. As for ``detect_nuclei``.
    stains : Stains, optional
        The stains to measure, in place of an estimate from the slide.
    mpp, tissue, tile_size, workers, device, scheduler, progress : optional
        As for ``detect_nuclei``. Outlines are always drawn on the CPU.

    Returns
    -------
    DataFrame
        The nuclei, in their order, with ``area_um2``, ``length_um``, ``width_um``,
        ``circularity``, ``eccentricity``, ``orientation_deg``, ``nearest_neighbour_um``,
        ``nucleus_score`` and ``on_edge``; ``<stain>_mean``, ``<stain>_sd`` and
        ``<stain>_ring_mean`` in optical density; and ``outline``, which ``outline_polygons``,
        ``export_nuclei`` and ``export_labels`` read.

    Warns
    -----
    HistonucleiWarning
        For each reason to doubt the result, such as blur or a pixel size that seems wrong.

    Examples
    --------
    >>> nuclei = measure_nuclei("case.svs")
    >>> summarise(nuclei)[["median_area_um2", "pleomorphism"]]
    """
    analysis: Analysis
    if nuclei is None:
        detector = load_detector(model or DEFAULT_DETECTOR)
        analysis = MeasuredDetection(
            model=detector,
            threshold=threshold,
            stains=stains if detector.uses_stain_vectors else None,
            measured_stains=stains,
            tile_size=tile_size,
        )
    elif model is not None or threshold is not None:
        raise HistonucleiError("A model and a threshold are for detecting, but nuclei were given.")
    else:
        slide = open_slide(slide, mpp=mpp)
        if isinstance(nuclei, str | os.PathLike):
            from ...exchange.importing.reading import read_annotations

            found = read_annotations(os.fspath(nuclei), slide)
            issue_warnings(slide.name, [ResultWarning("import", note) for note in found.notes])
            nuclei = found.points
        if not isinstance(nuclei, pd.DataFrame):
            raise HistonucleiError("Give the nuclei as a DataFrame with x and y, or as a file.")
        analysis = Measurement(points=nuclei, stains=stains, tile_size=tile_size)
    job = plan_job(analysis, slide, mpp, region, regions, tissue, device, scheduler)
    measured = run_job(job, progress, workers=workers, scheduler=scheduler).nuclei
    assert measured is not None
    return measured
