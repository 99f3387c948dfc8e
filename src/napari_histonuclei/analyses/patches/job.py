"""Classify a slide's patches, tile by tile."""

from __future__ import annotations

import math
import warnings
from typing import Any

import cv2
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ...core.errors import HistonucleiError
from ...core.geometry import RegionLike, covers
from ...core.progress import Progress
from ...inference.job import SlideJob
from ...inference.tiles import TILE_SIZE, Tile, plan_tiles
from ...models.devices import choose_device
from ...models.patches.sdae import PATCH, colour_table
from ...models.registry import ModelLike, load_patch_model
from ...slides.slide import Slide, open_slide
from ...slides.source import UNREADABLE
from ...slides.tissue import TissueMask
from ..stains.fit import sample_tissue
from .result import PatchMap, PatchTile, cells_spanning

#: By default a run scores about this many patches, a second's work, until they cease to overlap.
_PATCHES_WANTED = 150_000
_MOST_AT_EVERY_PIXEL = 20_000
#: napari shows no larger a layer at full resolution.
_LONGEST_MAP = 16_384
_MOST_DEFAULT_BYTES = 150_000_000
_LARGEST_STEP = 256
#: Each patch takes a few kilobytes while it is scored.
_MOST_CELLS_ACROSS = 128
#: A model cannot work from pixels that are this many times as wide as its own.
_MOST_ENLARGEMENT = 4.4


class PatchJob(SlideJob[Tile, PatchTile]):
    def __init__(
        self,
        slide: Slide,
        model: ModelLike = "sdae",
        *,
        stride: float | None = None,
        region: RegionLike | None = None,
        tissue: TissueMask | None = None,
        tile_size: int = TILE_SIZE,
        device: str = "cpu",
    ) -> None:
        self.model = load_patch_model(model)
        super().__init__(slide, region, tissue, device)
        self.mpp = slide.require_mpp()
        self.scale = self.model.card.mpp / self.mpp
        if 1 / self.scale > _MOST_ENLARGEMENT:
            raise HistonucleiError(
                f"At {self.mpp:.3g} µm per pixel, {slide.name} is too coarse for patches of "
                f"{self.model.patch_um:.3g} µm."
            )
        if stride is not None and not 0 < stride <= _LARGEST_STEP * self.scale:
            raise HistonucleiError(
                f"The stride must be between 1 and {int(_LARGEST_STEP * self.scale)} pixels here."
            )
        #: In the model's pixels, and then in the slide's.
        self.step = max(1, round(stride / self.scale)) if stride else self._default_step()
        self.stride = self.step * self.scale
        self.empty_map()  # refuses a map that is too large, before any work
        standardised = self.model.settings.standardised
        self.colours = colour_table(
            sample_tissue(slide, tissue=self.readable_tissue) if standardised else None
        )
        across = min(_MOST_CELLS_ACROSS, max(1, tile_size // self.step))
        self.tiles = plan_tiles(self.tissue, self.region, self.stride, across)

    def _default_step(self) -> int:
        """Odd, since only then does a cell have a pixel at its centre."""
        tissue = self.tissue
        x, y, width, height = cells_spanning(self.region, tissue.scale)
        stained = np.count_nonzero(tissue.mask[y : y + height, x : x + width]) * tissue.scale**2
        area = min(float(stained), self.region.area) / self.scale**2
        _, _, width, height = cells_spanning(self.region, self.scale)
        planes = 1 + len(self.model.card.classes)
        least = max(
            1 + (area > _MOST_AT_EVERY_PIXEL),
            min(PATCH, math.sqrt(area / _PATCHES_WANTED)),
            max(width, height) / (_LONGEST_MAP - 1),
            math.sqrt(planes * width * height / _MOST_DEFAULT_BYTES),
        )
        return math.ceil(least) // 2 * 2 + 1

    def empty_map(self) -> PatchMap:
        return PatchMap(self.model.card, self.mpp, self.stride, self.region)

    @property
    def method(self) -> str:
        return f"{self.model.fingerprint} {self.mpp} {self.step} {self.colours.tobytes().hex()}"

    def _read_mirrored(self, tile: Tile) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None]:
        """Past the image's edge lies more tissue, so glass there would change a patch's class."""
        step, places = self.step, []
        for first, count, side in (
            (tile.x, tile.width, self.slide.width),
            (tile.y, tile.height, self.slide.height),
        ):
            wanted = np.arange((count - 1) * step + PATCH) + first * step + (step - PATCH) // 2
            period = 2 * max(1, int(side / self.scale + 1e-6))
            places.append(np.minimum(wanted % period, (-1 - wanted) % period))
        (left, x), (top, y) = ((int(own.min()), own - own.min()) for own in places)
        rgb, gaps = self.slide.read(left, top, int(x.max()) + 1, int(y.max()) + 1, scale=self.scale)
        if rgb.shape[:2] == (len(y), len(x)) and x[0] == y[0] == 0:
            return rgb, gaps
        return rgb[y].take(x, axis=1), None if gaps is None else gaps[y].take(x, axis=1)

    def __call__(self, tile: Tile) -> PatchTile:
        step, slide = self.step, self.slide
        centres, shares = [], []
        for first, count, side in (
            (tile.x, tile.width, slide.width),
            (tile.y, tile.height, slide.height),
        ):
            edges = np.minimum(np.arange(first, first + count + 1) * self.stride, side)
            centres.append((edges[:-1] + edges[1:]) / 2 - 0.5)
            shares.append(np.diff(edges).round(6) / self.stride)
        x, y = centres
        area = np.outer(shares[1], shares[0])
        wanted = self.tissue.on_grid(x, y) & covers(self.region, x, y[:, None]) & (area > 0)

        rgb, gaps = self._read_mirrored(tile)
        shown = np.asarray(cv2.LUT(rgb, self.colours), np.uint8)
        probabilities = self.model.classify(shown, step, self.device)
        planes = np.concatenate([[1 + probabilities.argmax(axis=0)], np.rint(255 * probabilities)])
        planes = planes.astype(np.uint8)
        if gaps is not None:
            middles = gaps[PATCH // 2 :: step, PATCH // 2 :: step][: tile.height, : tile.width]
            planes *= middles != UNREADABLE
        areas = np.bincount(planes[0][wanted], area[wanted], len(planes))
        unread = np.argwhere(wanted & (planes[0] == 0))[:, ::-1]
        return PatchTile(tile, planes * wanted, np.asarray(areas, np.float64), unread)

    def pack(self, result: PatchTile) -> bytes | None:
        arrays = {name: np.ascontiguousarray(part) for name, part in result._asdict().items()}
        return None if result.areas[0] else bytes(safetensors.numpy.save(arrays))

    def unpack(self, blob: bytes) -> PatchTile:
        arrays = safetensors.numpy.load(blob)
        return PatchTile(Tile(*arrays.pop("tile").tolist()), **arrays)

    def run(self, progress: Progress | None = None, **options: Any) -> PatchMap:
        """``options`` are those of ``finished_tiles``."""
        patches = self.empty_map()
        for result in self.finished_tiles(progress, **options):
            patches.add(result)
        return patches


def classify_patches(
    slide: Any,
    *,
    model: ModelLike = "sdae",
    mpp: float | None = None,
    stride: float | None = None,
    region: RegionLike | None = None,
    tissue: TissueMask | None = None,
    tile_size: int = TILE_SIZE,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> PatchMap:
    """Classify the patch around every cell of a grid over the tissue.

    ``stride`` is a cell's side in level-0 pixels, which is rounded to whole pixels of the model.
    By default it is fine for a small area and coarse for a large one. The other parameters are
    those of ``detect_nuclei``.
    """
    job = PatchJob(
        open_slide(slide, mpp=mpp),
        model,
        stride=stride,
        region=region,
        tissue=tissue,
        tile_size=tile_size,
        device=choose_device(device, remote=bool(scheduler)),
    )
    patches = job.run(progress, workers=workers, scheduler=scheduler)
    if patches.unread_mm2:
        warnings.warn(f"{job.slide.name} is damaged, and part is left out.", stacklevel=2)
    return patches
