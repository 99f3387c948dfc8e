"""Predict the subtype of an image, of regions, or of a slide."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
import shapely
from shapely.geometry.base import BaseGeometry

from ...core.errors import HistonucleiError
from ...core.geometry import RegionLike, resolve_region
from ...core.grid import Bounds
from ...core.progress import Progress
from ...inference.job import SlideJob
from ...models.devices import choose_device
from ...models.registry import ModelLike, load_subtype_model
from ...slides.slide import Slide, open_slide
from ...slides.tissue import TissueMask
from .result import NO_TISSUE, State, SubtypeBatch, SubtypeResults
from .tiles import BATCH, plan_cells, read_tile, tile_scale

WHOLE = "whole image"
#: An even sample of this many tiles gives a class's share to within about three in a hundred.
MOST_TILES = 1000
#: The tiles of each region on which a first answer rests.
FIRST_TILES = 48
_MOST_ENLARGEMENT = 2.2

Regions = RegionLike | Mapping[str, RegionLike] | None
Cells = tuple[int, ...]


class SubtypeJob(SlideJob[Cells, SubtypeBatch]):
    """Its units of work are batches of cells, ordered so that any beginning is an even sample."""

    def __init__(
        self,
        slide: Slide,
        model: ModelLike,
        *,
        region: Regions = None,
        tissue: TissueMask | None = None,
        most_tiles: int | None = MOST_TILES,
        device: str = "cpu",
    ) -> None:
        self.model = load_subtype_model(model)
        if not isinstance(region, Mapping):
            region = {WHOLE if region is None else "region": resolve_region(slide, region)}
        if not region or (most_tiles or 0) < 0:
            raise HistonucleiError("There is nothing to analyse: give a region, and some tiles.")
        shapes, self._obstacles = {}, {}
        for name, one in region.items():
            try:
                shapes[name] = resolve_region(slide, one)
            except HistonucleiError:
                if len(region) == 1:
                    raise
                self._obstacles[name] = "it lies outside the slide"
        super().__init__(slide, shapely.union_all([*shapes.values()]), tissue, device)
        card, settings = self.model.card, self.model.settings
        self.scale = tile_scale(slide, settings, card.mpp)
        side = settings.tile * self.scale

        parts, self._regions = [np.empty((0, 4))], {}
        self._bounds: list[Bounds] = []
        for name in region:
            cells = plan_cells(shapes[name], self.tissue, side) if name in shapes else parts[0]
            if obstacle := self._obstacles.get(name) or self._obstacle(cells, shapes[name], side):
                self._obstacles[name], cells = obstacle, parts[0]
            self._regions[name] = np.arange(len(cells)) + sum(map(len, parts))
            parts.append(cells)
            self._bounds += [shapes[name].bounds] * len(cells) if len(cells) else []
        self.cells = np.concatenate(parts)
        turn = np.concatenate([np.arange(len(own)) for own in self._regions.values()])
        order = np.argsort(turn, kind="stable")
        order = order[turn[order] < (most_tiles or np.inf)].tolist()
        self.tiles = [tuple(order[i : i + BATCH]) for i in range(0, len(order), BATCH)]
        #: After this many batches every region has a first answer.
        self.first_answer = -(-int((turn < FIRST_TILES).sum()) // BATCH)

    def _obstacle(self, cells: np.ndarray, shape: BaseGeometry, side: float) -> str | None:
        left, top, right, bottom = shapely.bounds(shape)
        name, settings, slide = self.model.card.name, self.model.settings, self.slide
        if not len(cells) and len(plan_cells(shape, None, side)):
            return NO_TISSUE
        if self.scale * _MOST_ENLARGEMENT < 1:
            return f"its magnification is too low for {name}"
        if not len(cells) or min(right - left, bottom - top) < side / 2:
            size = f"{side * slide.mpp:.0f} µm" if slide.mpp else f"{side:.0f} pixels"
            return f"it is too small or narrow: {name} looks at {size} at a time"
        if (
            slide.mpp
            and not settings.resolutions
            and not settings.is_field(slide.width, slide.height)
        ):
            return f"{name} cannot match its magnification: train it again, giving the pixel size"
        return None

    @property
    def method(self) -> str:
        cells = hashlib.sha256(self.cells.tobytes()).hexdigest()
        return f"{self.model.fingerprint} {self.scale} {cells}"

    def __call__(self, tile: Cells) -> SubtypeBatch:
        side = self.model.settings.tile
        tiles = [
            read_tile(self.slide, self.cells[i], side, self.scale, self._bounds[i]) for i in tile
        ]
        read = np.array([one is not None for one in tiles])
        states = np.full(len(tile), State.UNREAD, np.uint8)
        probabilities = np.zeros((len(tile), len(self.model.card.classes)), np.float32)
        if read.any():
            found = self.model.classify(np.array([t for t in tiles if t is not None]), self.device)
            states[read] = np.where(np.isnan(found[:, 0]), State.UNFAMILIAR, State.JUDGED)
            probabilities[read] = np.nan_to_num(found)
        return SubtypeBatch(np.array(tile), states, probabilities)

    def pack(self, result: SubtypeBatch) -> bytes | None:
        whole = State.UNREAD not in result.states
        return bytes(safetensors.numpy.save(result._asdict())) if whole else None

    def unpack(self, blob: bytes) -> SubtypeBatch:
        return SubtypeBatch(**safetensors.numpy.load(blob))

    def empty_results(self) -> SubtypeResults:
        size = (self.slide.width, self.slide.height)
        return SubtypeResults(self.model, self.cells, self._regions, self._obstacles, size)

    def run(
        self,
        progress: Progress | None = None,
        on_first: Callable[[SubtypeResults], None] | None = None,
        **options: Any,
    ) -> SubtypeResults:
        """``on_first`` sees the first answer, if more is to come. ``options`` are those of
        ``finished_tiles``."""
        results = self.empty_results()
        if self.tiles and not options.get("scheduler"):
            self.model.method(self.device, progress)
        for done, batch in enumerate(self.finished_tiles(progress, **options), 1):
            results.add(batch)
            if on_first and done == self.first_answer < len(self.tiles):
                on_first(results)
        return results


def predict_subtype(
    slide: Any,
    model: ModelLike,
    *,
    mpp: float | None = None,
    region: Regions = None,
    tissue: TissueMask | None = None,
    most_tiles: int | None = MOST_TILES,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Give class probabilities, and name a class only where that has proved right. For research.

    Parameters
    ----------
    model
        ``"colorectal"``, ``"breast"``, a model file or a loaded model. Each is for one organ.
    region
        As for ``detect_nuclei``, or a dictionary of such regions by name.
    most_tiles
        A larger region is judged on an even sample of this many tiles. None takes them all.

    The other parameters are those of ``detect_nuclei``.

    Returns
    -------
    A row for each region: ``prediction`` (a class, a coarser class or "undetermined"),
    ``confidence``, ``reason``, and ``p_<class>`` for each class.
    """
    job = SubtypeJob(
        open_slide(slide, mpp=mpp),
        model,
        region=region,
        tissue=tissue,
        most_tiles=most_tiles,
        device=choose_device(device, remote=bool(scheduler)),
    )
    return job.run(progress, workers=workers, scheduler=scheduler).table()
