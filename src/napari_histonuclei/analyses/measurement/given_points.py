"""Outline and measure a table of points from anywhere: a detector, an import or a person."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from ...core.errors import HistonucleiError
from ...core.geometry import covers, from_grid, grid_index, valid_area
from ...core.grid import Key, grid_bounds, group_by_square, grown
from ...core.nuclei import NO_NUCLEI, Nuclei
from ...core.wording import describe_count
from ...inference.tiles import grid_side
from ...models.kinds import Task
from ...models.outlines.architecture import MPP
from ...models.registry import ModelLike
from ...slides.source import UNREADABLE
from ...stains.vectors import Stains
from ..contract import Analysis, Job
from ..result import Result, status_columns
from ..scope import Scope
from ..summaries.counts import CountedWith, as_nuclei, describe_search, with_region_names
from ..summaries.searched import SearchRecord, searched_within
from .columns import NEAREST, stain_columns
from .job import SUMMARY_COLUMNS, TILE_SIZE, describe_areas, summary_row
from .measurer import DEFAULT_OUTLINER, Measurer, nearest_distances

#: The column that tells which row of the given table a nucleus is.
_ROW = "row"


@dataclass(frozen=True, kw_only=True, eq=False)
class Measurement(Analysis):
    name: ClassVar = "measurements"
    title: ClassVar = "Measure nuclei"
    task: ClassVar = Task.MEASURE
    columns: ClassVar = ("status", "nuclei", *SUMMARY_COLUMNS)

    #: ``x`` and ``y`` in level-0 pixels. Its other columns are carried along.
    points: pd.DataFrame
    model: ModelLike = DEFAULT_OUTLINER
    #: None estimates them for each slide.
    stains: Stains | None = None
    tile_size: int = TILE_SIZE

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"points": _digest(as_nuclei(self.points)[0])}

    def plan(self, scope: Scope, device: str = "cpu") -> MeasurementJob:
        return MeasurementJob(self, scope)


def _digest(nuclei: Nuclei) -> str:
    return hashlib.sha256(nuclei.xy.tobytes()).hexdigest()


class MeasuredTile(NamedTuple):
    nuclei: Nuclei
    #: What could not be read, in the tile and around its nuclei.
    unread_mm2: float


class MeasuredParts(list[MeasuredTile]):
    def add(self, part: MeasuredTile) -> None:
        self.append(part)


class MeasurementJob(Job[Key, MeasuredTile, MeasuredParts]):
    """Points outside the scope's area get no row, but are still neighbours of those within."""

    def __init__(self, settings: Measurement, scope: Scope) -> None:
        super().__init__(settings, scope, "cpu")
        self._table = settings.points
        self._points = Nuclei.at(as_nuclei(settings.points)[0].xy)
        self._require_on_slide()
        self.measurer = Measurer(
            self.slide, stains=settings.stains, tissue=scope.tissue, model=self.model
        )
        # No less than the margin, so that every neighbour is in an adjacent square.
        self._side = max(grid_side(settings.tile_size) * self.measurer.scale, self.measurer.margin)
        self._squares = dict(group_by_square(self._points["x"], self._points["y"], self._side))
        on_slide = self._points.xy.clip(0, [self.slide.width - 1, self.slide.height - 1])
        self._wanted = covers(scope.area, *on_slide.T)
        self.tiles = [key for key, rows in self._squares.items() if self._wanted[rows].any()]

    def _require_on_slide(self) -> None:
        slide, xy = self.slide, self._points.xy
        if outside := int(((xy < -1) | (xy > [slide.width, slide.height])).any(axis=1).sum()):
            raise HistonucleiError(
                f"{outside:,} of the {len(xy):,} points lie outside {slide.name}, which is "
                f"{slide.width} × {slide.height} pixels. Give x and y in its full-size pixels."
            )

    @property
    def method(self) -> str:
        return f"{self.measurer.method} {self._side} {_digest(self._points)}"

    def __call__(self, tile: Key) -> MeasuredTile:
        adjacent = [(tile[0] + dx, tile[1] + dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1)]
        near = np.sort(np.concatenate([self._squares[k] for k in adjacent if k in self._squares]))
        reach = grown(grid_bounds(tile, self._side), self.measurer.margin)
        rows = self._squares[tile][self._wanted[self._squares[tile]]]
        own = self._points[rows].with_columns(**{_ROW: rows})
        pixels, corner = self.measurer.read_around(own)
        measured = self.measurer.measure_on(pixels, corner, own, self._points[near].within(reach))
        if pixels.gaps is None:
            return MeasuredTile(measured, 0)
        unread = np.argwhere(pixels.gaps == UNREADABLE)[:, ::-1] + corner
        squares = grid_index(from_grid(unread, self.measurer.scale), self._side)
        return MeasuredTile(measured, int((squares == tile).all(axis=1).sum()) * (MPP / 1000) ** 2)

    def new_collector(self) -> MeasuredParts:
        return MeasuredParts()

    def _describe_search(self, table: pd.DataFrame) -> None:
        """Say what area the rows cover. A table from elsewhere is taken to cover all the tissue."""
        scope, slide, facts = self.scope, self.slide, table.attrs
        size, mpp, regions = (slide.width, slide.height), self.measurer.mpp, list(scope.regions)
        searched = searched_within(scope.area, scope.tissue, size, mpp)
        if "searched" in facts:
            searched, earlier_regions = SearchRecord(facts["searched"]).read()
            limit = scope.area if searched.limit is None else scope.area & searched.limit
            searched = replace(searched, limit=valid_area(limit))
            regions = regions or earlier_regions
        source = CountedWith(slide.name, facts.get("model"), facts.get("threshold"), mpp)
        describe_search(table, searched, regions, source)
        table.attrs.update(slide_path=slide.path and str(slide.path), scene=slide.scene)

    def result(self, collected: MeasuredParts) -> Result:
        none = NO_NUCLEI.with_columns(**{_ROW: np.empty(0, np.intp)})
        measured = Nuclei.join(
            [self.measurer.measure(none, none), *(one.nuclei for one in collected)]
        )
        distances = nearest_distances(measured.xy, self._points.xy, self.measurer.mpp)
        measured = measured.with_columns(**{NEAREST: distances})
        measured = measured[np.argsort(measured[_ROW])]
        added = self.measurer.as_columns(measured)
        given = self._table.take(added.pop(_ROW).to_numpy())
        earlier = [*added.columns, *stain_columns(given.columns)]
        given = with_region_names(given.drop(columns=earlier, errors="ignore"), self.scope.regions)
        table = pd.concat([given, added.set_axis(given.index)], axis=1)
        unread_mm2 = sum(part.unread_mm2 for part in collected)
        provenance = self.provenance(unread_mm2=unread_mm2)
        table.attrs = self._table.attrs | {"warnings": [one.text for one in provenance.warnings]}
        self._describe_search(table)

        row = status_columns(has_tissue=True, has_unread=unread_mm2 > 0) | {"nuclei": len(table)}
        row |= summary_row(table)
        count = describe_count(len(table), "nucleus", "nuclei")
        return Result(
            provenance=provenance,
            message=f"Measured {count}. {describe_areas(row)}".strip(),
            rows=[row],
            searched=self.scope.area,
            nuclei=table,
            stains=self.measurer.stains,
        )
