"""Put one result's files into an output folder, rename them or withdraw them, and lose none."""

from __future__ import annotations

import filecmp
import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.atomic import discard, move, require_writable, set_aside
from ..core.errors import FileInUseError
from .records import Record, Say, Target


@contextmanager
def staged(target: Target) -> Iterator[Target]:
    """Yield a target whose files go to a hidden folder, which is removed afterwards."""
    # The name is short, for Windows' limit on paths, and the same for each run of this result.
    short_name = hashlib.sha256(target.key.encode()).hexdigest()[:12]
    staging = target.folder / f".{short_name}.partial"
    require_writable(staging)
    with suppress(OSError):  # so that another user can take over after a crash
        shutil.copymode(target.folder, staging)
    if not os.access(target.checkpoint, os.W_OK):  # another user's, which cannot be added to
        discard(target.checkpoint)
    try:
        yield target._replace(staging=staging)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def keep_edited(path: Path, stem: str, say: Say) -> None:
    """Set aside a file that is not as the program left it, and say where it now is."""
    kept = set_aside(path, stem, "edited")
    say(f"{path.name} has changed since it was written, and is kept as {kept.name}.")


def publish(files: Sequence[Path], record: Record, target: Target, say: Say) -> None:
    """Move staged files into the folder, in place of any earlier result, and save their record."""
    earlier = target.earlier_record()
    for file in files:
        destination = target.folder / file.name
        if destination.exists() and not _may_replace(destination, file, earlier, target):
            keep_edited(destination, target.key, say)
        move(file, destination)
        record.add_file(destination)
    if earlier:
        for path in earlier.paths(target):
            if path.name in record.files:
                continue
            if earlier.is_same_result(record) and earlier.wrote(path):  # in another format
                record.add_file(path)
            else:
                _retire(path, earlier, target, say)
    record.save(target.record)
    discard(target.checkpoint)


def _may_replace(old: Path, new: Path, earlier: Record | None, target: Target) -> bool:
    """Whether ``old`` holds no work of a person's."""
    if earlier and earlier.wrote(old):
        return True
    if earlier and old == target.picture and old.name in earlier.files:
        # Version 1 kept no digests, but a JPEG cannot be edited and stay the same size.
        size, _ = earlier.files[old.name]
        return old.stat().st_size == size
    return filecmp.cmp(old, new, shallow=False)


def _retire(path: Path, record: Record, target: Target, say: Say) -> None:
    """Rename a file of a result that no longer holds, so that it does not pass for current."""
    try:
        if record.wrote(path) or path == target.record:
            set_aside(path, target.key, "earlier")
        else:
            keep_edited(path, target.key, say)
    except FileInUseError:
        say(f"{path.name} is out of date, but cannot be renamed while another program has it open.")


def withdraw(target: Target, say: Say) -> bool:
    """Set aside all the files of a result, and return whether there was one."""
    record = target.earlier_record()
    if record is None:
        return False
    for path in record.paths(target):
        _retire(path, record, target, say)
    if not record.paths(target):  # otherwise it is needed for the next try
        _retire(target.record, record, target, say)
    return True


def rename(record: Record, old: Target, new: Target) -> None:
    """Give a result's files another stem, and bring ``record`` up to date without saving it."""

    def renamed(name: str) -> str:
        return new.key + name.removeprefix(old.key)

    for path in [*record.paths(old), old.record]:
        move(path, path.with_name(renamed(path.name)))
    record.files = {renamed(name): value for name, value in record.files.items()}
    record.digests = {renamed(name): value for name, value in record.digests.items()}
    for row in record.rows:
        if isinstance(output := row.get("output"), str):
            row["output"] = renamed(output)
