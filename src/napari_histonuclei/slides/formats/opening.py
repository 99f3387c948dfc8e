"""Choose the reader for a file by its content, and find the slides in a folder."""

from __future__ import annotations

import errno
import glob
import hashlib
from collections.abc import Iterator
from pathlib import Path

import openslide

from ...core.errors import HistonucleiError
from ..source import Source
from .dicom import dicom_files, dicom_series, is_dicom
from .listing import SUFFIXES as SUFFIXES
from .listing import TIFF_MAGIC, possible_slides
from .ome_zarr import is_zarr, open_ome_zarr
from .picture import PictureSource
from .refusals import UNSUPPORTED_KINDS, damaged, unsupported
from .scanner import OpenSlideSource
from .tiff_scenes import open_tiff

#: The other TIFF dialects overlap, pad or offset their tiles in ways that OpenSlide knows.
_PLAIN_TIFF_VENDORS = (None, "aperio", "generic-tiff")


def is_slide_folder(path: Path) -> bool:
    """Whether a folder is an OME-Zarr image, or holds DICOM files."""
    return path.is_dir() and (is_zarr(path) or bool(dicom_files(path)))


def count_scenes(path: Path) -> int:
    """How many scans a file holds. One that cannot be opened counts as one."""
    try:
        return len(open_source(path).scene_names)
    except (HistonucleiError, OSError):
        return 1


def open_source(path: Path, scene: int | None = None) -> Source:
    """Open a file or folder with the reader that suits it, or say plainly why not."""
    if not path.exists():
        raise HistonucleiError(f"{path} does not exist.")
    try:
        return _open_folder(path, scene) if path.is_dir() else _open_file(path, scene)
    except (HistonucleiError, PermissionError, MemoryError):
        raise
    except Exception as error:  # a damaged header can fail anywhere in a parser
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise HistonucleiError(f"{path.name} could not be read: {error.strerror}.") from error
        raise damaged(path) from error


def _open_folder(path: Path, scene: int | None) -> Source:
    if is_zarr(path):
        return open_ome_zarr(path, scene)
    series = dicom_series(path)
    if len(series) != 1:
        problem = "several slides: choose a file in it" if series else "no DICOM or OME-Zarr slide"
        raise HistonucleiError(f"The folder {path.name} holds {problem}.")
    return _open_file(series[0], scene)


def _open_file(path: Path, scene: int | None) -> Source:
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_KINDS:
        raise unsupported(path, *UNSUPPORTED_KINDS[suffix])
    with path.open("rb") as file:
        is_tiff = file.read(4) in TIFF_MAGIC
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor not in _PLAIN_TIFF_VENDORS:
        return OpenSlideSource(path)
    if is_tiff:
        return open_tiff(path, scene)
    if suffix == ".mrxs":
        raise HistonucleiError(
            f"{path.name} holds only a preview. The slide itself is in a folder named "
            f"'{path.stem}', which must be beside it."
        )
    if is_dicom(path):
        raise HistonucleiError(
            f"{path.name} is damaged, or is DICOM but no whole-slide image, which is not "
            "supported. Export it as TIFF."
        )
    return PictureSource(path)


def revision_of(path: Path) -> str:
    """A digest of the names, sizes and dates of the files that hold a slide."""
    files = [path]
    if is_dicom(path):
        files = dicom_files(path.parent)
    elif path.suffix.lower() in (".vms", ".vmu"):
        files = list(path.parent.glob(f"{glob.escape(path.stem)}*"))
    elif path.is_dir() and not is_zarr(path):
        files = dicom_files(path)
    elif path.is_dir() or path.suffix.lower() == ".mrxs":
        files += (path if path.is_dir() else path.with_suffix("")).rglob("*")
    stamps = sorted((file.name, (s := file.stat()).st_size, s.st_mtime_ns) for file in files)
    return hashlib.sha256(repr(stamps).encode()).hexdigest()


def find_slides(path: Path, *, skip: set[Path] | None = None) -> Iterator[Path]:
    """Everything at or below ``path`` that could be a slide, even of a kind that we cannot read.

    A DICOM series or an OME-Zarr folder is one slide. A slide's companion files and our own
    results are left out. ``skip`` holds resolved folders, and gains each that is entered, so that
    links cannot loop.
    """
    skip = set() if skip is None else skip
    skip.add(path.resolve())
    if not path.is_dir() or is_zarr(path):
        yield path
        return
    series = dicom_series(path)
    yield from [path] if len(series) == 1 else series
    for entry in possible_slides(path):
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in skip:
            yield from find_slides(entry, skip=skip)
