"""Gather DICOM files, whatever they are called, into the slides that they make up."""

from __future__ import annotations

from pathlib import Path

import openslide

_PREAMBLE, _MAGIC = 128, b"DICM"
_SUFFIXES = (".dcm", ".dicom", ".ima")


def is_dicom(file: Path) -> bool:
    """Whether a file is DICOM. Archives name them by a number, with no ending."""
    # macOS leaves a "._" twin beside each file that it copies, and DICOMDIR is only an index.
    if file.name.startswith("._") or file.name.upper() == "DICOMDIR":
        return False
    if file.suffix.lower() in _SUFFIXES:
        return not file.is_dir()
    if file.suffix[1:].isalpha() or not file.is_file():
        return False
    try:
        with file.open("rb") as stream:
            return stream.read(_PREAMBLE + len(_MAGIC))[_PREAMBLE:] == _MAGIC
    except OSError:
        return False


def dicom_files(folder: Path) -> list[Path]:
    """Largest first. Any file of a series opens the whole series."""
    files = filter(is_dicom, folder.iterdir())
    return sorted(files, key=lambda file: -file.stat().st_size if file.exists() else 0)


def dicom_series(folder: Path) -> list[Path]:
    """One file for each DICOM slide in a folder, and any file that does not open."""
    series: dict[str, Path] = {}
    for file in dicom_files(folder):
        try:
            with openslide.OpenSlide(file) as handle:
                series.setdefault(handle.properties["dicom.SeriesInstanceUID"], file)
        except (openslide.OpenSlideError, KeyError):
            series[str(file)] = file
    return list(series.values())
