"""Finished tiles on disk, so that an interrupted run resumes."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from .. import __version__
from ..errors import HistonucleiError
from ..models.detector import Candidates
from .detection import DetectionJob
from .engine import run_tiles
from .results import SAMPLE_STEP, Detections, TileResult
from .tiles import Tile


def pack(result: TileResult) -> bytes:
    arrays = {name: np.ascontiguousarray(a) for name, a in result.candidates._asdict().items()}
    arrays |= {"tile": np.array(result.tile), "coverage": np.packbits(result.coverage, axis=-1)}
    return bytes(safetensors.numpy.save(arrays))


def unpack(blob: bytes) -> TileResult:
    arrays = safetensors.numpy.load(blob)
    tile = Tile(*arrays["tile"].tolist())
    coverage = np.unpackbits(arrays["coverage"], axis=-1, count=tile.width // SAMPLE_STEP).view(
        bool
    )
    return TileResult(tile, Candidates(*(arrays[name] for name in Candidates._fields)), coverage)


def _saved(path: Path, fingerprint: str) -> list[TileResult]:
    try:
        with closing(sqlite3.connect(path)) as database:
            rows = database.execute("SELECT result FROM tiles WHERE job = ?", [fingerprint])
            return [unpack(blob) for (blob,) in rows]
    except (sqlite3.DatabaseError, safetensors.SafetensorError):  # new or damaged: start afresh
        return []


def run_resumably(
    job: DetectionJob,
    path: Path,
    progress: Callable[[int, int], None] | None = None,
    **engine_options: Any,
) -> Detections:
    """Run ``job``, reusing the tiles that the same job saved in ``path``.

    The caller deletes ``path`` once the results are safely written.
    """
    if len(job.tiles) <= 4:  # quicker to redo than to save
        return job.run(progress, **engine_options)
    source = job.slide.path.stat() if job.slide.path else None
    fingerprint = (
        f"{__version__} {source and (source.st_size, source.st_mtime_ns)} {job.fingerprint()}"
    )
    saved = _saved(path, fingerprint)
    if not saved:
        path.unlink(missing_ok=True)

    def results(database: sqlite3.Connection) -> Iterator[TileResult]:
        yield from saved
        finished = {result.tile for result in saved}
        for result in run_tiles(job, [t for t in job.tiles if t not in finished], **engine_options):
            if not result.coverage[1].any():  # a share that dropped out may be back next time
                database.execute("INSERT INTO tiles VALUES (?, ?)", [fingerprint, pack(result)])
            yield result

    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = OFF")  # a power cut costs only a new run
            database.execute("CREATE TABLE IF NOT EXISTS tiles (job TEXT, result BLOB)")
            return job.collect(results(database), progress)
    except sqlite3.Error as error:
        raise HistonucleiError(f"Cannot save progress in {path.parent}: {error}.") from error
