"""Files are whole or absent, and a refusal is quick and plain."""

import errno
import os
from pathlib import Path

import pytest

from napari_histonuclei.core import atomic
from napari_histonuclei.core.atomic import atomic_path, require_writable, set_aside
from napari_histonuclei.core.errors import FileInUseError, HistonucleiError


def write(path, text):
    with atomic_path(path) as scratch:
        scratch.write_text(text)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    write(tmp_path / "a.csv", "old")

    def fill_the_disk():
        with atomic_path(tmp_path / "a.csv") as scratch:
            scratch.write_text("ne")
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(HistonucleiError, match=r"a\.csv: No space"):
        fill_the_disk()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_folder_that_may_not_be_written_is_refused_at_the_first_try(tmp_path, monkeypatch):
    tries = []

    def refuse(*arguments):
        tries.append(arguments)
        raise PermissionError(errno.EACCES, "Permission denied")

    require_writable(tmp_path)
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(os, "open", refuse)
    with pytest.raises(HistonucleiError, match=r"Cannot write to .*Permission denied"):
        require_writable(tmp_path)
    assert len(tries) == 1


def test_a_file_held_for_a_moment_is_replaced_and_one_kept_open_is_named(tmp_path, monkeypatch):
    path, replace, refusals = tmp_path / "a.csv", Path.replace, [2]

    def replace_once_free(source, destination):
        if refusals[0]:
            refusals[0] -= 1
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, destination)

    monkeypatch.setattr(atomic, "_RETRY_SECONDS", (0, 0))
    monkeypatch.setattr(Path, "replace", replace_once_free)
    write(path, "first")
    refusals[0] = 3
    with pytest.raises(FileInUseError, match=r"a\.csv: it is open in another program"):
        write(path, "second")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["first"]


def test_setting_aside_never_replaces_a_file(tmp_path):
    for text in ("one", "two"):
        write(tmp_path / "a.stains.ome.tif", text)
        set_aside(tmp_path / "a.stains.ome.tif", "a.stains", "edited")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        "a.stains.edited.ome.tif": "one",
        "a.stains.edited-2.ome.tif": "two",
    }
