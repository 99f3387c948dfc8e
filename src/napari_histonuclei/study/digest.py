"""A slide's figures, which are kept with its saved work so that a study's table is quick."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

import pandas as pd
import shapely
from pydantic import BaseModel, ValidationError

from ..analyses.detection.job import Detection
from ..analyses.result import Provenance, Result, Row
from ..analyses.summaries.areas import WHOLE_SLIDE
from ..analyses.summaries.counts import ALL_CLASSES
from ..core.geometry import whole_slide
from ..core.regions import included_regions
from ..core.version import __version__
from . import reports
from .marks import Kind
from .state import SlideState

#: Raise the number when the figures are worked out differently, so that none is kept.
_VERSION = f"{__version__} 1"
_OTHER_PIXEL_SIZE = "The pixel size has changed since."
#: What every row of a summary repeats, and the study's table takes from elsewhere.
_REPEATED = ["slide", "model", "threshold", "mpp"]


class AnalysisDigest(BaseModel):
    provenance: Provenance
    #: The fields of the analysis, as far as they are known.
    settings: dict[str, Any] = {}
    #: What has changed on the slide since it was made, if anything.
    changed: str = ""
    #: How much was left out, if any.
    unsearched: str = ""
    warnings: list[str] = []
    #: Each has a ``level``: region, region_class or slide.
    rows: list[Row] = []


class Corrected(BaseModel):
    """How much a person did."""

    placed: int = 0
    deleted: int = 0
    reclassified: int = 0
    fields: int = 0
    checked_mm2: float = 0


class SlideDigest(BaseModel):
    version: str = _VERSION
    regions: int = 0
    exclusions: int = 0
    tissue_painted: bool = False
    corrected: Corrected = Corrected()
    nucleus_classes: list[str] = []
    region_classes: list[str] = []
    analyses: dict[str, AnalysisDigest] = {}

    @staticmethod
    def parse(content: str | None) -> SlideDigest | None:
        """Read a digest, unless there is none or another version made it."""
        with suppress(ValidationError):
            digest = SlideDigest.model_validate_json(content or "")
            return digest if digest.version == _VERSION else None
        return None


def make_digest(state: SlideState) -> SlideDigest:
    """Work out a slide's figures. With millions of nuclei that takes a second or two."""
    analyses = {name: _of_result(state, result) for name, result in state.results.items()}
    if state.has_nuclei:
        analyses = {Detection.name: _of_nuclei(state), **analyses}
    elif state.runs and not any(run.mpp == state.facts.mpp for run in state.runs.values()):
        latest = list(state.runs.values())[-1].provenance
        analyses[Detection.name] = AnalysisDigest(provenance=latest, changed=_OTHER_PIXEL_SIZE)
    included = included_regions(state.regions)
    return SlideDigest(
        regions=len(included),
        exclusions=len(state.regions) - len(included),
        tissue_painted=state.tissue.painted is not None,
        corrected=_corrected(state),
        nucleus_classes=list(state.corrections.classes),
        region_classes=sorted({one.region_class for one in included} - {""}),
        analyses=analyses,
    )


def _corrected(state: SlideState) -> Corrected:
    kinds, fields = state.corrections.count_kinds().tolist(), state.corrections.fields
    return Corrected(
        placed=kinds[Kind.PLACED],
        deleted=kinds[Kind.DELETED],
        reclassified=kinds[Kind.CLASSIFIED],
        fields=len(fields),
        checked_mm2=shapely.union_all(fields).area * ((state.facts.mpp or 0) / 1000) ** 2,
    )


def _rows(summary: pd.DataFrame) -> list[Row]:
    own = summary.drop(columns=_REPEATED, errors="ignore")
    return list(json.loads(own.to_json(orient="records")))


def _of_nuclei(state: SlideState) -> AnalysisDigest:
    counts, run = reports.nucleus_counts(state), state.run
    if run is None:
        return AnalysisDigest(
            provenance=Provenance(analysis=Detection.name, mpp=state.facts.mpp),
            unsearched="Nuclei were not detected: only those that you marked are counted.",
            rows=_rows(counts),
        )
    warnings = [warning.text for warning in run.provenance.warnings]
    warnings += [reports.marked_only_by_hand(state, counts), reports.overlapping_classes(state)]
    if run.card.capabilities.imported:
        warnings.append("The nuclei were imported, so the area that was searched is unknown.")
    is_unsearched = not run.card.capabilities.imported and not state.table.summary().tissue_mm2
    has_tissue = state.tissue.latest is not None and counts["share_searched"].notna().any()
    nothing = "None of the tissue was searched." if is_unsearched and has_tissue else ""
    if is_unsearched and not has_tissue:
        warnings.append("No tissue was found.")
    return AnalysisDigest(
        provenance=run.provenance,
        settings={"threshold": run.threshold},
        changed=reports.out_of_date(state, run.provenance),
        unsearched=nothing or reports.unsearched(state, counts),
        warnings=list(filter(None, warnings)),
        rows=_rows(counts),
    )


def _of_result(state: SlideState, result: Result) -> AnalysisDigest:
    provenance = result.provenance
    if state.result(provenance.analysis) is None:
        return AnalysisDigest(provenance=provenance, changed=_OTHER_PIXEL_SIZE)
    digest = AnalysisDigest(
        provenance=provenance,
        settings=state.made_with.get(provenance.analysis, {}),
        changed=reports.out_of_date(state, provenance),
        warnings=[warning.text for warning in provenance.warnings],
    )
    if provenance.judges_regions:
        digest.rows = _rows(_answers(state, result))
        digest.unsearched = _unjudged(state, result)
    elif result.map:
        areas = reports.map_areas(state, provenance.analysis)
        digest.rows, digest.unsearched = _rows(areas), reports.unsearched(state, areas)
    return digest


def _answers(state: SlideState, result: Result) -> pd.DataFrame:
    """Give an answer for each region. Answers are not pooled, so there is only the one level."""
    answers = result.tables["answers"].drop(columns=["sentence", "likeliest"], errors="ignore")
    if result.provenance.in_regions:
        classes = result.tables["regions"]["region_class"].to_numpy()
        answers = answers.assign(level="region", region_class=classes)
    else:
        answers = answers.assign(level="slide", region=WHOLE_SLIDE, region_class="")
    examined = (answers["tiles"] + answers["tiles_unfamiliar"]) / answers["tiles_in_all"]
    answers = answers.assign(share_searched=examined.round(4), **{"class": ALL_CLASSES})
    return answers.drop(columns=answers.filter(regex="^tiles").columns)


def _unjudged(state: SlideState, result: Result) -> str:
    """Say so if answers are not for the areas that the slide's rows stand for."""
    shapes = [one.shape for one in included_regions(state.regions)]
    if shapes and not result.provenance.in_regions:
        return "It was not made region by region."
    wanted = shapely.union_all(shapes or [whole_slide(state.facts)]) - state.excluded
    if result.searched.area < reports.ALL_SEARCHED * wanted.area:
        return "Only a part was examined."
    return (
        "It was stopped before its end." if result.provenance.analysis in state.unfinished else ""
    )
