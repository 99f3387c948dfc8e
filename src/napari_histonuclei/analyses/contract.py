"""The contract that lets Python, the command, a cohort and a widget share one loop.

An ``Analysis`` is settings. For a ``Scope`` it plans a ``Job``, whose tiles give parts. A collector
gathers the parts, and the job turns what was gathered, all of it or some, into a ``Result``.
"""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..core.progress import Progress
from ..core.regions import included_regions, regions_digest
from ..core.warnings import unread_warning
from ..inference.job import Part, TiledJob, Unit
from ..models.detection.detector import Candidates
from ..models.kinds import Task
from ..models.registry import load_model
from .checks.image import check_image
from .result import Provenance, Result
from .scope import Scope, tissue_digest


class Collector(Protocol):
    """Gathers a job's parts, in any order. A set will do."""

    def add(self, part: Any) -> object: ...


Collected = TypeVar("Collected", bound=Collector)


@dataclass(frozen=True, kw_only=True)
class Analysis(ABC):
    """Its fields are everything, besides the scope, that decides its result."""

    #: Its name in files, saved work and tables.
    name: ClassVar[str]
    #: Its name for users.
    title: ClassVar[str]
    #: The first columns of its rows in a cohort's summary.
    columns: ClassVar[tuple[str, ...]]
    #: What its ``model`` field must be for, if it has one.
    task: ClassVar[Task | None] = None

    @abstractmethod
    def plan(self, scope: Scope, device: str = "cpu") -> Job[Any, Any, Any]:
        """Decide everything that is decided once for a slide."""

    @cached_property
    def loaded_model(self) -> Any:
        """The model that its ``model`` field names, or None."""
        return self.task and load_model(vars(self)["model"], self.task)

    def settings(self) -> dict[str, Any]:
        """Give the fields as JSON values, with a model as its name and digest."""
        values = {one.name: getattr(self, one.name) for one in fields(self)}
        if model := self.loaded_model:
            values["model"] = model.card.name
            values["model_digest"] = model.fingerprint
            values["model_threshold"] = model.card.threshold
        if stains := values.get("stains"):
            values["stains"] = stains.model_dump()
        return values


class Job(TiledJob[Unit, Part], Generic[Unit, Part, Collected]):
    """One analysis of one scope. It is sent to a cluster's workers, so it must pickle."""

    #: A result that rests on fewer parts than this would mislead, so none is shown.
    parts_for_first_answer = 1
    #: Whether each region gets an answer of its own, and not a count that can be made again.
    judges_regions = False

    def __init__(self, analysis: Analysis, scope: Scope, device: str) -> None:
        self.analysis_name = analysis.name
        self.model = analysis.loaded_model
        self.scope = scope
        self.slide = scope.slide
        self.device = device

    @property
    @abstractmethod
    def method(self) -> str:
        """A text that is equal for jobs on one slide whose results can stand side by side."""

    @abstractmethod
    def new_collector(self) -> Collected:
        """Make an empty collector for this job's parts."""

    @abstractmethod
    def result(self, collected: Collected) -> Result:
        """Make the result of the parts so far."""

    def prepare(self, progress: Progress | None = None) -> None:
        """Fetch whatever the tiles need on this computer, such as a download."""

    def expected_seconds(self, workers: int) -> float | None:
        """Estimate the time, if the job is of a kind that users should be warned of."""
        return None

    def write_files(
        self, result: Result, file_for: Callable[[str], Path], **run_options: Any
    ) -> tuple[Result, list[Path]]:
        """Write any files of its own, besides nuclei and maps. ``file_for`` takes an ending.

        Returns the result, with whatever came to light meanwhile, and the files.
        """
        return result, []

    def repaint(self, overview: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Show the result on a small picture of the slide, if neither nuclei nor a map do."""
        return overview

    def collect(
        self,
        progress: Progress | None = None,
        on_part: Callable[[Part, Collected], None] | None = None,
        **options: Any,
    ) -> Collected:
        """Run every tile. ``options`` are those of ``stream``."""
        collected = self.new_collector()
        with closing(self.stream(progress, **options)) as parts:
            for part in parts:
                collected.add(part)
                if on_part:
                    on_part(part, collected)
        return collected

    def run(self, progress: Progress | None = None, **options: Any) -> Result:
        """Run every tile and give the result. ``options`` are those of ``collect``."""
        if not options.get("scheduler"):
            self.prepare(progress)
        return self.result(self.collect(progress, **options))

    def fingerprint(self) -> str:
        digest = hashlib.sha256(f"{self.method} {self.device} {self.slide.revision()}".encode())
        digest.update(self.scope.area.wkb + self._tissue_digest.encode())
        return digest.hexdigest()

    def provenance(self, *, unread_mm2: float = 0, nuclei: Candidates | None = None) -> Provenance:
        """Record how the result was made, and every reason to doubt it.

        ``nuclei`` spares the checks from finding some of their own.
        """
        scope = self.scope
        unchecked = self.provenance_unchecked()
        warnings = [*unchecked.warnings, *check_image(self.slide, scope.tissue, scope.area, nuclei)]
        if unread_mm2:
            warnings.append(unread_warning(unread_mm2))
        return unchecked.model_copy(update={"warnings": tuple(warnings)})

    def provenance_unchecked(self) -> Provenance:
        """Record how the result is being made, without the time that the checks take."""
        scope = self.scope
        return Provenance(
            analysis=self.analysis_name,
            model=self.model.card.name if self.model else "",
            model_digest=self.model.fingerprint if self.model else "",
            mpp=self.slide.mpp,
            in_regions=bool(included_regions(scope.regions)),
            regions_digest=regions_digest(scope.regions),
            tissue_digest=self._tissue_digest,
            judges_regions=self.judges_regions,
            warnings=(*self.slide.warnings, *scope.tissue.warnings),
        )

    @cached_property
    def _tissue_digest(self) -> str:
        return tissue_digest(self.scope.possible_tissue)
