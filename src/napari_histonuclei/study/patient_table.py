"""Read each slide's patient and group from a table."""

from __future__ import annotations

import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import pandas as pd

from ..core.errors import HistonucleiError
from ..exchange.spelling import name_key, one_spelling
from ..exchange.tables import Table, read_table, require_bytes
from .manifest import StudySlide

#: The headings that each column may have, the likeliest first.
_SLIDE = (
    *("slide", "slide name", "file", "file name", "filename"),
    *("image", "image name", "slide id", "name"),
)
_FIELDS = {
    "patient": ("patient", "patient id", "case", "case id", "subject", "subject id"),
    "group": ("group", "arm", "cohort", "class"),
}
_MOST_NAMED = 3


class Assignment(NamedTuple):
    #: By slide id, its new ``patient`` and ``group``.
    changes: dict[str, dict[str, str]]
    #: Which rows match no slide, and which slides have no row.
    notes: list[str]


def _is_header(names: Collection[str]) -> bool:
    has_field = any(name in headings for headings in _FIELDS.values() for name in names)
    return has_field and any(name in _SLIDE for name in names)


def _read(path: Path) -> Table:
    wanted = "a column 'slide', and 'patient' or 'group'"
    if path.suffix.lower() != ".xlsx":
        return read_table(path, _is_header, wanted)
    require_bytes(path.name, path.stat().st_size)
    try:
        sheet = pd.read_excel(path, header=None, dtype=str, na_filter=False, engine="openpyxl")
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        raise HistonucleiError(f"{path.name} is damaged, or is not an Excel workbook.") from error
    with tempfile.TemporaryDirectory() as scratch:
        sheet.to_csv(as_text := Path(scratch, path.name), header=False, index=False)
        return read_table(as_text, _is_header, wanted)


def _by_name(slides: Sequence[StudySlide]) -> dict[str, list[StudySlide]]:
    """Index slides by every name that a table may know them by."""
    index = defaultdict(list)
    for slide in slides:
        names = set()
        # A slide that was found again has kept the name under which it was added.
        for text in (slide.name, slide.path or slide.name):
            file = PureWindowsPath(text)  # which splits at either kind of slash
            names |= {text, str(file), file.name, file.stem, file.stem.removesuffix(".ome")}
        for key in set(map(name_key, names)):
            index[key].append(slide)
    return index


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def read_assignment(path: Path, slides: Sequence[StudySlide]) -> Assignment:
    """Match a table's rows to slides. A file's row is for each of its scenes.

    An empty cell changes nothing. A row that could be for two files is refused.
    """
    table, index = _read(path), _by_name(slides)
    values = {
        field: one_spelling(table.text(column)) if field == "group" else table.text(column)
        for field, headings in _FIELDS.items()
        if (column := table.first_of(headings))
    }
    changes: dict[str, dict[str, str]] = {}
    unmatched = []
    for row, name in enumerate(table.text(table.first_of(_SLIDE) or "")):
        place, file = f"{path.name}, line {table.cells.index[row]}", PureWindowsPath(name)
        keys = map(name_key, (str(file), file.name))
        matches = next((index[key] for key in keys if key in index), [])
        if len({one.path for one in matches}) > 1:
            names = _some([one.name for one in matches])
            raise HistonucleiError(f"{place}: '{name}' could be {names}. Give its whole path.")
        if name and not matches:
            unmatched.append(name)
        given = {field: column[row] for field, column in values.items() if column[row]}
        for slide in matches:
            earlier = changes.setdefault(slide.id, {})
            if given | earlier != earlier | given:
                raise HistonucleiError(f"{place}: an earlier line says otherwise of {slide.name}.")
            earlier |= given
    if not changes:
        raise HistonucleiError(f"{path.name} names none of the study's slides.")
    notes = [f"Not in the study: {_some(unmatched)}."] if unmatched else []
    if absent := [one.name for one in slides if one.id not in changes]:
        notes.append(f"Not in the table: {_some(absent)}.")
    return Assignment(changes, notes)
