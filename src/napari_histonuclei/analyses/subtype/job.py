"""Predict the subtype of an image, of regions, or of a slide."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import safetensors.numpy
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ...core.errors import HistonucleiError
from ...core.geometry import valid_area, whole_slide
from ...core.grid import Bounds
from ...core.progress import Progress
from ...core.regions import Region, included_regions
from ...models.kinds import Task
from ...models.registry import ModelLike
from ...models.subtype.model import SubtypeModel
from ..contract import Analysis, Job
from ..result import NO_TISSUE, Result, status_columns
from ..scope import Scope
from ..summaries.searched import searched_within
from .painting import paint
from .tiles import BATCH, plan_boxes, read_tile, tile_scale
from .verdicts import PlannedRegion, SubtypeBatch, TileState, TileVerdicts

WHOLE = "whole image"
#: An even sample of this many tiles gives a class's share to within about three in a hundred.
MOST_TILES = 1000
#: The tiles of each region on which a first answer rests.
_FIRST_TILES = 48
_MOST_ENLARGEMENT = 2.2

#: Indices of the boxes that go through the network together.
Batch = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class SubtypePrediction(Analysis):
    name: ClassVar = "subtype"
    title: ClassVar = "Subtypes"
    task: ClassVar = Task.SUBTYPE
    columns: ClassVar = ("prediction", "confidence", "reason", "status")

    model: ModelLike
    #: A larger region is judged on an even sample of this many tiles. None or 0 takes them all.
    most_tiles: int | None = MOST_TILES

    def __post_init__(self) -> None:
        if (self.most_tiles or 0) < 0:
            raise HistonucleiError("There is nothing to analyse: ask for some tiles.")

    def plan(self, scope: Scope, device: str = "cpu") -> SubtypeJob:
        return SubtypeJob(self, scope, device)


class SubtypeJob(Job[Batch, SubtypeBatch, TileVerdicts]):
    """Its batches are ordered so that any beginning is an even sample of every region."""

    model: SubtypeModel
    judges_regions = True

    def __init__(self, settings: SubtypePrediction, scope: Scope, device: str) -> None:
        super().__init__(settings, scope, device)
        self.scale = tile_scale(self.slide, self.model.settings, self.model.card.mpp)
        self._side = self.model.settings.tile * self.scale
        self.regions: list[PlannedRegion] = []
        #: For each box, the bounds of its region, which its tile must stay within.
        self._limits: list[Bounds] = []
        boxes = [np.empty((0, 4))]
        for region in included_regions(scope.regions) or [self._unnamed_region()]:
            shape = valid_area(region.shape & scope.area)
            own = plan_boxes(shape, scope.possible_tissue, self._side)
            obstacle = self._obstacle(own, shape)
            own = own[:0] if obstacle else own
            indices = len(self._limits) + np.arange(len(own))
            self.regions.append(PlannedRegion(region, indices, obstacle))
            self._limits += [shape.bounds] * len(own)
            boxes.append(own)
        self.boxes = np.concatenate(boxes)

        # The regions take turns, one tile each.
        turn = np.concatenate([np.arange(len(planned.boxes)) for planned in self.regions])
        order = np.argsort(turn, kind="stable")
        wanted = order[turn[order] < (settings.most_tiles or np.inf)].tolist()
        self.tiles = [tuple(wanted[i : i + BATCH]) for i in range(0, len(wanted), BATCH)]
        self.parts_for_first_answer = math.ceil(np.count_nonzero(turn < _FIRST_TILES) / BATCH)

    def _unnamed_region(self) -> Region:
        is_whole = self.scope.area.bounds == whole_slide(self.slide).bounds
        return Region(self.scope.area, WHOLE if is_whole else "region")

    def _obstacle(self, boxes: NDArray[np.float64], shape: BaseGeometry) -> str:
        """Say why a region cannot be judged, if so."""
        name, settings, slide = self.model.card.name, self.model.settings, self.slide
        if shape.is_empty:
            return "it lies outside the slide, or is excluded"
        if not len(boxes) and len(plan_boxes(shape, None, self._side)):
            return NO_TISSUE
        if self.scale * _MOST_ENLARGEMENT < 1:
            return f"its magnification is too low for {name}"
        left, top, right, bottom = shape.bounds
        if not len(boxes) or min(right - left, bottom - top) < self._side / 2:
            size = f"{self._side * slide.mpp:.0f} µm" if slide.mpp else f"{self._side:.0f} pixels"
            return f"it is too small or narrow: {name} looks at {size} at a time"
        is_slide = slide.mpp and not settings.is_field(slide.width, slide.height)
        if is_slide and not settings.resolutions:
            return f"{name} cannot match its magnification: train it again, giving the pixel size"
        return ""

    @property
    def method(self) -> str:
        boxes = hashlib.sha256(self.boxes.tobytes()).hexdigest()
        return f"{self.model.fingerprint} {self.scale} {boxes}"

    def prepare(self, progress: Progress | None = None) -> None:
        if self.tiles:
            self.model.method(self.device, progress)

    def __call__(self, tile: Batch) -> SubtypeBatch:
        side = self.model.settings.tile
        tiles = [
            read_tile(self.slide, self.boxes[index], side, self.scale, self._limits[index])
            for index in tile
        ]
        was_read = np.array([one is not None for one in tiles])
        states = np.full(len(tile), TileState.UNREAD, np.uint8)
        probabilities = np.zeros((len(tile), len(self.model.card.classes)), np.float32)
        if was_read.any():
            pixels = np.array([one for one in tiles if one is not None])
            found = self.model.classify(pixels, self.device)
            is_unlike = np.isnan(found[:, 0])
            states[was_read] = np.where(is_unlike, TileState.OUT_OF_DISTRIBUTION, TileState.JUDGED)
            probabilities[was_read] = np.nan_to_num(found)
        return SubtypeBatch(np.array(tile), states, probabilities)

    def pack(self, part: SubtypeBatch) -> bytes | None:
        if TileState.UNREAD in part.states:
            return None
        return bytes(safetensors.numpy.save(part._asdict()))

    def unpack(self, blob: bytes) -> SubtypeBatch:
        return SubtypeBatch(**safetensors.numpy.load(blob))

    def new_collector(self) -> TileVerdicts:
        return TileVerdicts(self.model, self.boxes, self.regions)

    def answers(self, collected: TileVerdicts) -> pd.DataFrame:
        """Give the public table: a row for each region."""
        return pd.DataFrame([collected.row(one, collected.verdict(one)) for one in self.regions])

    def result(self, collected: TileVerdicts) -> Result:
        """Besides "regions", its tables are "answers", "figures" and "tiles"."""
        verdicts = [collected.verdict(planned) for planned in self.regions]
        answers = self.answers(collected)
        sentences, figures = [], []
        for planned, verdict in zip(self.regions, verdicts, strict=True):
            sentences.append(collected.describe(planned, verdict))
            measure, values = collected.figures(verdict)
            figures += [(planned.region.name, measure, *item) for item in values.items()]
        tables = {
            "answers": answers.assign(sentence=sentences),
            "figures": pd.DataFrame(figures, columns=["region", "measure", "class", "value"]),
            "tiles": collected.tile_table(),
        }

        if self.scope.regions:
            tables["regions"] = self._region_table(answers)
        if included_regions(self.scope.regions):
            named = zip(answers["region"], sentences, strict=True)
            sentences = [f"{name}: {text}" for name, text in named]
        else:
            answers = answers.drop(columns="region")
        rows: list[Any] = answers.to_dict("records")
        for row in rows:
            row |= status_columns(
                has_tissue=row["reason"] != NO_TISSUE, has_unread=row["tiles_unread"] > 0
            )

        unread_boxes = shapely.box(*self.boxes[collected.states == TileState.UNREAD].T)
        unread = valid_area(shapely.union_all(unread_boxes))
        provenance = self.provenance(unread_mm2=self.scope.area_mm2(unread))
        return Result(
            provenance=provenance,
            message=" ".join(sentences),
            rows=rows,
            searched=self.scope.area,
            unread=unread,
            map=replace(paint(collected, verdicts, self.scope), warnings=provenance.warnings),
            tables=tables,
        )

    def _region_table(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Add to the answers what every analysis says of a region."""
        scope, regions = self.scope, [planned.region for planned in self.regions]
        mpp = self.slide.mpp or np.nan
        tissue = searched_within(scope.area, scope.possible_tissue, scope.slide_size, mpp)
        examined = (answers["tiles"] + answers["tiles_unfamiliar"]) / answers["tiles_in_all"]
        table = answers.assign(
            tissue_mm2=[round(tissue.measure(one.shape).searched_mm2, 6) for one in regions],
            share_searched=examined.round(4),
            model=self.model.card.name,
            mpp=mpp,
        )
        table.insert(0, "slide", self.slide.name)
        table.insert(2, "region_class", [region.region_class for region in regions])
        return table
