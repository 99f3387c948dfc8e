"""Classify a slide's patches, tile by tile."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
import safetensors.numpy
import shapely
from numpy.typing import NDArray

from ...core.errors import HistonucleiError
from ...core.geometry import covers, from_corner_coordinates, valid_area, whole_slide
from ...core.maps import squares_spanning
from ...inference.tiles import TILE_SIZE, Tile, plan_tiles
from ...models.kinds import Task
from ...models.patches.sdae import PATCH, PatchClassifier, colour_table
from ...models.registry import ModelLike
from ...slides.source import UNREADABLE
from ..contract import Analysis, Job
from ..result import Result, Row, area_columns
from ..scope import Scope
from ..stains.fit import sample_tissue
from ..summaries.areas import LEVELS, region_tables
from ..summaries.map_areas import measure_map
from ..summaries.searched import searched_within
from .patch_map import PatchCollector, PatchMap, PatchTile, describe_classes

#: By default a run scores about this many patches, a second's work, until they cease to overlap.
_PATCHES_WANTED = 150_000
_MOST_AT_EVERY_PIXEL = 20_000
#: napari shows no larger a layer at full resolution.
_LONGEST_MAP = 16_384
_MOST_DEFAULT_BYTES = 150_000_000
_LARGEST_STEP = 256
#: Each patch takes a few kilobytes while it is scored.
_MOST_PATCHES_ACROSS = 128
#: A model cannot work from pixels that are this many times as wide as its own.
_MOST_ENLARGEMENT = 4.4


@dataclass(frozen=True, kw_only=True)
class PatchClassification(Analysis):
    name: ClassVar = "patches"
    title: ClassVar = "Patches"
    task: ClassVar = Task.PATCHES
    columns: ClassVar = ("status", "tissue_mm2", "unread_mm2", "stride")

    model: ModelLike = "sdae"
    #: In level-0 pixels, or else in µm. Without either, it follows the area.
    stride: float | None = None
    stride_um: float | None = None
    tile_size: int = TILE_SIZE

    def plan(self, scope: Scope, device: str = "cpu") -> PatchJob:
        return PatchJob(self, scope, device)


class PatchJob(Job[Tile, PatchTile, PatchCollector]):
    model: PatchClassifier

    def __init__(self, settings: PatchClassification, scope: Scope, device: str) -> None:
        super().__init__(settings, scope, device)
        self.mpp = self.slide.require_mpp()
        self.scale = self.model.card.mpp / self.mpp
        if 1 / self.scale > _MOST_ENLARGEMENT:
            raise HistonucleiError(
                f"At {self.mpp:.3g} µm per pixel, {self.slide.name} is too coarse for patches of "
                f"{self.model.patch_um:.3g} µm."
            )
        stride = settings.stride_um / self.mpp if settings.stride_um else settings.stride
        if stride is not None and not 0 < stride <= _LARGEST_STEP * self.scale:
            raise HistonucleiError(
                f"The stride must be between 1 and {int(_LARGEST_STEP * self.scale)} pixels here."
            )
        #: The distance between patches in the model's pixels, and then in the slide's.
        self.step = max(1, round(stride / self.scale)) if stride else self._default_step()
        self.stride = self.step * self.scale
        self.new_collector()  # refuses a map that is too large, before any work

        sample = None
        if self.model.settings.standardised:
            sample = sample_tissue(self.slide, tissue=scope.tissue)
        self.colours = colour_table(sample)
        self.patches_across = min(_MOST_PATCHES_ACROSS, max(1, settings.tile_size // self.step))
        self.tiles = plan_tiles(scope.possible_tissue, scope.area, self.stride, self.patches_across)

    def _default_step(self) -> int:
        """Choose a step that is odd, since only then does a square have a pixel at its centre."""
        tissue, area = self.scope.possible_tissue, self.scope.area
        x, y, width, height = squares_spanning(area, tissue.scale)
        stained = np.count_nonzero(tissue.mask[y : y + height, x : x + width]) * tissue.scale**2
        model_pixels = min(float(stained), area.area) / self.scale**2
        _, _, width, height = squares_spanning(area, self.scale)
        planes = 1 + len(self.model.card.classes)
        finest = 2 if model_pixels > _MOST_AT_EVERY_PIXEL else 1
        for_time = min(PATCH, math.sqrt(model_pixels / _PATCHES_WANTED))
        for_display = max(width, height) / (_LONGEST_MAP - 1)
        for_memory = math.sqrt(planes * width * height / _MOST_DEFAULT_BYTES)
        least = max(finest, for_time, for_display, for_memory)
        return math.ceil(least) // 2 * 2 + 1

    @property
    def method(self) -> str:
        return f"{self.model.fingerprint} {self.mpp} {self.step} {self.colours.tobytes().hex()}"

    def _mirrored_pixels(self, first: int, count: int, slide_side: int) -> NDArray[np.intp]:
        """List the model pixels along one side of a tile, reflected at the slide's edges."""
        start = first * self.step + (self.step - PATCH) // 2
        wanted = start + np.arange((count - 1) * self.step + PATCH)
        period = 2 * max(1, int(slide_side / self.scale + 1e-6))
        return np.minimum(wanted % period, (-1 - wanted) % period)

    def _read_mirrored(self, tile: Tile) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None]:
        """Read a tile. Past the image's edge lies more tissue, so glass there would mislead."""
        x = self._mirrored_pixels(tile.x, tile.width, self.slide.width)
        y = self._mirrored_pixels(tile.y, tile.height, self.slide.height)
        left, top = int(x.min()), int(y.min())
        x, y = x - left, y - top
        rgb, gaps = self.slide.read(left, top, int(x.max()) + 1, int(y.max()) + 1, scale=self.scale)
        if rgb.shape[:2] == (len(y), len(x)) and x[0] == y[0] == 0:
            return rgb, gaps
        return rgb[y].take(x, axis=1), None if gaps is None else gaps[y].take(x, axis=1)

    def _centres(self, first: int, count: int, slide_side: int) -> NDArray[np.float64]:
        """Give the middle of what lies on the slide, for each square that has such a part."""
        edges = np.minimum(np.arange(first, first + count + 1) * self.stride, slide_side)
        centres = from_corner_coordinates((edges[:-1] + edges[1:]) / 2)
        return centres[np.diff(edges).round(6) > 0]

    def __call__(self, tile: Tile) -> PatchTile:
        x = self._centres(tile.x, tile.width, self.slide.width)
        y = self._centres(tile.y, tile.height, self.slide.height)
        in_tissue = self.scope.possible_tissue.on_grid(x, y)
        wanted = np.zeros((tile.height, tile.width), bool)
        wanted[: len(y), : len(x)] = in_tissue & covers(self.scope.area, x, y[:, None])

        rgb, gaps = self._read_mirrored(tile)
        standardised = np.asarray(cv2.LUT(rgb, self.colours), np.uint8)
        probabilities = self.model.classify(standardised, self.step, self.device)
        labels = 1 + probabilities.argmax(axis=0)
        planes = np.concatenate([[labels], np.rint(255 * probabilities)]).astype(np.uint8)
        unread = np.zeros_like(wanted)
        if gaps is not None:
            middles = gaps[PATCH // 2 :: self.step, PATCH // 2 :: self.step]
            unread = wanted & (middles[: tile.height, : tile.width] == UNREADABLE)
        return PatchTile(tile, planes * (wanted & ~unread), unread)

    def pack(self, part: PatchTile) -> bytes | None:
        if part.unread.any():
            return None
        return bytes(safetensors.numpy.save({"tile": np.array(part.tile), "planes": part.planes}))

    def unpack(self, blob: bytes) -> PatchTile:
        arrays = safetensors.numpy.load(blob)
        planes = arrays["planes"]
        return PatchTile(Tile(*arrays["tile"].tolist()), planes, np.zeros(planes.shape[1:], bool))

    def new_collector(self) -> PatchCollector:
        return PatchCollector(len(self.model.card.classes), self.stride, self.scope.area)

    def result(self, collected: PatchCollector) -> Result:
        scope, slide = self.scope, self.slide
        unread = valid_area(collected.unread_shape() & whole_slide(slide))
        unread_mm2 = scope.area_mm2(unread)
        provenance = self.provenance(unread_mm2=unread_mm2)
        waiting = [tile for tile in self.tiles if tile not in collected.finished]
        planes = collected.planes.copy() if waiting else collected.planes  # more is to come
        patches = PatchMap(
            values=planes[0],
            probabilities=planes[1:],
            step=self.stride,
            first=collected.window[:2],
            classes=self.model.card.classes,
            slide_size=scope.slide_size,
            mpp=self.mpp,
            model=self.model.card.name,
            warnings=provenance.warnings,
            unread_mm2=unread_mm2,
        )
        left_out = shapely.union_all([shapely.box(*tile.bounds(self.stride)) for tile in waiting])
        searched = valid_area(scope.area - left_out) if waiting else scope.area

        tables = {}
        if scope.regions and not waiting:
            tissue = searched_within(
                searched - unread, scope.possible_tissue, patches.slide_size, self.mpp
            )
            tables = region_tables(measure_map(patches, scope.regions, tissue, slide.name, LEVELS))
        return Result(
            provenance=provenance,
            message=describe_classes(patches),
            rows=[_summary_row(patches)],
            searched=searched,
            unread=unread,
            map=patches,
            tables=tables,
        )


def _summary_row(patches: PatchMap) -> Row:
    areas = patches.areas()
    row = area_columns(float(areas["area_mm2"].sum()), patches.unread_mm2)
    row["stride"] = round(patches.stride, 4)
    for name, area, share in areas[["class", "area_mm2", "share"]].to_numpy().tolist():
        row |= {f"mm2_{name}": area, f"share_{name}": share}
    return row
