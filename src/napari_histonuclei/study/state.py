"""All that is known of one slide. Only its document changes it; workers read copies."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from shapely.geometry.base import BaseGeometry

from ..analyses.result import Result
from ..analyses.scope import Scope, make_scope
from ..core.errors import UnknownPixelSizeError
from ..core.maps import SlideMap
from ..core.regions import Region, excluded_area
from ..models.detection.detector import LOWEST_SCORE
from ..slides.slide import Slide
from ..stains.vectors import Stains
from .corrected_nuclei import CorrectedNuclei
from .corrections import Corrections
from .runs import Run
from .strokes import Strokes
from .tissue_choice import TissueChoice


class SlideFacts(NamedTuple):
    """What saved work must know of its slide to be counted and exported without it."""

    name: str
    width: int
    height: int
    mpp: float | None
    path: str | None = None
    scene: int | None = None
    bounds_origin: tuple[int, int] = (0, 0)

    @staticmethod
    def of(slide: Slide) -> SlideFacts:
        path = str(slide.path) if slide.path else None
        size = (slide.width, slide.height)
        return SlideFacts(slide.name, *size, slide.mpp, path, slide.scene, slide.bounds_origin)

    def require_mpp(self) -> float:
        if self.mpp is None:
            raise UnknownPixelSizeError(f"The pixel size of {self.name} is unknown.")
        return self.mpp


@dataclass(eq=False)
class SlideState:
    facts: SlideFacts
    strokes: Strokes
    #: The pixel size that the user gave, which overrides the file's.
    typed_mpp: float | None = None
    corrections: Corrections = field(default_factory=Corrections)
    regions: tuple[Region, ...] = ()
    tissue: TissueChoice = field(default_factory=TissueChoice)
    #: By the name of an analysis, its fields as the user last chose them, as JSON values.
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: The same, as they were when each of ``results`` was made.
    made_with: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: The analyses whose result is only what they had found so far.
    unfinished: frozenset[str] = frozenset()
    #: By method, the latest last.
    runs: dict[str, Run] = field(default_factory=dict)
    shown_method: str | None = None
    #: The latest of each analysis other than detection, by its name.
    results: dict[str, Result] = field(default_factory=dict)
    _table: CorrectedNuclei | None = None

    @staticmethod
    def blank(facts: SlideFacts) -> SlideState:
        return SlideState(facts, Strokes(facts.width, facts.height))

    def copy(self) -> SlideState:
        """Make a snapshot that later changes leave alone. The large arrays are shared."""
        corrections = self.corrections.copy()
        table = self._table and self._table.copy(corrections)
        runs = {
            method: replace(run, detections=run.detections and run.detections.copy())
            for method, run in self.runs.items()
        }
        return replace(
            self,
            strokes=self.strokes.copy(),
            corrections=corrections,
            settings=dict(self.settings),
            runs=runs,
            results=dict(self.results),
            _table=table,
        )

    @property
    def run(self) -> Run | None:
        """The run that is shown. One that was made at another pixel size never is."""
        run = self.runs.get(self.shown_method or "")
        return run if run and run.mpp == self.facts.mpp else None

    @property
    def excluded(self) -> BaseGeometry:
        return excluded_area(self.regions)

    @property
    def has_nuclei(self) -> bool:
        corrected = self.corrections.fields or self.corrections.has_marks
        return bool(self.facts.mpp and (self.run or corrected))

    @property
    def table(self) -> CorrectedNuclei:
        """The nuclei that count, merged on first use."""
        if self._table is None:
            facts, run = self.facts, self.run
            table = CorrectedNuclei(
                facts.width, facts.height, facts.require_mpp(), self.corrections
            )
            threshold = run.threshold if run else LOWEST_SCORE
            table.show(run.detections if run else None, threshold, self.excluded)
            self._table = table
        return self._table

    @property
    def merged_table(self) -> CorrectedNuclei | None:
        """The table if it has been merged, and so must be kept up to date."""
        return self._table

    def discard_table(self) -> None:
        self._table = None

    def result(self, analysis: str) -> Result | None:
        """Give an analysis's result. A map that was made at another pixel size is not shown."""
        result = self.results.get(analysis)
        is_misplaced = result and result.map and result.provenance.mpp != self.facts.mpp
        return None if is_misplaced else result

    def shown_map(self, analysis: str) -> SlideMap | None:
        """Give an analysis's map, without what is excluded."""
        result = self.result(analysis)
        return result.map.without(self.excluded) if result and result.map else None

    @property
    def stains(self) -> Stains | None:
        result = self.result("stains")
        return result.stains if result else None

    def free_method(self, wanted: str) -> str:
        """Name a run so that it replaces no other."""
        names = itertools.chain([wanted], (f"{wanted} {number}" for number in itertools.count(2)))
        return next(name for name in names if name not in self.runs)

    def scope(self, slide: Slide, *, in_regions: bool, within: BaseGeometry | None = None) -> Scope:
        """Give the scope of an analysis, with the user's tissue. It can take a second."""
        regions = [one for one in self.regions if in_regions or one.is_excluded]
        return make_scope(slide, region=within, regions=regions, tissue=self.tissue.find(slide))

    def strokes_to_learn(self) -> Strokes:
        return self.strokes.without(self.excluded)
