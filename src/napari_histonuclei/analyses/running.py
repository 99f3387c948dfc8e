"""What the public functions share: from their arguments to a job, and from that to its result."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..core.geometry import RegionLike
from ..core.progress import Progress
from ..core.warnings import ResultWarning, issue_warnings
from ..models.devices import choose_device
from ..slides.slide import open_slide
from ..slides.tissue import TissueMask
from .contract import Analysis, Job
from .result import Result
from .scope import RegionsLike, make_scope

if TYPE_CHECKING:
    import dask.dataframe

#: Python's warnings should point at the line that called the public function.
_CALLERS = 2


def plan_job(
    analysis: Analysis,
    slide: Any,
    mpp: float | None,
    region: RegionLike | None,
    regions: RegionsLike,
    tissue: TissueMask | None,
    device: str,
    scheduler: Any,
) -> Any:
    analysis.settings()  # a bad model is reported before the slide is read
    device = choose_device(device, remote=bool(scheduler))
    scope = make_scope(open_slide(slide, mpp=mpp), region=region, regions=regions, tissue=tissue)
    return analysis.plan(scope, device)


def run_job(job: Job[Any, Any, Any], progress: Progress | None, **engine: Any) -> Result:
    """Run a job to its end, and issue its warnings."""
    result = job.run(progress, **engine)
    issue_warnings(job.slide.name, result.provenance.warnings, callers=_CALLERS)
    return result


def warn_before_running(job: Job[Any, Any, Any]) -> None:
    """Issue the warnings that are known before any tile is computed."""
    issue_warnings(job.slide.name, job.provenance().warnings, callers=_CALLERS)


def warn_of_unread(job: Job[Any, Any, Any]) -> None:
    """Warn from a lazy task, whose caller gets no other word of what could not be read."""
    text = "Part of the file is damaged or out of reach, and is left out."
    issue_warnings(job.slide.name, [ResultWarning("unread", text)])


def lazy_table(
    rows_of: Callable[[Any], pd.DataFrame], units: Sequence[Any], empty: pd.DataFrame
) -> dask.dataframe.DataFrame:
    """Make a Dask DataFrame with one partition for each unit, computed only when asked for."""
    import dask.dataframe
    from dask.delayed import delayed

    if not units:
        return dask.dataframe.from_pandas(empty, npartitions=1)
    # One key for the function, so that a cluster receives the model once.
    shared = delayed([rows_of], traverse=False)[0]
    partitions = [delayed(operator.call)(shared, unit) for unit in units]
    return dask.dataframe.from_delayed(partitions, meta=empty, verify_meta=False)
