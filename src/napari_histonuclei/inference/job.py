"""A function to run over tiles, with progress, and with checkpoints so that it can resume."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any, Generic, TypeVar

from ..core.progress import Progress
from .checkpoint import Checkpoint
from .engine import run_tiles

#: A tile, or whatever else one task works on.
Unit = TypeVar("Unit", bound=tuple[int, ...])
#: What one task gives.
Part = TypeVar("Part")
#: So few tiles are quicker to redo than to save.
_FEWEST_SAVED = 5


class TiledJob(ABC, Generic[Unit, Part]):
    """Calling it on one of its ``tiles`` does the work of that tile."""

    tiles: list[Unit]

    @abstractmethod
    def __call__(self, tile: Unit) -> Part: ...

    @abstractmethod
    def fingerprint(self) -> str:
        """Give a text that is equal only for jobs that give the same results."""

    def pack(self, part: Part) -> bytes | None:
        """Turn a part into bytes, or None if some was unread: a drive may be back next time."""
        return None

    def unpack(self, blob: bytes) -> Part:
        """Undo ``pack``, in a job that has one."""
        raise NotImplementedError

    def stream(
        self,
        progress: Progress | None = None,
        checkpoint: Path | None = None,
        **engine_options: Any,
    ) -> Generator[Part, None, None]:
        """Yield every tile's part, computing only those that ``checkpoint`` does not hold.

        The caller deletes that file once the results are safely written. ``engine_options`` are
        those of ``run_tiles``.
        """
        if not self.tiles:
            return
        if checkpoint is None or len(self.tiles) < _FEWEST_SAVED:
            parts = run_tiles(self, self.tiles, **engine_options)
        else:
            parts = self._resume(checkpoint, engine_options)
        with closing(parts):
            for done, part in enumerate(parts, 1):
                yield part
                if progress:
                    progress(done, len(self.tiles))

    def _resume(self, path: Path, engine_options: dict[str, Any]) -> Generator[Part, None, None]:
        with Checkpoint(path, self.fingerprint()) as saved:
            waiting = []
            for tile in self.tiles:
                if blob := saved.get(tile):
                    yield self.unpack(blob)
                else:
                    waiting.append(tile)
            with closing(run_tiles(self, waiting, **engine_options)) as parts:
                for tile, part in zip(waiting, parts, strict=True):
                    if blob := self.pack(part):
                        saved.put(tile, blob)
                    yield part
