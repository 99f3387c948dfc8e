"""One slide's saved work: a versioned SQLite file in which every edit is one transaction."""

from __future__ import annotations

import json
import sqlite3
import threading
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import shapely
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from ..analyses.detection.result import Detections, TileResult, pack, unpack
from ..core.atomic import atomic_path, require_writable
from ..core.errors import HistonucleiError
from ..core.grid import Key
from ..models.card import ModelCard
from .corrections import Corrections
from .marks import POINT, Edit, Kind
from .strokes import Strokes, pack_chunk, unpack_chunk

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"HNUC")
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE marks (
    x REAL, y REAL, score REAL, kind INTEGER NOT NULL, label INTEGER NOT NULL, PRIMARY KEY (x, y)
) WITHOUT ROWID;
CREATE TABLE fields (wkb BLOB NOT NULL);
CREATE TABLE runs (method TEXT PRIMARY KEY, card TEXT, mpp REAL, tile_size INTEGER);
CREATE TABLE tiles (method TEXT, across INTEGER, down INTEGER, result BLOB);
CREATE UNIQUE INDEX tile ON tiles (method, across, down);
CREATE TABLE strokes (across INTEGER, down INTEGER, labels BLOB, PRIMARY KEY (across, down));
"""


class SavedWork:
    """The file is created by the first write. Unless ``read_only``, it is locked while open."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = path
        self._database: sqlite3.Connection | None = None
        self._lock = FileLock(path.with_suffix(".lock"), thread_local=False)
        self._writing = threading.RLock()
        self._writer = ThreadPoolExecutor(1)
        self._failure: BaseException | None = None
        self._unsaved: deque[tuple[str, Detections, list[TileResult], dict[str, Any]]] = deque()
        #: Why nothing may be written, if so.
        self.refusal: str | None = (
            "This saved work is open for reading only." if read_only else None
        )
        if not read_only:
            require_writable(path.parent)
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                self.refusal = (
                    "This slide is open in another window or layer, which holds its saved work. "
                    "Make corrections there, or close it and open the slide here again."
                )
        try:
            if path.exists():
                self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> sqlite3.Connection:
        with self._reading():
            database = self._database = sqlite3.connect(self.path, check_same_thread=False)
            owner, version = (
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            )
            if owner == _APPLICATION_ID and version > FORMAT_VERSION:
                raise HistonucleiError(
                    f"The work on this slide was saved by a newer version of napari-histonuclei. "
                    f"Update to open it. {self.path} is unchanged."
                )
            if (
                owner != _APPLICATION_ID
                or database.execute("PRAGMA quick_check").fetchone()[0] != "ok"
            ):
                raise sqlite3.DatabaseError("it fails its integrity check")
            database.execute("PRAGMA synchronous = FULL")
        return database

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except HistonucleiError:
            raise
        except (
            sqlite3.Error,
            ValueError,
            TypeError,
            KeyError,
            OverflowError,
            zlib.error,
            safetensors.SafetensorError,
            shapely.errors.ShapelyError,
        ) as error:
            raise HistonucleiError(
                f"The saved work for this slide is damaged ({str(error)[:80]}). {self.path} is "
                "unchanged: restore it from a backup, or move it away to start afresh."
            ) from error

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._database.execute(query, values).fetchall() if self._database else []

    def settings(self) -> dict[str, Any]:
        with self._reading():
            return {name: json.loads(text) for name, text in self._rows("SELECT * FROM settings")}

    def corrections(self) -> Corrections:
        corrections = Corrections()
        with self._reading():
            corrections.classes = [str(name) for name in self.settings().get("classes", [])]
            marks = np.array(self._rows("SELECT * FROM marks"), POINT)
            sound = np.isin(marks["kind"], list(Kind)) & np.isfinite(marks["x"] + marks["y"])
            if not sound.all() or (marks["label"] >= len(corrections.classes)).any():
                raise ValueError("a point is not valid")
            fields = tuple(shapely.from_wkb(wkb) for (wkb,) in self._rows("SELECT * FROM fields"))
        corrections.apply(Edit(added=marks, checked=fields))
        return corrections

    def strokes(self, width: int, height: int) -> Strokes:
        with self._reading():
            classes = [str(name) for name in self.settings().get("stroke_classes", [])]
            strokes = Strokes(width, height, classes)
            rows = self._rows("SELECT * FROM strokes")
            strokes.apply({(across, down): unpack_chunk(blob) for across, down, blob in rows})
            if any(chunk.max() > len(classes) for chunk in strokes.chunks.values()):
                raise ValueError("a stroke has no class")
        return strokes

    def runs(self) -> dict[str, Detections]:
        runs = {}
        with self._reading():
            for method, card, mpp, tile_size in self._rows("SELECT * FROM runs ORDER BY rowid"):
                run = runs[method] = Detections(ModelCard.model_validate_json(card), mpp, tile_size)
                for (blob,) in self._rows("SELECT result FROM tiles WHERE method = ?", method):
                    run.put(unpack(blob))
        return runs

    @contextmanager
    def _transaction(self, settings: dict[str, Any]) -> Iterator[sqlite3.Connection]:
        if self.refusal:
            raise HistonucleiError(self.refusal)
        try:
            if self._database is None:
                with atomic_path(self.path) as scratch:
                    fresh = sqlite3.connect(scratch)
                    try:
                        fresh.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
                    finally:
                        fresh.close()
            with self._database or self._open() as database:
                rows = [(name, json.dumps(value)) for name, value in settings.items()]
                database.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)
                yield database
        except sqlite3.Error as error:
            cause = "the disk is full" if "full" in str(error) else str(error)
            raise HistonucleiError(
                f"This change could not be saved in {self.path.parent}: {cause}. "
                "Earlier work is safe."
            ) from error

    def save_edit(self, edit: Edit, settings: dict[str, Any]) -> None:
        with self._in_order(settings) as database:
            database.executemany(
                "DELETE FROM marks WHERE x = ? AND y = ?", edit.removed[["x", "y"]].tolist()
            )
            database.executemany("INSERT INTO marks VALUES (?, ?, ?, ?, ?)", edit.added.tolist())
            database.executemany(
                "DELETE FROM fields WHERE wkb = ?", [(f.wkb,) for f in edit.unchecked]
            )
            database.executemany("INSERT INTO fields VALUES (?)", [(f.wkb,) for f in edit.checked])

    def save_strokes(self, chunks: dict[Key, NDArray[np.uint8]], settings: dict[str, Any]) -> None:
        with self._in_order(settings) as database:
            rows = [(*key, pack_chunk(chunk)) for key, chunk in chunks.items()]
            database.executemany("INSERT OR REPLACE INTO strokes VALUES (?, ?, ?)", rows)

    def save_tiles(
        self, method: str, run: Detections, keys: Iterable[Key], settings: dict[str, Any]
    ) -> None:
        """Written in the background, since waiting for the disk would make panning stutter.

        A failure is raised by the next call, or by ``raise_failure``.
        """
        self.raise_failure()
        self._unsaved.append((method, run, [run.whole_cell(key) for key in keys], settings))
        self._writer.submit(self._write_tiles_quietly)

    def _write_tiles_quietly(self) -> None:
        with self._writing:
            try:
                self._write_tiles()
            except HistonucleiError as error:
                self._failure = error

    def raise_failure(self) -> None:
        if failure := self._failure:
            self._failure = None
            raise failure

    def _write_tiles(self) -> None:
        with self._writing:
            batches = [self._unsaved.popleft() for _ in range(len(self._unsaved))]
            if not batches:
                return
            with self._transaction(batches[-1][3]) as database:
                for method, run, results, _ in batches:
                    row = (method, run.card.model_dump_json(), run.mpp, run.tile_size)
                    database.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", row)
                    tiles = [(method, *result.tile[:2], pack(result)) for result in results]
                    database.executemany("INSERT OR REPLACE INTO tiles VALUES (?, ?, ?, ?)", tiles)

    @contextmanager
    def _in_order(self, settings: dict[str, Any]) -> Iterator[sqlite3.Connection]:
        """A transaction that follows any tiles still waiting, whose settings are older."""
        with self._writing:
            self._write_tiles()
            with self._transaction(settings) as database:
                yield database

    def forget_run(self, method: str) -> None:
        with self._in_order({}) as database:
            database.execute("DELETE FROM runs WHERE method = ?", [method])
            database.execute("DELETE FROM tiles WHERE method = ?", [method])

    def close(self) -> None:
        self._writer.shutdown()
        if self._database:
            self._database.close()
        self._database = None
        self.refusal = "This slide has been closed."
        self._lock.release()
