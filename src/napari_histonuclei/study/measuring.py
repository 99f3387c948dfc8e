"""Measure a slide's corrected nuclei: all of them once, or those in view again and again."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..analyses.measurement.columns import NEAREST
from ..analyses.measurement.given_points import Measurement
from ..analyses.measurement.measurer import Measurer, nearest_distances
from ..analyses.scope import make_scope
from ..analyses.summaries.areas import LEVELS
from ..analyses.summaries.counts import ALL_CLASSES, summarise
from ..core.grid import Bounds, bounds_of, group_by_square, grown
from ..core.nuclei import NO_NUCLEI, Nuclei
from ..core.progress import Progress
from ..core.warnings import ResultWarning
from ..slides.slide import Slide, open_slide
from . import reports
from .corrected_nuclei import CorrectedNuclei, nearer_than
from .state import SlideState

#: A view is measured in squares of so many measured pixels, so that no read is large.
_SQUARE_SIDE = 1024


def measuring_conditions(state: SlideState) -> object:
    """Give all that decides a measurement, apart from the pixels and the points."""
    return state.facts.mpp, state.stains, state.tissue.digest


class MeasuredReport(NamedTuple):
    nuclei: pd.DataFrame
    #: For every level of area. A class has no row where it has no nucleus.
    statistics: pd.DataFrame
    doubts: list[str]


@dataclass(frozen=True, eq=False)
class SlideMeasurements:
    """The measurements of every nucleus. They hold for as long as the points stay the same."""

    xy: NDArray[np.float64]
    #: Only the columns that measuring added.
    columns: pd.DataFrame
    conditions: object
    warnings: tuple[ResultWarning, ...]

    @staticmethod
    def make(state: SlideState, slide: Slide, progress: Progress) -> SlideMeasurements:
        slide = open_slide(slide)  # tries again what a drive failed to deliver
        points = reports.nucleus_table(state)
        scope = make_scope(slide, tissue=state.tissue.find(slide))
        result = Measurement(points=points, stains=state.stains).plan(scope).run(progress)
        assert result.nuclei is not None
        return SlideMeasurements(
            points[["x", "y"]].to_numpy(),
            result.nuclei.drop(columns=points.columns),
            measuring_conditions(state),
            result.provenance.warnings,
        )

    def report(self, state: SlideState) -> MeasuredReport | None:
        """Join them to the classes and regions of ``state``, or give None if they are outdated."""
        if measuring_conditions(state) != self.conditions or state.table.count() != len(self.xy):
            return None
        points = reports.nucleus_table(state)
        if not np.array_equal(points[["x", "y"]].to_numpy(), self.xy):
            return None
        nuclei = pd.concat([points, self.columns], axis=1)
        nuclei.attrs = points.attrs
        statistics = summarise(nuclei, by=LEVELS)
        texts = [*(one.text for one in self.warnings), *reports.doubts(state, statistics)]
        doubts = nuclei.attrs["warnings"] = list(dict.fromkeys(texts))
        is_listed = (statistics["nuclei"] > 0) | (statistics["class"] == ALL_CLASSES)
        return MeasuredReport(nuclei, statistics[is_listed], doubts)


class ViewMeasurer:
    """Measures one view after another, and does again only what an edit or a pan has changed.

    One thread at a time may use it.
    """

    def __init__(self, state: SlideState, slide: Slide) -> None:
        self.conditions = measuring_conditions(state)
        self._measurer = Measurer(slide, stains=state.stains, tissue=state.tissue.find(slide))
        #: The last view's nuclei; the bounds that held their neighbours; and those neighbours.
        self._measured = self._measurer.measure(NO_NUCLEI, NO_NUCLEI)
        self._reach: Bounds = (0, 0, 0, 0)
        self._neighbours = NO_NUCLEI

    def measure(self, table: CorrectedNuclei, bounds: Bounds, check: Callable[[], None]) -> Nuclei:
        """Give the nuclei within ``bounds``, measured. ``check`` may raise, to stop the work."""
        measurer = self._measurer
        reach = grown(bounds, measurer.margin)
        neighbours = table.select(reach)
        wanted = neighbours.within(bounds)
        kept = self._unchanged(table)
        parts = [kept[np.isin(kept.places, wanted.places)]]
        missing = wanted[~np.isin(wanted.places, kept.places)]
        for _, rows in group_by_square(missing["x"], missing["y"], _SQUARE_SIDE * measurer.scale):
            check()
            own = missing[rows]
            near = neighbours.within(bounds_of(own["x"], own["y"], measurer.margin))
            parts.append(measurer.measure(own, near))
        measured = Nuclei.join(parts)
        measured = measured[np.argsort(measured.places)]
        self._measured, self._reach, self._neighbours = measured, reach, neighbours
        # A nucleus may have been given another class since it was measured.
        wanted = wanted[np.argsort(wanted.places)]
        distances = self._nearest(table, wanted, bounds)
        return Nuclei(measured.columns | wanted.columns | {NEAREST: distances})

    def _unchanged(self, table: CorrectedNuclei) -> Nuclei:
        """Give those of the last view's nuclei near which no point has come or gone."""
        now = table.select(self._reach).places
        places, counts = np.unique(np.append(self._neighbours.places, now), return_counts=True)
        places = places[counts != 2]  # not once before and once now
        changed = Nuclei.at(np.column_stack([places.real, places.imag]))
        corner_of_margin = math.sqrt(2) * self._measurer.margin
        return self._measured[~nearer_than(self._measured, changed, corner_of_margin)]

    def _nearest(
        self, table: CorrectedNuclei, nuclei: Nuclei, bounds: Bounds
    ) -> NDArray[np.float32]:
        """Search ever further for nearest neighbours, to spare gathering the whole slide."""
        margin = self._measurer.margin
        while True:
            around = table.select(grown(bounds, margin))
            distances = nearest_distances(nuclei.xy, around.xy, table.mpp)
            if (distances <= margin * table.mpp).all() or margin > max(table.size):
                return distances
            margin *= 4
