"""Choose the reader for a file by its content, and find the slides in a folder."""

from __future__ import annotations

import glob
import hashlib
from collections.abc import Iterator
from pathlib import Path

import openslide

from ...core.errors import HistonucleiError
from ..source import Source
from .array import open_ome_zarr
from .picture import PictureSource
from .scanner import OpenSlideSource
from .tiff import TiffSource

SUFFIXES = frozenset(
    (".svs", ".ndpi", ".scn", ".mrxs", ".dcm", ".vms", ".vmu", ".bif", ".svslide", ".czi", ".avs")
) | {".tif", ".tiff", ".btf", ".zarr", ".png", ".jpg", ".jpeg", ".bmp"}
_OUR_OUTPUT = (
    ".stains.ome.tif",
    ".patches.ome.tif",
    ".patches.probabilities.ome.tif",
    ".overview.jpg",
)
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
#: The other TIFF dialects overlap, pad or offset their tiles in ways that OpenSlide knows.
_PLAIN_TIFF_VENDORS = (None, "aperio", "generic-tiff")


def _is_zarr(folder: Path) -> bool:
    return (folder / "zarr.json").exists() or (folder / ".zgroup").exists()


def _dicom_files(folder: Path) -> list[Path]:
    """Largest first. Any file of a series opens the whole series."""
    files = [file for file in folder.iterdir() if file.suffix.lower() == ".dcm"]
    return sorted(files, key=lambda file: -file.stat().st_size)


def is_slide_folder(path: Path) -> bool:
    return path.is_dir() and (_is_zarr(path) or bool(_dicom_files(path)))


def count_scenes(path: Path) -> int:
    """How many scans a file holds. One that cannot be opened counts as one."""
    try:
        return len(open_source(path).scene_names)
    except (HistonucleiError, OSError):
        return 1


def open_source(path: Path, scene: int | None = None) -> Source:
    if not path.exists():
        raise HistonucleiError(f"{path} does not exist.")
    try:
        return _open(path, scene)
    except (HistonucleiError, PermissionError):
        raise
    except Exception as error:  # a damaged header can fail anywhere in a parser
        raise HistonucleiError(
            f"{path.name} is damaged or incomplete and cannot be opened ({error})."
        ) from error


def _open(path: Path, scene: int | None) -> Source:
    if path.is_dir():
        if _is_zarr(path):
            return open_ome_zarr(path)
        series = _dicom_series(path)
        if len(series) != 1:
            problem = (
                "several slides: choose a file in it" if series else "no DICOM or OME-Zarr slide"
            )
            raise HistonucleiError(f"The folder {path.name} holds {problem}.")
        return OpenSlideSource(series[0])
    with path.open("rb") as file:
        is_tiff = file.read(4) in _TIFF_MAGIC
    vendor = openslide.OpenSlide.detect_format(path)
    if is_tiff and vendor in _PLAIN_TIFF_VENDORS:
        return TiffSource(path, scene)
    if vendor:
        return OpenSlideSource(path)
    if path.suffix.lower() == ".mrxs":
        raise HistonucleiError(
            f"{path.name} holds only a preview. The slide itself is in a folder named "
            f"'{path.stem}', which must be beside it."
        )
    return PictureSource(path)


def _dicom_series(folder: Path) -> list[Path]:
    """One file for each DICOM slide in a folder, and any file that does not open."""
    series: dict[str, Path] = {}
    for file in _dicom_files(folder):
        try:
            with openslide.OpenSlide(file) as handle:
                series.setdefault(handle.properties["dicom.SeriesInstanceUID"], file)
        except (openslide.OpenSlideError, KeyError):
            series[str(file)] = file
    return list(series.values())


def revision_of(path: Path) -> str:
    """A digest of the names, sizes and dates of the files that hold a slide."""
    files = [path]
    if path.suffix.lower() == ".dcm":
        files = _dicom_files(path.parent)
    elif path.suffix.lower() in (".vms", ".vmu"):
        files = list(path.parent.glob(f"{glob.escape(path.stem)}*"))
    elif path.is_dir() and not _is_zarr(path):
        files = _dicom_files(path)
    elif path.is_dir() or path.suffix.lower() == ".mrxs":
        files += (path if path.is_dir() else path.with_suffix("")).rglob("*")
    stamps = sorted((file.name, (s := file.stat()).st_size, s.st_mtime_ns) for file in files)
    return hashlib.sha256(repr(stamps).encode()).hexdigest()


def find_slides(path: Path, *, skip: set[Path] | None = None) -> Iterator[Path]:
    """The slides at or below ``path``. A DICOM series or an OME-Zarr folder is one slide.

    ``skip`` holds resolved folders, and gains each that is entered, so that links cannot loop.
    """
    skip = set() if skip is None else skip
    skip.add(path.resolve())
    if not path.is_dir() or _is_zarr(path):
        yield path
        return
    series = _dicom_series(path)
    yield from [path] if len(series) == 1 else series
    entries = [entry for entry in sorted(path.iterdir()) if not entry.name.startswith(".")]
    mirax = {entry.stem for entry in entries if entry.suffix.lower() == ".mrxs"}
    for entry in entries:
        if entry.is_dir():
            if entry.name not in mirax and entry.resolve() not in skip:
                yield from find_slides(entry, skip=skip)
        elif entry.suffix.lower() in SUFFIXES - {".dcm"} and not entry.name.endswith(_OUR_OUTPUT):
            yield entry
