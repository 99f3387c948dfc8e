"""A lock between processes, for folders that several users or machines share."""

from __future__ import annotations

import errno
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

from .errors import HistonucleiError

_POLL_SECONDS = 0.02
_PATIENCE_SECONDS = 600
_EVERYONE_MAY_WRITE = 0o666
#: How the system says that someone else has the lock. Any other error means that it has no locks.
_TAKEN = (errno.EACCES, errno.EAGAIN)

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


class ProcessLock:
    """A lock on ``path`` with one holder at a time. Any thread may release it.

    It is the system's own lock, which ends with its process. On a mount that has none, a marker
    file stands for it, and a dead process's marker is taken over by the next on the same machine.
    ``filelock.FileLock`` would refuse another user's lock file, and most mounts without locks.

    ``with lock:`` waits for it. It is not reentrant.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._marker = path.with_name(f"{path.name}.held")
        self._give_back: Callable[[], None] | None = None
        self._guard = threading.Lock()

    @property
    def held(self) -> bool:
        """Whether this object holds the lock."""
        return self._give_back is not None

    def try_acquire(self) -> bool:
        """Take the lock if it is free, without waiting, and return whether it was."""
        with self._guard:
            if self.held:
                return False
            try:
                self._give_back = self._take()
            except OSError as error:
                raise HistonucleiError(f"Cannot lock {self.path}: {error.strerror}.") from error
            return self.held

    def release(self) -> None:
        """Give the lock back, if this object holds it."""
        with self._guard:
            give_back, self._give_back = self._give_back, None
            if give_back:
                give_back()

    def __enter__(self) -> Self:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self.try_acquire():
            if time.monotonic() > deadline:
                advice = f" If none is running, delete {self._marker}." * self._marker.exists()
                raise HistonucleiError(f"Another program is using {self.path.parent}.{advice}")
            time.sleep(_POLL_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __del__(self) -> None:
        self.release()

    def _take(self) -> Callable[[], None] | None:
        """Return what gives the lock back, or None if someone else has it."""
        descriptor = _open_for_everyone(self.path)
        try:
            _lock(descriptor)
        except OSError as error:
            os.close(descriptor)
            return None if error.errno in _TAKEN else self._take_marker()
        return partial(_unlock_and_close, descriptor)

    def _take_marker(self) -> Callable[[], None] | None:
        from filelock import SoftFileLock, Timeout

        marker = SoftFileLock(self._marker, thread_local=False)
        # The first try may only clear away a dead process's marker.
        for _ in range(2):
            with suppress(Timeout):
                marker.acquire(blocking=False)
                return marker.release
        return None


def _open_for_everyone(path: Path) -> int:
    """Open a lock file, and make a new one so that other users can lock it too."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, _EVERYONE_MAY_WRITE)
    except FileExistsError:
        try:
            return os.open(path, os.O_RDWR)
        except PermissionError:  # it is another user's, and reading is enough to lock it
            return os.open(path, os.O_RDONLY)
    with suppress(OSError):  # some mounts have no permissions
        path.chmod(_EVERYONE_MAY_WRITE)
    return descriptor


def _unlock_and_close(descriptor: int) -> None:
    with suppress(OSError):  # closing unlocks too, though on Windows not at once
        _unlock(descriptor)
    os.close(descriptor)
