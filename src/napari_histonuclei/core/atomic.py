"""Writing files so that a half-written one never looks finished."""

from __future__ import annotations

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import HistonucleiError


def require_writable(folder: Path) -> None:
    """Create ``folder`` and prove that it takes files, before a long run depends on it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise HistonucleiError(f"Cannot write to {folder}: {error.strerror}.") from error


@contextmanager
def atomic_path(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` if the block finishes.

    A file that is not ``durable`` may be lost in a power cut, and is quicker to write.
    """
    scratch = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise HistonucleiError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()
