"""The four analyses, each as what it writes for one slide."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..analyses.detection.job import DetectionJob, is_slow
from ..analyses.detection.result import SAMPLE_STEP
from ..analyses.patches.job import PatchJob
from ..analyses.stains.fit import estimate_stains
from ..analyses.stains.image import UNREAD_STEP, write_stain_image
from ..analyses.subtype.job import Regions, SubtypeJob
from ..analyses.subtype.result import NO_TISSUE, State, SubtypeResults
from ..core.errors import HistonucleiError
from ..core.progress import LONG_SECONDS, describe_time
from ..exchange.map_export import export_patches, export_probabilities
from ..exchange.nuclei_export import export_nuclei
from ..inference.engine import default_workers
from ..models.detection.detector import Detector
from ..models.patches.sdae import PatchClassifier
from ..models.subtype.model import SubtypeModel
from ..slides.slide import Slide
from ..slides.tissue import DEFAULT_SENSITIVITY, TissueMask, find_tissue
from ..stains.deconvolution import normalise
from ..stains.vectors import Stains
from .pictures import Picture
from .records import PARTLY_UNREAD, Context, Outcome, Row, Target


@dataclass(frozen=True, kw_only=True)
class _Common:
    region: tuple[int, int, int, int] | None = None
    tissue_sensitivity: float = DEFAULT_SENSITIVITY
    keep_ink: bool = False

    @cached_property
    def settings(self) -> dict[str, Any]:
        values = {one.name: getattr(self, one.name) for one in fields(self)}
        if model := values.get("model"):
            values |= {"model": model.card.name, "model_digest": model.fingerprint}
            values["model_threshold"] = model.card.threshold
        if stains := values.get("stains"):
            values["stains"] = stains.model_dump()
        if regions := values.get("regions"):
            values["regions"] = hashlib.sha256(regions.read_bytes()).hexdigest()
        return values

    def tissue(self, slide: Slide) -> TissueMask:
        return find_tissue(
            slide, sensitivity=self.tissue_sensitivity, exclude_ink=not self.keep_ink
        )


def _status(tissue: float, unread: float) -> Row:
    if unread:
        return {"status": PARTLY_UNREAD, "error": "Part of the file is damaged or out of reach."}
    return {"status": "ok" if tissue else NO_TISSUE}


def _areas(tissue_mm2: float, unread_mm2: float) -> Row:
    areas = {"tissue_mm2": round(tissue_mm2, 6), "unread_mm2": round(unread_mm2, 6)}
    return _status(tissue_mm2, unread_mm2) | areas


@dataclass(frozen=True, kw_only=True)
class NucleusAnalysis(_Common):
    kind: ClassVar = "nuclei"
    columns: ClassVar = (
        "status",
        "nuclei",
        "tissue_mm2",
        "nuclei_per_mm2",
        "unread_mm2",
        "threshold",
    )
    model: Detector
    format: str
    threshold: float | None
    stains: Stains | None
    device: str

    def __call__(self, slide: Slide, target: Target, context: Context) -> Outcome:
        tissue = self.tissue(slide)
        job = DetectionJob(
            slide,
            self.model,
            region=self.region,
            tissue=tissue,
            stains=self.stains,
            device=self.device,
        )
        threshold = job.threshold(self.threshold)
        if is_slow(self.model) and len(job.tiles) > 8 and not context.engine["scheduler"]:
            seconds = job.expected_seconds(context.engine["workers"] or default_workers())
            if seconds > LONG_SECONDS:
                context.say(f"{slide.name}: this will take about {describe_time(seconds)}.")
        results = job.run(context.progress, checkpoint=target.checkpoint, **context.engine)
        table, summary = results.table(threshold), results.summary(threshold)
        export_nuclei(table, file := target.file(self.format), origin=slide.bounds_origin)
        picture = Picture(slide, tissue)
        picture.paint_density(table[["x", "y"]].to_numpy())
        picture.mark_unread(results.unread_places(), 2 * SAMPLE_STEP * job.scale)
        row = _areas(summary.tissue_mm2, summary.unread_mm2) | {
            "nuclei": summary.nuclei,
            "nuclei_per_mm2": summary.nuclei_per_mm2 and round(summary.nuclei_per_mm2, 1),
            "threshold": threshold,
        }
        if "class" in table:
            counts = table["class"].value_counts(sort=False)
            row |= {f"nuclei_{name}": int(count) for name, count in counts.items()}
        return Outcome([row], summary.describe(), [file], picture.finish(), picture.legend)


@dataclass(frozen=True, kw_only=True)
class StainAnalysis(_Common):
    kind: ClassVar = "stains"
    columns: ClassVar = ("status", "stains")
    stains: Stains | None
    image: bool

    def __call__(self, slide: Slide, target: Target, context: Context) -> Outcome:
        tissue, files, unread = self.tissue(slide), [target.file("json")], np.empty((0, 2))
        fitted = estimate_stains(slide, region=self.region, tissue=tissue, preset=self.stains)
        if self.image:
            files.insert(0, target.file("ome.tif"))
            unread = write_stain_image(
                files[0],
                slide,
                fitted,
                region=self.region,
                progress=context.progress,
                checkpoint=target.checkpoint,
                **context.engine,
            )
        fitted.save(files[-1])
        picture = Picture(slide, tissue)
        picture.painted = normalise(picture.plain, fitted)
        picture.mark_unread(unread, UNREAD_STEP)
        text = f"{' and '.join(fitted.names)}, {fitted.origin}"
        row = _status(bool(tissue.mask.any()), len(unread)) | {"stains": text}
        damage = " Part could not be read, and is blank." if len(unread) else ""
        return Outcome([row], f"{text}.{damage}", files, picture.finish(), picture.legend)


@dataclass(frozen=True, kw_only=True)
class PatchAnalysis(_Common):
    kind: ClassVar = "patches"
    columns: ClassVar = ("status", "tissue_mm2", "unread_mm2", "stride")
    model: PatchClassifier
    stride: float | None
    geojson: bool
    probabilities: bool
    device: str

    def __call__(self, slide: Slide, target: Target, context: Context) -> Outcome:
        tissue = self.tissue(slide)
        job = PatchJob(
            slide,
            self.model,
            stride=self.stride,
            region=self.region,
            tissue=tissue,
            device=self.device,
        )
        patches = job.run(context.progress, checkpoint=target.checkpoint, **context.engine)
        files = [target.file(ending) for ending in ("ome.tif", "geojson")[: 1 + self.geojson]]
        for file in files:
            export_patches(patches, file, origin=slide.bounds_origin)
        if self.probabilities:
            files.append(target.file("probabilities.ome.tif"))
            export_probabilities(patches, files[-1])
        picture = Picture(slide, tissue)
        picture.paint_classes(patches.labels, patches.classes, patches.stride, patches.origin)
        if patches.unread_places:
            picture.mark_unread(np.concatenate(patches.unread_places), patches.stride)
        row = _areas(patches.tissue_mm2, patches.unread_mm2) | {"stride": round(patches.stride, 4)}
        for name, _, area, share in patches.areas().to_numpy().tolist():
            row |= {f"mm2_{name}": area, f"share_{name}": share}
        return Outcome([row], patches.describe(), files, picture.finish(), picture.legend)


@dataclass(frozen=True, kw_only=True)
class SubtypeAnalysis(_Common):
    kind: ClassVar = "subtype"
    columns: ClassVar = ("prediction", "confidence", "reason", "status")
    model: SubtypeModel
    tiles: int
    #: A file of outlines, each of which gets its own row.
    regions: Path | None = None
    device: str

    def _regions(self, slide: Slide, context: Context) -> Regions:
        if self.regions is None:
            return self.region
        from ..exchange.importing.reading import read_annotations

        _, regions, notes, _ = read_annotations(self.regions, slide)
        outlines = [(region.name or region.region_class, region.shape) for region in regions]
        if not outlines:
            raise HistonucleiError(f"{self.regions.name} outlines no region on {slide.name}.")
        for note in notes:
            context.say(note)
        names = [name or "Region" for name, _ in outlines]
        if len(set(names)) < len(names):
            names = [f"{name} {number}" for number, name in enumerate(names, 1)]
        return {name: shape for name, (_, shape) in zip(names, outlines, strict=True)}

    def __call__(self, slide: Slide, target: Target, context: Context) -> Outcome:
        tissue = self.tissue(slide)
        job = SubtypeJob(
            slide,
            self.model,
            region=self._regions(slide, context),
            tissue=tissue,
            most_tiles=self.tiles,
            device=self.device,
        )

        def describe(found: SubtypeResults) -> str:
            labelled = (
                f"{name}: " * bool(self.regions) + found.describe(name) for name in found.regions
            )
            return " ".join(labelled)

        def first(early: SubtypeResults) -> None:
            context.say(f"{slide.name}, from a first sample: {describe(early)}")

        results = job.run(context.progress, first, checkpoint=target.checkpoint, **context.engine)
        picture = Picture(slide, tissue)
        picture.paint_classes(results.paint(), self.model.card.classes, results.map_step)
        unread = results.cells[results.states == State.UNREAD]
        picture.mark_unread(
            (unread[:, :2] + unread[:, 2:]) / 2, self.model.settings.tile * job.scale
        )
        table = results.table()
        rows: list[Any] = (table if self.regions else table.drop(columns="region")).to_dict(
            "records"
        )
        rows = [row | _status(row["reason"] != NO_TISSUE, row["tiles_unread"]) for row in rows]
        return Outcome(rows, describe(results), [], picture.finish(), picture.legend)
