"""What every tiled analysis of one slide shares."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any, Generic, TypeVar

from ..core.geometry import RegionLike, resolve_region
from ..core.progress import Progress
from ..slides.slide import Slide
from ..slides.source import UNREADABLE
from ..slides.tissue import TissueMask, find_tissue
from .checkpoint import Checkpoint
from .engine import run_tiles

Unit = TypeVar("Unit", bound=tuple[int, ...])
Result = TypeVar("Result")
#: So few tiles are quicker to redo than to save.
_FEWEST_SAVED = 5


class SlideJob(ABC, Generic[Unit, Result]):
    """Everything that is decided once for a slide. Calling it on a tile analyses that tile."""

    tiles: list[Unit]

    def __init__(
        self, slide: Slide, region: RegionLike | None, tissue: TissueMask | None, device: str
    ) -> None:
        slide.require_brightfield()
        self.slide = slide
        self.region = resolve_region(slide, region)
        self.device = device
        self.readable_tissue = tissue = tissue or find_tissue(slide)
        # What could not be read may be tissue, so it is tried again and then reported.
        unreadable = slide.overview.gaps == UNREADABLE
        if unreadable.any() and tissue.scale == slide.overview.scale:
            tissue = TissueMask(tissue.mask | unreadable, tissue.scale)
        self.tissue = tissue

    @abstractmethod
    def __call__(self, tile: Unit) -> Result: ...

    @property
    @abstractmethod
    def method(self) -> str:
        """Equal for jobs on one slide whose results can stand side by side."""

    @abstractmethod
    def pack(self, result: Result) -> bytes | None:
        """A result as bytes, or None if part of it was unread: a share may be back next time."""

    @abstractmethod
    def unpack(self, blob: bytes) -> Result: ...

    def fingerprint(self) -> str:
        """Equal only for jobs that give the same results."""
        digest = hashlib.sha256(f"{self.method} {self.device} {self.slide.revision()}".encode())
        for part in (self.region.wkb, self.tissue.mask.tobytes()):
            digest.update(part)
        return digest.hexdigest()

    def finished_tiles(
        self,
        progress: Progress | None = None,
        checkpoint: Path | None = None,
        **engine_options: Any,
    ) -> Generator[Result, None, None]:
        """Run every tile, except those that this same job has already saved in ``checkpoint``.

        The caller deletes that file once the results are safely written.
        """
        saving = checkpoint if len(self.tiles) >= _FEWEST_SAVED else None
        with closing(self._results(saving, engine_options)) as results:
            for done, result in enumerate(results, 1):
                yield result
                if progress:
                    progress(done, len(self.tiles))

    def _results(self, path: Path | None, options: dict[str, Any]) -> Generator[Result, None, None]:
        if path is None:
            yield from run_tiles(self, self.tiles, **options)
            return
        with Checkpoint(path, self.fingerprint()) as saved:
            waiting = []
            for tile in self.tiles:
                if blob := saved.get(tile):
                    yield self.unpack(blob)
                else:
                    waiting.append(tile)
            with closing(run_tiles(self, waiting, **options)) as results:
                for tile, result in zip(waiting, results, strict=True):
                    if blob := self.pack(result):
                        saved.put(tile, blob)
                    yield result
