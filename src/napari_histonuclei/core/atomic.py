"""Writing files so that a half-written one never looks finished, and none is lost."""

from __future__ import annotations

import itertools
import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import FileInUseError, HistonucleiError

#: On Windows, virus scanners and indexers hold a new file for a moment, and it cannot be replaced.
_RETRY_SECONDS = (0.01, 0.05, 0.2, 0.5) if sys.platform == "win32" else ()


def scratch_path(folder: Path) -> Path:
    """Return a new hidden name in ``folder``, for a file that is not whole yet."""
    return folder / f".{secrets.token_hex(6)}.partial"


def require_writable(folder: Path) -> None:
    """Create ``folder`` and prove that it takes files, before a long run depends on it."""
    # Not with tempfile, which on Windows answers a refusal by trying two billion other names.
    probe = scratch_path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe.touch(exist_ok=False)
    except OSError as error:
        raise HistonucleiError(f"Cannot write to {folder}: {error.strerror}.") from error
    discard(probe)


def discard(path: Path) -> None:
    """Delete a file that is no longer needed, if it is there and the system allows."""
    with suppress(OSError):
        path.unlink()


def move(source: Path, destination: Path) -> None:
    """Rename a file in one step, replacing any file at ``destination``.

    Raises `FileInUseError` if either is open in a program that does not share it, such as Excel.
    """
    for pause in _RETRY_SECONDS:
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(pause)
    try:
        source.replace(destination)
    except PermissionError as error:
        held = destination if destination.exists() else source
        raise FileInUseError(
            f"Cannot replace {held}: it is open in another program, or may not be changed."
        ) from error


def numbered(name: str) -> Iterator[str]:
    """Yield ``name``, and then ``name-2``, ``name-3`` and so on without end."""
    yield name
    for number in itertools.count(2):
        yield f"{name}-{number}"


def set_aside(path: Path, stem: str, label: str) -> Path:
    """Put ``label`` after the ``stem`` of a file's name, and return its new path.

    No file is replaced: ``summary.csv`` becomes ``summary.edited.csv``, or else ``edited-2``.
    """
    ending = path.name.removeprefix(stem)
    candidates = (path.with_name(f"{stem}.{one}{ending}") for one in numbered(label))
    free = next(candidate for candidate in candidates if not candidate.exists())
    move(path, free)
    return free


@contextmanager
def atomic_path(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` if the block finishes.

    A file that is not ``durable`` may be lost in a power cut, and is quicker to write.
    """
    scratch = scratch_path(path.parent)
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        move(scratch, path)
    except OSError as error:
        raise HistonucleiError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        discard(scratch)
