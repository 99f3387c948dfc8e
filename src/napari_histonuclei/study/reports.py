"""A slide's saved or shown work as tables, and whether it is still up to date."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
import shapely

from ..analyses.result import Provenance
from ..analyses.summaries.areas import LEVELS, Level, summary_areas
from ..analyses.summaries.counts import (
    CountedWith,
    count_nuclei,
    describe_search,
    with_region_names,
)
from ..analyses.summaries.map_areas import measure_map
from ..analyses.summaries.searched import SearchedTissue, blank_samples, searched_within
from ..core.regions import MARGIN, included_regions, regions_digest
from ..core.warnings import ResultWarning
from ..core.wording import describe_share
from ..slides.tissue import TissueMask
from .class_list import with_only_classes
from .state import SlideState

#: A share of the tissue above this differs from all of it only by rounding at the edges.
ALL_SEARCHED = 0.995
#: Outlines that were drawn to meet overlap by less than this share of the smaller region.
_SLIGHT_OVERLAP = 0.02


def _tissue(state: SlideState) -> TissueMask:
    """Give the latest mask. Before there is one, all of the slide may be tissue."""
    longest = max(state.facts.width, state.facts.height)
    return state.tissue.latest or TissueMask(np.ones((1, 1), bool), longest)


def searched_tissue(state: SlideState) -> SearchedTissue:
    """Give what the shown run has searched."""
    size, mpp = (state.facts.width, state.facts.height), state.facts.require_mpp()
    tissue, detections = _tissue(state), state.table.detections
    samples = detections.searched_samples(size) if detections else blank_samples(size, tissue.scale)
    return SearchedTissue(
        slide_size=size, mpp=mpp, step=samples.step, tissue=tissue, samples=samples
    )


def _source(state: SlideState) -> CountedWith:
    run = state.run
    model, threshold = (run.card.name, run.threshold) if run else (None, None)
    return CountedWith(state.facts.name, model, threshold, state.facts.require_mpp())


def nucleus_counts(state: SlideState, levels: Iterable[Level] = LEVELS) -> pd.DataFrame:
    """Count the corrected nuclei by area and class.

    A class that the model does not look for and no nucleus has gets no row, since 0 would mislead.
    """
    nuclei, classes = state.table.select(), state.corrections.classes
    in_use = np.flatnonzero(np.bincount(nuclei.label + 1)) - 1
    labels = [*_labels_looked_for(state), *in_use.tolist()]
    nuclei, classes = with_only_classes(nuclei, classes, labels)
    searched = searched_tissue(state)
    counts = count_nuclei(nuclei, classes, state.regions, searched, _source(state), levels)
    # Without the tissue's mask, nothing tells tissue that was missed from glass.
    return counts if state.tissue.latest else counts.assign(share_searched=np.nan)


def _labels_looked_for(state: SlideState) -> list[int]:
    model_classes = state.run.card.classes if state.run else ()
    return state.corrections.class_list.labels_for(model_classes).tolist()


def marked_only_by_hand(state: SlideState, counts: pd.DataFrame) -> str:
    """Name the classes whose counts are only the nuclei that a person gave them to."""
    looked_for, counted = _labels_looked_for(state), set(counts["class"])
    classes = enumerate(state.corrections.classes)
    names = [name for label, name in classes if name in counted and label not in looked_for]
    if not (names and state.run):
        return ""
    counted_are = "only those that you marked or checked are counted"
    return f"The model does not look for {', '.join(names)}: {counted_are}."


def nucleus_table(state: SlideState) -> pd.DataFrame:
    """Give a row for each corrected nucleus, as ``summarise`` and ``export_nuclei`` take it."""
    table = with_region_names(state.table.to_frame(), state.regions)
    count = state.table.summary()
    table.attrs.update(
        tissue_mm2=count.tissue_mm2,
        nuclei_per_mm2=count.nuclei_per_mm2,
        unread_mm2=count.unread_mm2,
        warnings=[warning.text for warning in nucleus_warnings(state)],
        slide_path=state.facts.path,
        scene=state.facts.scene,
    )
    describe_search(table, searched_tissue(state), state.regions, _source(state))
    return table


def map_areas(state: SlideState, analysis: str, levels: Iterable[Level] = LEVELS) -> pd.DataFrame:
    """Measure the classes of an analysis's map by area."""
    result, size = state.results[analysis], (state.facts.width, state.facts.height)
    assert result.map is not None
    limit = result.searched - result.unread
    searched = searched_within(limit, _tissue(state), size, state.facts.require_mpp())
    return measure_map(result.map, state.regions, searched, state.facts.name, levels)


def nucleus_warnings(state: SlideState) -> tuple[ResultWarning, ...]:
    return state.run.provenance.warnings if state.run else ()


def out_of_date(state: SlideState, provenance: Provenance, model_digest: str = "") -> str:
    """Say what has changed since a result was made, or nothing.

    ``model_digest`` is that of the model that would be used now. Nuclei and maps are counted in
    the regions as they are now; for those, see ``unsearched`` too.
    """
    if model_digest and provenance.model_digest and model_digest != provenance.model_digest:
        return "It was made with another model, or another version of this one."
    if provenance.tissue_digest not in ("", state.tissue.digest) and state.tissue.latest:
        return "The tissue mask has changed since."
    if provenance.judges_regions:
        used = [one for one in state.regions if provenance.in_regions or one.is_excluded]
        if regions_digest(used) != provenance.regions_digest:
            return "The regions have changed since."
    return ""


def unsearched(state: SlideState, summary: pd.DataFrame) -> str:
    """Say how much was searched, if part of a region, or without regions of the slide, was not."""
    has_regions = bool(included_regions(state.regions))
    rows = summary[summary["level"] == ("region" if has_regions else "slide")]
    short = rows[rows["share_searched"] < ALL_SEARCHED].drop_duplicates("region")
    if short.empty or not summary["tissue_mm2"].any():
        return ""
    name, share = short.iloc[0][["region", "share_searched"]]
    place = f"the tissue in {name}" if has_regions else "the slide's tissue"
    others = f", and not all of {len(short) - 1:,} more" if len(short) > 1 else ""
    return f"{describe_share(share).capitalize()} of {place} was searched{others}."


def unsearched_now(state: SlideState) -> str:
    """Say the same of the shown run, without counting its nuclei."""
    if state.tissue.latest is None:
        return ""
    searched = searched_tissue(state)
    level: Level = "region" if included_regions(state.regions) else "slide"
    areas = summary_areas(state.regions, searched.slide, [level])
    rows = [(area.level, area.region, *searched.measure(area.shape)) for area in areas]
    columns = ["level", "region", "tissue_mm2", "share_searched"]
    return unsearched(state, pd.DataFrame(rows, columns=columns))


def overlapping_classes(state: SlideState) -> str:
    """Say if regions of two classes share an area, other than a margin, which is meant to."""
    regions = [
        one
        for one in included_regions(state.regions)
        if one.region_class.casefold() not in ("", MARGIN.casefold())
    ]
    shapes = np.array([one.shape for one in regions], object)
    for pair in shapely.STRtree(shapes).query(shapes).T:
        first, second = (regions[index] for index in pair)
        if first.region_class.casefold() < second.region_class.casefold():
            smaller_area = min(first.shape.area, second.shape.area)
            if (first.shape & second.shape).area > _SLIGHT_OVERLAP * smaller_area:
                return f"{first.name} and {second.name} overlap. What lies in both counts in both."
    return ""


def doubts(state: SlideState, counts: pd.DataFrame, model_digest: str = "") -> list[str]:
    """List everything that should be said beside the counts of nuclei."""
    texts = [warning.text for warning in nucleus_warnings(state)]
    if state.run and (reason := out_of_date(state, state.run.provenance, model_digest)):
        texts.append(f"Out of date. {reason}")
    more = unsearched(state, counts), marked_only_by_hand(state, counts), overlapping_classes(state)
    return [*texts, *filter(None, more)]
