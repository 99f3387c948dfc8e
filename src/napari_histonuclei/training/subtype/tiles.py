"""Cut the cases into tiles, and do once the work on them that every fold shares."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...analyses.subtype.tiles import BATCH, plan_boxes, read_tile
from ...core.atomic import atomic_path, require_writable
from ...core.cache import cache_folder
from ...core.errors import HistonucleiError
from ...core.geometry import resolve_region
from ...core.version import __version__
from ...inference.engine import run_tiles
from ...models.subtype.calibration import VOTERS
from ...models.subtype.method import Method
from ...models.subtype.model import LARGEST_TILE, SMALLEST_TILE, Geometry, reduce_tiles
from ...models.subtype.out_of_distribution import appearance
from ...slides.tissue import find_tissue
from .cases import Case

_CASES_AT_ONCE = 16


class Tiles(NamedTuple):
    #: For each tile the index of its case, in rising order.
    owners: NDArray[np.intp]
    prepared: NDArray[Any]
    appearances: NDArray[np.float32]

    def of(self, cases: NDArray[np.bool_]) -> Tiles:
        wanted = cases[self.owners]
        return Tiles(self.owners[wanted], self.prepared[wanted], self.appearances[wanted])


def choose_geometry(cases: Sequence[Case]) -> Geometry:
    """Images are learned at their own magnification, in tiles as large as most of them allow."""
    side = int(np.median([case.short_side for case in cases]))
    if side < SMALLEST_TILE:
        raise HistonucleiError(f"The images must be at least {SMALLEST_TILE} pixels wide.")
    sizes = [case.mpp for case in cases if case.mpp]
    if sizes and (unknown := [case.file for case in cases if not case.mpp]):
        raise HistonucleiError(
            f"The pixel size is known for some images but not for {len(unknown):,}, such as "
            f"{unknown[0]}. Give it for all: in index.csv's mpp column, or as one value (--mpp)."
        )
    resolutions = (min(sizes), max(sizes)) if sizes else None
    return Geometry(tile=min(side, LARGEST_TILE), resolutions=resolutions)


def _cut(
    case: Case, geometry: Geometry, scale_of: Callable[[Any], float]
) -> list[NDArray[np.uint8]]:
    slide = case.open()
    side, scale = geometry.tile, scale_of(slide)
    # Someone chose a field for what it shows, even if that is fat or glass.
    tissue = None if geometry.is_field(slide.width, slide.height, scale) else find_tissue(slide)
    cells = plan_boxes(resolve_region(slide, None), tissue, side * scale)[:VOTERS]
    return [tile for cell in cells if (tile := read_tile(slide, cell, side, scale)) is not None]


def _prepare(method: Method, tiles: NDArray[np.uint8], owners: NDArray[np.intp]) -> NDArray[Any]:
    """A backbone's features are kept on disk for each image, under a digest of its tiles."""
    if not method.options.backbone_digest:
        return method.prepare(tiles)
    folder = cache_folder() / "features" / f"{method.options.backbone_digest}-{__version__}"
    images = np.split(tiles, np.flatnonzero(np.diff(owners)) + 1)
    files = [folder / f"{hashlib.sha256(one.tobytes()).hexdigest()[:32]}.npy" for one in images]
    found = {}
    for file in files:
        with suppress(OSError, ValueError, EOFError):  # not there yet, or damaged
            found[file] = np.load(file)
    if missing := {f: one for f, one in zip(files, images, strict=True) if f not in found}:
        waiting = np.concatenate([*missing.values()])
        parts = [method.prepare(waiting[i : i + BATCH]) for i in range(0, len(waiting), BATCH)]
        ends = np.cumsum([len(one) for one in missing.values()])[:-1]
        found |= dict(zip(missing, np.split(np.concatenate(parts), ends), strict=True))
        with suppress(HistonucleiError):  # a full cache only makes the next run slower
            require_writable(folder)
            for file in missing:
                with atomic_path(file, durable=False) as scratch, scratch.open("wb") as stream:
                    np.save(stream, found[file])
    return np.concatenate([found[file] for file in files])


def _prepare_some(
    cases: Sequence[Case],
    method: Method,
    geometry: Geometry,
    scale_of: Callable[[Any], float],
    which: range,
) -> Tiles | None:
    cut = [(index, tile) for index in which for tile in _cut(cases[index], geometry, scale_of)]
    if not cut:
        return None
    owners, tiles = map(np.array, zip(*cut, strict=True))
    tiles = reduce_tiles(tiles, method.largest_input)
    return Tiles(owners, _prepare(method, tiles, owners), appearance(tiles))


def prepare_tiles(
    cases: Sequence[Case],
    method: Method,
    geometry: Geometry,
    progress: Callable[[int, int], None],
    scale_of: Callable[[Any], float] = lambda _: 1.0,
) -> Tiles:
    """Up to ten tiles from each case, spread over its tissue."""
    every = range(len(cases))
    groups = [every[start : start + _CASES_AT_ONCE] for start in every[::_CASES_AT_ONCE]]
    parts = []
    with closing(
        run_tiles(partial(_prepare_some, cases, method, geometry, scale_of), groups)
    ) as results:
        for done, part in enumerate(results, 1):
            parts += [part] if part else []
            progress(done, len(groups))
    if not parts:
        raise HistonucleiError("No tissue was found in any of the images.")
    return Tiles(*map(np.concatenate, zip(*parts, strict=True)))
