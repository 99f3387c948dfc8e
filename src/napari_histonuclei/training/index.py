"""The one reader of ``index.csv``, which lists a labelled folder's images, patients and splits."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import HistonucleiError
from ..exchange.spelling import one_spelling
from ..exchange.tables import Table, read_table

#: Patterns for the headings of columns, in order of preference.
_ID_WORD = r"(id|identifier|no|nr|num|number|code|name|barcode|#)"
_PATIENT_COLUMNS = (
    rf"patients?[ .-]?{_ID_WORD}?[.]?",
    rf".*patient.*(id|\b{_ID_WORD})[.)]?",
    *(rf"{who}[ .-]?{_ID_WORD}?[.]?" for who in ("pat", "subject", "participant", "donor", "case")),
    "pid",
)
_SPLIT_COLUMNS = (r"(data ?(set)?[ .-]?)?split", r"train[ /-]?test([ .-]?split)?")
#: These are the split only if they hold a word for one.
_PERHAPS_SPLIT_COLUMNS = ("set", "subset", "partition", "dataset", "fold", "phase", "stage")
_MPP_COLUMNS = ("mpp", r"mpp \(.*\)", "microns per pixel", "pixel size( [(]?[uµ]m[)]?)?")

_SPLITS = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "tune", "tuning"), "val"),
    **dict.fromkeys(("test", "testing", "tst", "te", "ts"), "test"),
}


@dataclass(frozen=True)
class Index:
    """The rows of an ``index.csv``, with the columns that every kind of training shares."""

    path: Path
    table: Table
    patient_column: str
    #: Each patient is spelled one way, and is empty where the file names none.
    patients: list[str]
    #: "train", "val", "test" or empty.
    splits: list[str]
    mpps: list[float | None]

    def filled(self, column: str) -> list[str]:
        """Read a column that has a value in every row, unless it has one in none."""
        values = self.table.text(column)
        if any(values):
            _require_filled(self.path, self.table, column)
        return values


def split_named(word: str) -> str | None:
    """Give "train", "val" or "test" for a word such as "Testing set"; None for any other."""
    return _SPLITS.get(re.sub(r"[\s_-]*(set|data)?[\s_-]*\d*$", "", word.strip().lower()))


def index_file(folder: Path) -> Path | None:
    files = sorted(folder.iterdir(), key=str, reverse=True) if folder.is_dir() else []
    return next((file for file in files if file.name.lower() == "index.csv"), None)


def read_index(path: Path, required: Sequence[str]) -> Index:
    """Read an ``index.csv`` in which every row fills the ``required`` columns."""
    wanted = f"{'columns' if len(required) > 1 else 'a column'} named {' and '.join(required)}"
    table = read_table(path, lambda names: set(required) <= set(names), wanted)
    if not len(table):
        raise HistonucleiError(f"{path} lists no images.")
    for column in required:
        _require_filled(path, table, column)
    patient_column = _find_column(table, _PATIENT_COLUMNS) or "patient"
    patients = one_spelling(table.text(patient_column))
    return Index(path, table, patient_column, patients, _splits(path, table), _mpps(path, table))


def _find_column(table: Table, patterns: Sequence[str]) -> str | None:
    names = table.cells.columns
    return next((name for p in patterns for name in names if re.fullmatch(p, name)), None)


def _require_filled(path: Path, table: Table, column: str) -> None:
    values = table.text(column)
    if "" in values:
        line = table.cells.index[values.index("")]
        raise HistonucleiError(f"{path}, line {line}: the {column} is missing.")


def _splits(path: Path, table: Table) -> list[str]:
    """Read the splits. An unknown word is refused, since it could hide a test patient."""
    holding_splits = (
        column
        for column in _PERHAPS_SPLIT_COLUMNS
        if any(split_named(word) for word in set(table.text(column)))
    )
    column = _find_column(table, _SPLIT_COLUMNS) or next(holding_splits, "split")
    words = table.text(column)
    for line, word in zip(table.cells.index, words, strict=True):
        if word and split_named(word) is None:
            raise HistonucleiError(
                f"{path}, line {line}: the {column} '{word}' could be for training or for "
                "testing. Write train, val or test; only test is kept out of training."
            )
    return [split_named(word) or "" for word in words]


def _mpps(path: Path, table: Table) -> list[float | None]:
    column = _find_column(table, _MPP_COLUMNS)
    if column is None:
        return [None] * len(table)
    sizes = table.numbers(column, allow_empty=True)
    if (sizes < 0).any():
        line = table.cells.index[int(np.argmax(sizes < 0))]
        raise HistonucleiError(f"{path}, line {line}: the pixel size is negative.")
    return [size or None for size in np.nan_to_num(sizes).tolist()]
