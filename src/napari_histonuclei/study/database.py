"""The SQLite file of one slide's saved work: opening it, locking it, and writing in order."""

from __future__ import annotations

import sqlite3
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow
import safetensors
import shapely

from ..core.atomic import atomic_path, require_writable
from ..core.errors import HistonucleiError
from ..core.locks import ProcessLock
from .schema import APPLICATION_ID, FORMAT_VERSION, create, migrate

#: Makes its changes to the database, within a transaction.
Write = Callable[[sqlite3.Connection], object]

_BUSY_SECONDS = 2
_OPEN_ELSEWHERE = (
    "This slide is open in another window, which holds its saved work. "
    "Make corrections there, or close it and try again here."
)
#: What SQLite reports when the file is sound, but another program or the drive withholds it.
_UNAVAILABLE = (
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_CANTOPEN),
    *(sqlite3.SQLITE_IOERR, sqlite3.SQLITE_PERM, sqlite3.SQLITE_PROTOCOL),
)
_DAMAGE = (
    *(sqlite3.Error, ValueError, TypeError, KeyError, OverflowError, zlib.error),
    *(safetensors.SafetensorError, shapely.errors.ShapelyError, pyarrow.ArrowException),
)


def _code(error: BaseException) -> int:
    """Give SQLite's primary code for an error, or 0."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


class Database:
    """The first write creates the file, or brings it up to this version. Reading never changes it.

    Unless ``read_only``, it is locked while open. ``verify`` checks every page of it first.
    """

    def __init__(self, path: Path, *, read_only: bool = False, verify: bool = True) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._is_the_file = False
        self._lock = ProcessLock(path.with_suffix(".lock"))
        self._turn = threading.RLock()
        self._writer = ThreadPoolExecutor(1)
        self._waiting: deque[Write] = deque()
        self._failure: HistonucleiError | None = None
        #: Why nothing may be written, if so.
        self.refusal = "This saved work is open for reading only." if read_only else None
        if not read_only:
            self.refusal = self._take_lock()
        try:
            if path.exists():
                with self.reading():
                    self._open(verify)
        except BaseException:
            self.close()
            raise

    def _take_lock(self) -> str | None:
        """Say why the file cannot be written, if so. It can be read all the same."""
        try:
            require_writable(self.path.parent)
            is_ours = self._lock.try_acquire()
        except HistonucleiError as error:
            return str(error)
        return None if is_ours else _OPEN_ELSEWHERE

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self.path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )

    def _open(self, verify: bool) -> None:
        connection = self._connection = self._connect()
        [(owner,)] = connection.execute("PRAGMA application_id")
        [(version,)] = connection.execute("PRAGMA user_version")
        if owner == APPLICATION_ID and version > FORMAT_VERSION:
            raise HistonucleiError(
                "The work on this slide was saved by a newer version of napari-histonuclei. "
                f"Update to open it. {self.path} is unchanged."
            )
        is_sound = not verify or connection.execute("PRAGMA quick_check").fetchone() == ("ok",)
        if owner != APPLICATION_ID or not is_sound:
            raise sqlite3.DatabaseError("it fails its integrity check")
        self._is_the_file = version == FORMAT_VERSION
        if not self._is_the_file:
            with closing(connection):
                self._connection = sqlite3.connect(":memory:", check_same_thread=False)
                connection.backup(self._connection)
            migrate(self._connection)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Read one consistent state, and turn any failure into a plain message."""
        with self._turn:
            connection = self._connection
            is_outermost = connection is not None and not connection.in_transaction
            try:
                if connection and is_outermost:
                    connection.execute("BEGIN")
                yield
            except HistonucleiError:
                raise
            except _DAMAGE as error:
                if _code(error) in _UNAVAILABLE:
                    raise self._busy() from error
                raise HistonucleiError(
                    f"The saved work for this slide is damaged ({str(error)[:80]}). {self.path} is "
                    "unchanged: restore it from a backup, or move it away to start afresh."
                ) from error
            finally:
                if connection and is_outermost:
                    connection.rollback()

    def _busy(self) -> HistonucleiError:
        return HistonucleiError(
            f"The saved work for this slide is busy: another program is using {self.path}, or its "
            "drive is out of reach. Nothing is lost. Try again in a moment."
        )

    def rows(self, query: str, *values: object) -> list[Any]:
        """Run a query, within ``reading``. There are no rows before the first write."""
        return self._connection.execute(query, values).fetchall() if self._connection else []

    @property
    def exists(self) -> bool:
        return self._connection is not None

    def copy_to(self, path: Path) -> bool:
        """Write a copy in this version's format, and return whether there was anything to copy."""
        if self._connection:
            with self.reading(), closing(sqlite3.connect(path)) as copy:
                self._connection.backup(copy)
        return self.exists

    def _writable_connection(self) -> sqlite3.Connection:
        if self._connection and self._is_the_file:
            return self._connection
        if not self.path.exists():
            with atomic_path(self.path) as scratch, closing(sqlite3.connect(scratch)) as fresh:
                create(fresh)
        connection = self._connect()
        try:
            migrate(connection)
        except BaseException:
            connection.close()
            raise
        if self._connection:
            self._connection.close()
        self._connection, self._is_the_file = connection, True
        return connection

    def write(self, *writes: Write) -> None:
        """Make all of the writes, after any that are waiting, or none and say why."""
        if self.refusal:
            raise HistonucleiError(self.refusal)
        with self._turn:
            waiting = list(self._waiting)
            try:
                with self._writable_connection() as connection:
                    connection.execute("BEGIN IMMEDIATE")
                    for write in (*waiting, *writes):
                        write(connection)
            except sqlite3.Error as error:
                if _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
                    raise self._busy() from error
                cause = "the disk is full" if _code(error) == sqlite3.SQLITE_FULL else str(error)
                raise HistonucleiError(
                    f"This change could not be saved in {self.path.parent}: {cause}. "
                    "Earlier work is safe."
                ) from error
            for _ in waiting:
                self._waiting.popleft()
            self._failure = None

    def write_later(self, *writes: Write) -> None:
        """Write in the background, since waiting for the disk would make panning stutter.

        A failure is raised by the next call. What failed is tried again with the next write.
        """
        self._waiting.extend(writes)
        if failure := self._failure:
            self._failure = None
            raise failure
        self._writer.submit(self._write_waiting)

    def _write_waiting(self) -> None:
        with self._turn:
            try:
                if self._waiting:
                    self.write()
            except HistonucleiError as error:
                self._failure = error

    def close(self) -> None:
        self._writer.shutdown()
        with self._turn:
            self._write_waiting()
            if self._connection:
                self._connection.close()
            self._connection = None
            self.refusal = "This slide has been closed."
        self._lock.release()
