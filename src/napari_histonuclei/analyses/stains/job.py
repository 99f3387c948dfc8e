"""Estimate a slide's stains, and write them as an image."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ...core.geometry import valid_area
from ...core.warnings import unread_warning
from ...stains.deconvolution import normalise
from ...stains.vectors import Stains
from ..contract import Analysis, Job
from ..result import Result, status_columns
from ..scope import Scope
from ..summaries.areas import LEVELS, region_tables, summary_areas
from ..summaries.searched import searched_within
from .fit import fit_stains, sample_tissue

#: So many of the sampled pixels are kept with the result, to plot.
_PIXELS_KEPT = 3000


@dataclass(frozen=True, kw_only=True)
class StainSeparation(Analysis):
    name: ClassVar = "stains"
    title: ClassVar = "Stains"
    columns: ClassVar = ("status", "stains")

    #: Vectors to keep, with each slide's own glass and strengths. None estimates them too.
    stains: Stains | None = None
    #: Whether a batch writes the channels, and not only the vectors.
    image: bool = False

    def plan(self, scope: Scope, device: str = "cpu") -> StainJob:
        return StainJob(self, scope)


class StainJob(Job[tuple[int, ...], None, set[None]]):
    """The estimate needs no tiles, and the channels are computed when shown or written."""

    def __init__(self, settings: StainSeparation, scope: Scope) -> None:
        super().__init__(settings, scope, "cpu")
        self.tiles = []
        self._writes_image = settings.image
        #: The (N, 3) tissue pixels that the estimate rests on.
        self.sample = sample_tissue(self.slide, scope.area, scope.tissue)
        self.stains = fit_stains(self.sample, self.slide, settings.stains)

    @property
    def method(self) -> str:
        return self.stains.model_dump_json()

    def __call__(self, tile: tuple[int, ...]) -> None:
        return None

    def new_collector(self) -> set[None]:
        return set()

    def result(self, collected: set[None]) -> Result:
        text = f"{' and '.join(self.stains.names)}, {self.stains.origin}"
        status = status_columns(has_tissue=len(self.sample) > 0, has_unread=False)
        plotted = self.sample[:: max(1, len(self.sample) // _PIXELS_KEPT)]
        tables = {"sample": pd.DataFrame(plotted, columns=["red", "green", "blue"])}
        if self.scope.regions:
            tables |= self._region_tables()
        return Result(
            provenance=self.provenance(),
            message=f"{text}.",
            rows=[status | {"stains": text}],
            searched=self.scope.area,
            stains=self.stains,
            tables=tables,
        )

    def _region_tables(self) -> dict[str, pd.DataFrame]:
        """List the regions that the estimate drew on, with their tissue."""
        size, mpp = self.scope.slide_size, self.slide.mpp or np.nan
        searched = searched_within(self.scope.area, self.scope.tissue, size, mpp)
        rows = [
            (self.slide.name, *area[:3], *searched.measure(area.shape))
            for area in summary_areas(self.scope.regions, searched.slide, LEVELS)
        ]
        columns = ["slide", "level", "region", "region_class", "tissue_mm2", "share_searched"]
        return region_tables(pd.DataFrame(rows, columns=columns).round(6).assign(mpp=mpp))

    def write_files(
        self, result: Result, file_for: Callable[[str], Path], **run_options: Any
    ) -> tuple[Result, list[Path]]:
        files = [file_for("json")]
        if self._writes_image:
            from .image import write_stain_image

            files.insert(0, file_for("ome.tif"))
            area = self.scope.area
            unread = write_stain_image(
                files[0], self.slide, self.stains, region=area, **run_options
            )
            if not unread.is_empty:
                result = self._with_unread(result, valid_area(unread))
        self.stains.save(files[-1])
        return result, files

    def _with_unread(self, result: Result, unread: BaseGeometry) -> Result:
        unread_mm2 = self.scope.area_mm2(unread)
        warnings = (*result.provenance.warnings, unread_warning(unread_mm2))
        return replace(
            result,
            provenance=result.provenance.model_copy(update={"warnings": warnings}),
            rows=[result.rows[0] | status_columns(has_tissue=True, has_unread=True)],
            unread=unread,
        )

    def repaint(self, overview: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return normalise(overview, self.stains)
