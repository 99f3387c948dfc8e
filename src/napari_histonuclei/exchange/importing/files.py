"""Choose the reader for a file, unpack it if need be, and name what is wrong with it."""

from __future__ import annotations

import gzip
import json
import struct
import tempfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import pandas as pd
import shapely

from ...core.errors import HistonucleiError
from ...slides.slide import Slide
from ..tables import decode, require_bytes
from .class_names import as_classes
from .found import Found, Origin, point_rows
from .geojson import FeatureReader
from .hovernet import NucleusReader
from .imagej_roi import read_rois
from .slide_names import IMPORT_SUFFIXES, files_named_after
from .tabular import read_points_table
from .xml import read_xml

_UNSUPPORTED = {
    ".qpdata": "In QuPath, choose File > Export objects as GeoJSON.",
    ".qpproj": "In QuPath, open the image and choose File > Export objects as GeoJSON.",
    ".xlsx": "Save the sheet as CSV.",
    ".ndpa": "Convert it to GeoJSON.",
    ".mat": "Import the JSON file that HoVer-Net writes beside it.",
    ".snappy": "Run CellViT without --compression.",
}
#: What a parser may raise at a file that is not as its format says.
_MALFORMED = (
    *(ValueError, TypeError, IndexError, AttributeError, OverflowError, EOFError, struct.error),
    *(ParseError, shapely.errors.ShapelyError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error),
)
_BYTES_AT_ONCE = 2**24
_ENCRYPTED = 1
_OLD_POINTS_START = b"Name\t"


def read_file(path: Path, slide: Slide, image: str | None) -> Found:
    """Read a file in its own coordinates. ``slide`` and ``image`` choose among a table's rows."""
    if not path.is_file():
        raise HistonucleiError(f"{path} is not a file.")
    if not path.stat().st_size:
        raise HistonucleiError(f"{path.name} is empty.")
    try:
        return _read(path, slide, image)
    except HistonucleiError:
        raise
    except RecursionError as error:
        raise HistonucleiError(f"{path.name} is nested too deeply to be annotations.") from error
    except KeyError as error:
        raise HistonucleiError(f"{path.name} cannot be imported: {error} is missing.") from error
    except json.JSONDecodeError as error:
        raise HistonucleiError(f"{path.name} is cut short, or is not JSON ({error}).") from error
    except _MALFORMED as error:
        raise HistonucleiError(f"{path.name} cannot be imported: {error}.") from error


def _read(path: Path, slide: Slide, image: str | None) -> Found:
    require_bytes(path.name, path.stat().st_size)
    suffix = path.suffix.lower()
    if suffix not in (".gz", ".zip"):
        return _read_plain(path, slide, image)
    with tempfile.TemporaryDirectory() as folder:
        if suffix == ".gz":
            with gzip.open(path) as stream:
                return _read_plain(_unpack(stream, Path(folder, path.stem)), slide, image)
        with zipfile.ZipFile(path) as archive:
            names = _members(archive, path.name)
            if (found := _read_set(archive, names)) is not None:
                return found
            name = _one_member(names, slide, path.name)
            with archive.open(name) as member:
                unpacked = _unpack(member, Path(folder, path.stem + PurePosixPath(name).suffix))
            return _read_plain(unpacked, slide, image)


def _read_plain(path: Path, slide: Slide, image: str | None) -> Found:
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise HistonucleiError(f"{path.name} cannot be imported. {_UNSUPPORTED[suffix]}")
    if suffix in (".geojson", ".json"):
        return _read_json(path)
    if suffix in (".xml", ".annotations"):
        return read_xml(path)
    if suffix == ".roi":
        return read_rois([(path.stem, path.read_bytes())])
    return read_points_table(path, slide, image)


def _read_json(path: Path) -> Found:
    features, nuclei = FeatureReader(), NucleusReader()

    def on_object(node: dict[str, Any]) -> dict[str, Any] | None:
        if node.get("type") == "Feature":
            features.add(node)
        elif "centroid" in node and ("contour" in node or "bbox" in node or "box" in node):
            nuclei.add(node)
        else:
            return node
        return None

    document = json.loads(decode(path), object_hook=on_object)
    if nuclei.rows:
        return nuclei.finish(document)
    features.add_the_rest(document)
    return features.finish(is_bare_list=isinstance(document, list))


def _unpack(stream: IO[bytes] | gzip.GzipFile, path: Path) -> Path:
    """Copy to disk, so that a file which unpacks to more than the limit never fills the memory."""
    with path.open("wb") as file:
        while chunk := stream.read(_BYTES_AT_ONCE):
            require_bytes(path.name, file.tell() + len(chunk))
            file.write(chunk)
    return path


def _members(archive: zipfile.ZipFile, archive_name: str) -> list[str]:
    """List the importable files in a zip, without those that macOS adds."""
    members = [
        member
        for member in archive.infolist()
        if member.filename.lower().endswith(IMPORT_SUFFIXES)
        and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if not members:
        raise ValueError("it holds no annotations")
    if any(member.flag_bits & _ENCRYPTED for member in members):
        raise ValueError("it has a password; unpack it first")
    require_bytes(archive_name, sum(member.file_size for member in members))
    return [member.filename for member in members]


def _one_member(names: list[str], slide: Slide, archive_name: str) -> str:
    if len(names) == 1:
        return names[0]
    own = files_named_after(slide.name, [PurePosixPath(name).name for name in names])
    if len(own) != 1:
        raise HistonucleiError(
            f"{archive_name} holds {len(names):,} files. Unpack it, and import the one for "
            f"{slide.name}."
        )
    return next(name for name in names if PurePosixPath(name).name == own[0])


def _read_set(archive: zipfile.ZipFile, names: list[str]) -> Found | None:
    """Read a zip that has a file for each object: ImageJ's ROIs, or QuPath 0.1's points."""
    if all(name.lower().endswith(".roi") for name in names):
        return read_rois((PurePosixPath(name).stem, archive.read(name)) for name in names)
    with archive.open(names[0]) as first:
        is_old_points = first.readline(1000).startswith(_OLD_POINTS_START)
        if not (is_old_points and first.readline(1000).startswith(b"Color\t")):
            return None
    tables = []
    for name in names:
        heading, _colour, _count, *rows = archive.read(name).decode().strip().splitlines()
        x, y = ([float(row.split("\t")[axis]) for row in rows] for axis in range(2))
        classes = as_classes([heading.partition("\t")[2].strip()] * len(rows))
        tables.append(point_rows(x, y, classes or ""))
    return Found(Origin.QUPATH, pd.concat(tables, ignore_index=True))
