"""Read a table as people really save it: any separator, a title, empty rows, decimal commas."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import HistonucleiError

MAX_FILE_BYTES = 2_000_000_000
_HEADER_WITHIN_LINES = 50
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r", "'")
_TOTALS = {"total", "totals", "sum", "mean", "average", "sd", "min", "max"}
_GROUPED = r"[+-]?[1-9]\d{0,2}"


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula. ``Table.text`` undoes this."""
    return f"'{cell}" if cell.startswith(_FORMULA_START) else cell


def column_name(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).lower().replace("μ", "µ")


@dataclass(frozen=True)
class Table:
    """Cells as text, under lower-case column names and indexed by their line in the file."""

    name: str
    cells: pd.DataFrame
    separator: str

    def __contains__(self, column: str) -> bool:
        return column in self.cells.columns

    def __len__(self) -> int:
        return len(self.cells)

    def _column(self, column: str) -> pd.Series[str]:
        if list(self.cells.columns).count(column) > 1:
            raise HistonucleiError(f"{self.name} has two columns named '{column}'.")
        return self.cells[column].str.strip()

    def text(self, column: str) -> list[str]:
        """A column's text; empty strings if the table lacks it."""
        if column not in self:
            return [""] * len(self)
        escaped = "^'([" + re.escape("".join(_FORMULA_START)) + "])"
        return list(self._column(column).str.replace(escaped, r"\1", regex=True))

    def numbers(self, column: str, *, allow_empty: bool = False) -> NDArray[np.float64]:
        cells = self._column(column).str.replace("[ \u00a0\u202f']", "", regex=True)
        cells = cells.str.replace("\u2212", "-")
        decimal = self._decimal_mark(column, cells)
        grouping = "," if decimal == "." else "."
        grouped = cells.str.fullmatch(rf"{_GROUPED}([{grouping}]\d{{3}})+([{decimal}]\d*)?")
        plain = cells.mask(grouped, cells.str.replace(grouping, "")).str.replace(",", ".")
        is_number = plain.str.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
        values = (
            plain.where(is_number).astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
        )
        bad = ~np.isfinite(values)
        if allow_empty:
            bad &= ~cells.str.lower().isin(["", "nan", "na", "n/a"]).to_numpy()
        if bad.any():
            line = cells.index[int(bad.argmax())]
            raise HistonucleiError(
                f"{self.name}, line {line}: '{cells[line][:40]}' in column '{column}' is "
                "not a number."
            )
        return np.asarray(values, np.float64)

    def _decimal_mark(self, column: str, cells: pd.Series[str]) -> str:
        """1,234 and 1.234 can each mean two things, so other numbers in the table decide."""
        for evidence in (cells, self.cells.head(200).stack().str.strip()):
            for mark, other in (",.", ".,"):
                has_mark = evidence[evidence.str.fullmatch(rf"[+-]?[\d{other}]*\d[{mark}]\d+")]
                if not has_mark.str.fullmatch(rf"{_GROUPED}[{mark}]\d{{3}}").all():
                    return mark
        with_comma = cells[cells.str.contains(",", regex=False)]
        if with_comma.empty:
            return "."
        # Semicolons exist for decimal commas, and Fiji gives every number three decimals.
        if self.separator == ";" and len(with_comma) == (cells != "").sum() > 1:
            return ","
        raise HistonucleiError(
            f"{self.name}, line {with_comma.index[0]}: the comma in '{with_comma.iloc[0]}' (column "
            f"'{column}') could mark thousands or decimals. Save numbers with a decimal point."
        )


def decode(path: Path) -> str:
    from bs4.dammit import UnicodeDammit  # here, so that exporting does not wait for it

    if path.stat().st_size > MAX_FILE_BYTES:
        raise HistonucleiError(f"{path.name} is over the limit of {MAX_FILE_BYTES // 10**9} GB.")
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def read_table(path: Path, is_header: Callable[[Collection[str]], bool], wanted: str) -> Table:
    """Read from the first line whose lower-case names satisfy ``is_header``.

    ``wanted`` describes those columns for the error message.
    """
    lines = io.StringIO(decode(path), newline=None)
    for number, line in enumerate(islice(lines, _HEADER_WITHIN_LINES), 1):
        for separator in ",;\t|":
            row = csv.reader(
                [line[:100_000].lstrip("#")], delimiter=separator, skipinitialspace=True
            )
            names = [column_name(name) for name in next(row, [])]
            if is_header(names):
                return Table(
                    path.name, _read_rows(path, lines, number, separator, names), separator
                )
    raise HistonucleiError(f"{path.name} has no header row with {wanted}.")


def _read_rows(
    path: Path, lines: io.StringIO, header_line: int, separator: str, names: list[str]
) -> pd.DataFrame:
    # Spare columns catch rows that are longer than the header.
    columns = range(len(names) + 16)
    try:
        cells = pd.read_csv(
            lines,
            sep=separator,
            names=list(columns),
            index_col=False,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise HistonucleiError(f"{path.name} is not a well-formed table ({error}).") from error
    cells.index = cells.index + header_line + 1
    filled = cells.ne("")
    too_long = filled.iloc[:, len(names) :].any(axis=1)
    first = cells.iloc[:, 0][filled.any(axis=1)]
    if too_long.any() and list(first) == [str(n + 1) for n in range(len(first))]:
        names = ["row", *names]  # R numbers its rows in a column that has no header
        too_long = filled.iloc[:, len(names) :].any(axis=1)
    # Among QuPath's dozens of measurements, a lost heading does not move the position columns.
    if too_long.any() and (separator == "," or len(names) < 20):
        raise HistonucleiError(
            f"{path.name}, line {too_long.idxmax()}: there are more values than columns. "
            "If numbers have decimal commas, save the table with semicolons."
        )
    cells = cells.iloc[:, : len(names)].set_axis(names, axis=1)
    is_comment = cells.iloc[:, 0].str.startswith("#") & (filled.sum(axis=1) == 1)
    # A spreadsheet's last line, or Fiji's Summarize, would pass for one more nucleus.
    labels = cells.iloc[-8:, [i for i, name in enumerate(names[:2]) if name not in ("class", "id")]]
    totals = labels.index[labels.map(lambda cell: cell.strip(": ").lower() in _TOTALS).any(axis=1)]
    return cells[filled.any(axis=1) & ~is_comment & ~cells.index.isin(totals)]
