"""Which of a folder's entries could be a slide, and which only belong to one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import tifffile

from .dicom import is_dicom
from .own_outputs import is_our_jpeg, is_our_tiff
from .refusals import UNSUPPORTED_KINDS
from .scenes import names_a_preview
from .tiff_metadata import ome_images

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_MAGIC = b"\xff\xd8"
_PICTURES = frozenset((".png", ".jpg", ".jpeg", ".jfif", ".bmp"))
_TIFFS = frozenset((".tif", ".tiff", ".btf", ".tf2", ".tf8"))
_SCANNERS = frozenset(
    ".svs .qptiff .ndpi .scn .mrxs .dcm .vms .vmu .bif .svslide .czi .avs .zarr".split()  # noqa: SIM905
)
#: The endings of the files that can be opened.
SUFFIXES = _PICTURES | _TIFFS | _SCANNERS
#: Short texts that name the files which hold a slide's pixels.
_INDEXES = (".vms", ".vmu", ".afi", ".ndpis")


def possible_slides(folder: Path) -> Iterator[Path]:
    """A folder's subfolders and possible slides, in order, apart from DICOM files."""
    # By name, since Windows orders paths without their case, and folds follow this order.
    by_name = sorted(folder.iterdir(), key=lambda entry: entry.name)
    entries = [entry for entry in by_name if not entry.name.startswith(".")]
    companions = {name for entry in entries for name in _companions(entry)}
    stems = {entry.stem for entry in entries if _is_whole_slide(entry)}
    for entry in entries:
        if entry.name in companions:
            continue
        if entry.is_dir() or (not _is_preview(entry, stems) and _could_be_slide(entry)):
            yield entry


def _is_whole_slide(entry: Path) -> bool:
    suffix = entry.suffix.lower()
    return suffix in _SCANNERS or suffix in _TIFFS or suffix in UNSUPPORTED_KINDS


def _companions(entry: Path) -> list[str]:
    """The names of the files and folders beside a slide that are part of it."""
    suffix = entry.suffix.lower()
    if suffix == ".mrxs":
        return [entry.stem]
    if suffix == ".vsi":
        return [f"_{entry.stem}_"]
    if suffix in _INDEXES:
        with suppress(OSError):
            text = entry.read_text(encoding="utf-8", errors="replace")
            values = re.findall(r"(?:=|<Path>)([^<\r\n]+)", text)
            return [value.strip() for value in values if value.strip() != entry.name]
    return []


def _is_preview(file: Path, slide_stems: set[str]) -> bool:
    """Whether a file is named as the label or macro of a slide beside it: "A1_label.jpg"."""
    if file.suffix.lower() not in _PICTURES | _TIFFS:
        return False
    name = file.stem
    owners = (end for end in range(1, len(name)) if name[:end] in slide_stems)
    if any(names_a_preview(name[end:].removeprefix(".svs")) for end in owners):
        return True
    is_bare = file.suffix.lower() in _PICTURES and name.isalpha()  # "label.jpg"
    return is_bare and names_a_preview(name) and bool(slide_stems)


def _could_be_slide(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix in UNSUPPORTED_KINDS:
        return True
    if is_dicom(file) or suffix.startswith(".tif-"):  # Trestle's overlaps and levels
        return False
    known = suffix in SUFFIXES
    if (known and suffix in _SCANNERS) or not file.is_file():
        return known
    with suppress(Exception):  # a file that cannot be read gets a row that says why
        with file.open("rb") as stream:
            magic = stream.read(4)
        if magic in TIFF_MAGIC:
            known = True
            with tifffile.TiffFile(file) as tiff:
                return not is_our_tiff(tiff) and not _is_later_part(tiff, file)
        if known and magic.startswith(_JPEG_MAGIC):
            return not is_our_jpeg(file)
    return known


def _is_later_part(tiff: tifffile.TiffFile, path: Path) -> bool:
    """Whether a file belongs to a multi-file OME-TIFF that an earlier file opens whole."""
    parts = [
        part.get("FileName", "")
        for image in ome_images(tiff)
        for part in image.findall("{*}Pixels/{*}TiffData/{*}UUID")
    ]
    return path.name in parts and parts[0] != path.name and (path.parent / parts[0]).is_file()
