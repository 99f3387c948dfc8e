"""Finished tiles on disk, so that an interrupted run resumes."""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from ..core.errors import HistonucleiError
from ..core.version import __version__


class Checkpoint:
    """One job's finished tiles. Damaged ones, and another job's or version's, are discarded."""

    def __init__(self, path: Path, job: str) -> None:
        self._path, self._job = path, f"{__version__} {job}"

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path, isolation_level=None)
        database.execute("PRAGMA synchronous = OFF")  # a power cut costs only a new run
        return database

    def _reopen(self) -> sqlite3.Connection | None:
        database = None
        with suppress(sqlite3.Error):  # new or damaged
            database = self._connect()
            if database.execute("SELECT * FROM job").fetchall() == [(self._job,)]:
                database.execute("SELECT count(*) FROM tiles").fetchone()
                return database
        if database:
            database.close()
        return None

    def __enter__(self) -> Self:
        try:
            database = self._reopen()
            if database is None:
                self._path.unlink(missing_ok=True)
                database = self._connect()
                database.execute("CREATE TABLE tiles (tile TEXT PRIMARY KEY, crc INT, result BLOB)")
                database.execute("CREATE TABLE job AS SELECT ? AS fingerprint", [self._job])
        except sqlite3.Error as error:
            raise self._failure(error) from error
        self._database = database
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._database.close()
        if isinstance(error, sqlite3.Error):
            if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT:
                self._path.unlink(missing_ok=True)  # so that the next try starts afresh
            raise self._failure(error) from error

    def _failure(self, error: sqlite3.Error) -> HistonucleiError:
        return HistonucleiError(f"Cannot save progress in {self._path.parent}: {error}.")

    def get(self, tile: Sequence[int]) -> bytes | None:
        query = "SELECT crc, result FROM tiles WHERE tile = ?"
        crc, blob = self._database.execute(query, [str([*tile])]).fetchone() or (None, None)
        return blob if isinstance(blob, bytes) and zlib.crc32(blob) == crc else None

    def put(self, tile: Sequence[int], blob: bytes) -> None:
        row = [str([*tile]), zlib.crc32(blob), blob]
        self._database.execute("INSERT OR REPLACE INTO tiles VALUES (?, ?, ?)", row)
