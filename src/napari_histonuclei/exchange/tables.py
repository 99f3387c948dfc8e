"""Write CSV, and read tables as people save them: any separator, a title, decimal commas."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from ..core.atomic import atomic_path
from ..core.errors import HistonucleiError

MAX_FILE_BYTES = 2_000_000_000
MAX_ROWS, MAX_CELLS = 20_000_000, 500_000_000
_HEADER_WITHIN_LINES = 50
_LONGEST_HEADER = 100_000
#: So many rows are searched for numbers that show the decimal mark.
_ROWS_OF_EVIDENCE = 200
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r", "'")
_TOTALS = {"total", "totals", "sum", "mean", "average", "sd", "min", "max"}
_NOT_A_NAME = "|".join([r"\d*", *_TOTALS])
_NAME_COLUMNS = "(class|id|group|arm)$|patient|subject|case"
_GROUPED = r"[+-]?[1-9]\d{0,2}"


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula. ``Table.text`` undoes this."""
    return f"'{cell}" if cell.startswith(_FORMULA_START) else cell


def encode_texts(column: pd.Series[Any], encode: Callable[[str], str | None]) -> pa.Array:
    """Encode a column as text, each distinct value only once. What is missing stays missing."""
    codes, distinct = pd.factorize(column.astype(str) if column.dtype == object else column)
    texts = pa.array([encode(str(value)) for value in distinct], pa.string())
    return texts.take(pa.array(codes, mask=codes < 0))


def _csv_column(column: pd.Series[Any]) -> pa.Array:
    if pd.api.types.is_numeric_dtype(column):
        is_numpy = isinstance(column.dtype, np.dtype)
        return pa.array(column.to_numpy() if is_numpy else column, from_pandas=True)
    return encode_texts(column, as_text)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write any table so that a spreadsheet shows its text as text."""
    names = [as_text(str(name)) for name in table.columns]
    # pandas copies attrs for each column that is taken out, which costs more than writing it.
    plain = pd.DataFrame(table).infer_objects()
    columns = [_csv_column(column) for _, column in plain.items()]
    csv.writer(header := io.StringIO(), lineterminator="\n").writerow(names)
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        file.write(header.getvalue().encode())
        options = pyarrow.csv.WriteOptions(include_header=False)
        pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)


def column_name(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).lower().replace("μ", "µ")


def _as_strings(cells: Any) -> pd.Series[str]:
    return cells.astype(str).fillna("").str.strip()


@dataclass(frozen=True)
class Table:
    """Cells as text or Parquet's values, under lower-case names, indexed by line in the file."""

    name: str
    cells: pd.DataFrame
    separator: str
    #: The columns' names as the file spells them.
    headings: tuple[str, ...]

    def __contains__(self, column: str) -> bool:
        return column in self.cells.columns

    def __len__(self) -> int:
        return len(self.cells)

    def first_of(self, columns: Iterable[str]) -> str | None:
        """Find the first of some columns that the table has."""
        return next((column for column in columns if column in self), None)

    def _column(self, column: str) -> pd.Series[Any]:
        if list(self.cells.columns).count(column) > 1:
            raise HistonucleiError(f"{self.name} has two columns named '{column}'.")
        return self.cells[column]

    def text(self, column: str) -> list[str]:
        """Read a column as text; empty strings if the table lacks it."""
        if column not in self:
            return [""] * len(self)
        escaped = "^'([" + re.escape("".join(_FORMULA_START)) + "])"
        codes, distinct = pd.factorize(self._column(column), use_na_sentinel=False)
        texts = _as_strings(pd.Series(distinct)).str.replace(escaped, r"\1", regex=True)
        return texts.to_numpy(object)[codes].tolist()

    def numbers(self, column: str, *, allow_empty: bool = False) -> NDArray[np.float64]:
        cells = self._column(column)
        with suppress(pa.ArrowException):  # most columns need none of the care below
            values = pa.array(cells.mask(cells == "")).cast(pa.float64()).to_numpy(False)
            sound = np.isfinite(values) | (allow_empty & np.isnan(values))
            first_cells = _as_strings(cells.head(_ROWS_OF_EVIDENCE))
            if sound.all() and self._decimal_mark(column, first_cells) == ".":
                return np.asarray(values, np.float64)
        cells = _as_strings(cells)
        cells = cells.str.replace("[ \u00a0\u202f']", "", regex=True)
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
        """Find the decimal mark. 1,234 and 1.234 can mean two things, so other numbers decide."""
        first_rows = pd.Series(self.cells.head(_ROWS_OF_EVIDENCE).to_numpy(object).ravel())
        for evidence in (cells, _as_strings(first_rows)):
            for mark, other in (",.", ".,"):
                has_mark = evidence[evidence.str.fullmatch(rf"[+-]?[\d{other}]*\d[{mark}]\d+")]
                if not has_mark.str.fullmatch(rf"{_GROUPED}[{mark}]\d{{3}}").all():
                    return mark
        with_comma = cells[cells.str.contains(",", regex=False)]
        if with_comma.empty:
            # Nobody pads 1.1 to 1.100 and leaves the 200 beside it as it is.
            padded = cells[cells.str.fullmatch(rf"{_GROUPED}\.\d\d0")]
            beside_whole = len(padded) and cells.str.fullmatch(r"\d{1,3}").any()
            if beside_whole and cells.str.fullmatch(r"\d{1,3}|\d{1,2}\.\d{3}|").all():
                raise self._ambiguity(column, padded, "point", "with no mark for thousands")
            return "."
        # Semicolons exist for decimal commas, and Fiji gives every number three decimals.
        if self.separator == ";" and len(with_comma) == (cells != "").sum() > 1:
            return ","
        raise self._ambiguity(column, with_comma, "comma", "with a decimal point")

    def _ambiguity(
        self, column: str, cells: pd.Series[str], mark: str, cure: str
    ) -> HistonucleiError:
        return HistonucleiError(
            f"{self.name}, line {cells.index[0]}: the {mark} in '{cells.iloc[0]}' (column "
            f"'{column}') could mark thousands or decimals. Save numbers {cure}."
        )


def require_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise HistonucleiError(
            f"{name} is over the limit for a table: {MAX_ROWS // 10**6} million rows, and "
            f"{MAX_CELLS // 10**6} million cells."
        )


def require_bytes(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise HistonucleiError(f"{name} is over the limit of {MAX_FILE_BYTES // 10**9} GB.")


def read_parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile  # here, so that writing a CSV does not wait for it

    with path.open("rb") as stream:
        try:
            file = ParquetFile(stream, page_checksum_verification=True)
            require_size(path.name, file.metadata.num_rows, file.metadata.num_columns)
            # Not GeoParquet's geometry, which is no text.
            names = [one.name for one in file.schema_arrow if one.type != pa.binary()]
            cells = file.read(names).to_pandas(ignore_metadata=True)
        except MemoryError:  # Arrow's own is also an ArrowException, but no sign of damage
            raise
        except (OSError, pa.ArrowException) as error:
            raise HistonucleiError(f"{path.name} is damaged, or is not Parquet.") from error
    return Table(path.name, cells.rename(columns=column_name), ",", tuple(cells.columns))


def decode(path: Path) -> str:
    """Read a file's text, in UTF-8, UTF-16 or Windows-1252."""
    from bs4.dammit import UnicodeDammit  # here, so that exporting does not wait for it

    require_bytes(path.name, path.stat().st_size)
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def read_table(path: Path, is_header: Callable[[Collection[str]], bool], wanted: str) -> Table:
    """Read from the first line whose lower-case names satisfy ``is_header``.

    ``wanted`` describes those columns for the error message.
    """
    # Not through StringIO, which would hold four bytes for each character.
    text = decode(path).replace("\r\n", "\n").replace("\r", "\n")
    lines = re.finditer(".*\n?", text)
    for number, line in enumerate(islice(lines, _HEADER_WITHIN_LINES), 1):
        for separator in ",;\t|":
            row = csv.reader(
                [line[0][:_LONGEST_HEADER].lstrip("#")], delimiter=separator, skipinitialspace=True
            )
            headings = tuple(heading.strip() for heading in next(row, []))
            names = [column_name(heading) for heading in headings]
            if is_header(names):
                cells = _read_rows(path, text[line.end() :], number, separator, names)
                return Table(path.name, cells, separator, headings)
    raise HistonucleiError(f"{path.name} has no header row with {wanted}.")


def _split_cells(text: str, separator: str, width: int) -> pd.DataFrame:
    """Split lines into cells. Arrow is ten times as quick as pandas, but needs a tidy table."""
    if f"{separator} " not in text and "\n " not in text and not text.startswith(" "):
        names = [str(number) for number in range(width)]
        with suppress(pa.ArrowInvalid):
            tidy = pyarrow.csv.read_csv(
                io.BytesIO(text.encode()),
                pyarrow.csv.ReadOptions(column_names=names),
                pyarrow.csv.ParseOptions(delimiter=separator),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            if len(tidy) == text.count("\n") + (text[-1] != "\n") and not text.count('"') % 2:
                return tidy.to_pandas()
    return pd.read_csv(
        io.StringIO(text),
        sep=separator,
        names=list(range(width + 16)),  # spare columns catch rows that are longer than the header
        index_col=False,
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )


def _read_rows(
    path: Path, text: str, header_line: int, separator: str, names: list[str]
) -> pd.DataFrame:
    require_size(path.name, text.count("\n"), len(names))
    try:
        cells = _split_cells(text, separator, len(names))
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
    # Its word stands first, or after the row's number; beside a slide's name, "SD" is a group.
    unnamed = [i for i, name in enumerate(names[:2]) if not re.match(_NAME_COLUMNS, name)]
    last = cells.iloc[-8:]
    is_word = last.iloc[:, unnamed].map(lambda cell: cell.strip(": ").lower() in _TOTALS)
    has_no_name = last.iloc[:, 0].str.strip(": ").str.lower().str.fullmatch(_NOT_A_NAME)
    totals = last.index[is_word.any(axis=1) & has_no_name]
    return cells[filled.any(axis=1) & ~is_comment & ~cells.index.isin(totals)]
