"""Any analysis as a cohort's task: its scope on each slide, and the files for its result."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..analyses.contract import Analysis, Job
from ..analyses.result import Result, Row
from ..analyses.scope import Scope, make_scope
from ..core.progress import LONG_SECONDS, describe_time
from ..core.warnings import ResultWarning
from ..exchange.label_export import export_labels
from ..exchange.map_export import export_patches, export_probabilities
from ..exchange.nuclei_export import export_nuclei
from ..inference.engine import default_workers
from ..slides.slide import Slide
from ..slides.tissue import DEFAULT_SENSITIVITY, find_tissue
from .pictures import Picture
from .records import Context, Outcome, Target
from .region_sources import RegionSource

#: The tables of a result that join those of the whole folder.
FOLDER_TABLES = ("regions", "region_classes")
#: A run of no more tiles than this is over before an estimate would be of use.
_FEWEST_TILES_TIMED = 8


@dataclass(frozen=True)
class Formats:
    """Which files to write for each kind of result."""

    #: The ending of a table of nuclei.
    format: str = "csv"
    #: A map or outlines as an image of labels; a map as regions for QuPath, and as probabilities.
    labels: bool = False
    geojson: bool = False
    probabilities: bool = False


@dataclass(frozen=True, kw_only=True)
class BatchAnalysis:
    analysis: Analysis
    formats: Formats = field(default_factory=Formats)
    region: tuple[int, int, int, int] | None = None
    regions: RegionSource | None = None
    tissue_sensitivity: float = DEFAULT_SENSITIVITY
    keep_ink: bool = False
    device: str = "cpu"

    @property
    def kind(self) -> str:
        return self.analysis.name

    @property
    def columns(self) -> tuple[str, ...]:
        return self.analysis.columns

    @cached_property
    def settings(self) -> dict[str, Any]:
        names = ("region", "tissue_sensitivity", "keep_ink", "device")
        own = {name: getattr(self, name) for name in names}
        return self.analysis.settings() | vars(self.formats) | own

    def settings_for(self, path: Path, scene: int) -> dict[str, Any]:
        return {"regions": self.regions and self.regions.digest(path, scene)}

    def _scope(self, slide: Slide) -> tuple[Scope, tuple[ResultWarning, ...]]:
        regions = None
        warnings: tuple[ResultWarning, ...] = ()
        if self.regions:
            slide, regions, warnings = self.regions.read(slide)
        sensitivity, exclude_ink = self.tissue_sensitivity, not self.keep_ink
        tissue = find_tissue(slide, sensitivity=sensitivity, exclude_ink=exclude_ink)
        return make_scope(slide, region=self.region, regions=regions, tissue=tissue), warnings

    def __call__(self, slide: Slide, target: Target, context: Context) -> Outcome:
        scope, warnings = self._scope(slide)
        job = self.analysis.plan(scope, self.device)
        result = run_in_cohort(job, target, context)
        run_options = {"progress": context.progress, "checkpoint": target.checkpoint}
        result, files = job.write_files(result, target.file, **run_options, **context.engine)
        files += write_result(result, scope.slide, self.formats, target)
        outcome = outcome_of(result, job, files)
        return replace(outcome, warnings=(*warnings, *outcome.warnings))


def run_in_cohort(job: Job[Any, Any, Any], target: Target, context: Context) -> Result:
    """Run a job resumably, saying how long a slow one will take, and any first answer."""
    name, engine = job.slide.name, context.engine
    if len(job.tiles) > _FEWEST_TILES_TIMED and not engine["scheduler"]:
        seconds = job.expected_seconds(engine["workers"] or default_workers()) or 0
        if seconds > LONG_SECONDS:
            context.say(f"{name}: this will take about {describe_time(seconds)}.")
    parts = 0

    def on_part(_: object, collected: Any) -> None:
        nonlocal parts
        parts += 1
        if 1 < parts == job.parts_for_first_answer < len(job.tiles):
            context.say(f"{name}, so far: {job.result(collected).message}")

    return job.run(context.progress, on_part=on_part, checkpoint=target.checkpoint, **engine)


def write_result(result: Result, slide: Slide, formats: Formats, target: Target) -> list[Path]:
    """Write a result's nuclei and map, and return the files."""
    files = []
    if result.nuclei is not None:
        files.append(target.file(formats.format))
        export_nuclei(result.nuclei, files[-1], origin=slide.bounds_origin)
        if formats.labels:
            files.append(target.file("labels.ome.tif"))
            export_labels(result.nuclei, files[-1], slide)
    if result.map is not None:
        for ending, is_wanted in (("ome.tif", formats.labels), ("geojson", formats.geojson)):
            if is_wanted:
                files.append(target.file(ending))
                export_patches(result.map, files[-1], origin=slide.bounds_origin)
        if formats.probabilities:
            files.append(target.file("probabilities.ome.tif"))
            export_probabilities(result.map, files[-1])
    return files


def folder_tables(tables: dict[str, Any]) -> dict[str, list[Row]]:
    return {name: tables[name].to_dict("records") for name in FOLDER_TABLES if name in tables}


def outcome_of(result: Result, job: Job[Any, Any, Any], files: list[Path]) -> Outcome:
    picture = Picture(job.slide, job.scope.tissue)
    picture.painted = job.repaint(picture.painted)
    if result.nuclei is not None:
        picture.paint_density(result.nuclei[["x", "y"]].to_numpy())
    if result.map is not None:
        picture.paint_classes(result.map)
    picture.mark_unread(result.unread)
    picture.outline_regions(job.scope.regions)
    return Outcome(
        rows=result.rows,
        message=result.message,
        files=files,
        picture=picture.finish(),
        legend=picture.legend,
        warnings=result.provenance.warnings,
        tables=folder_tables(result.tables),
        slide=job.slide,
        searched=result.searched,
    )
