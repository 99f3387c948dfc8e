"""One table for a whole study, and its export."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ..analyses.detection.job import Detection
from ..analyses.result import Row
from ..analyses.summaries.areas import LEVELS, Level
from ..core.atomic import atomic_path
from ..core.errors import HistonucleiError
from ..exchange.tables import write_csv
from .digest import AnalysisDigest
from .status import OUT_OF_DATE, SlideStatus

#: Always there, before the figures and after them.
_LEADING = ("slide", "patient", "group", "analysis", "region", "region_class", "class")
_TRAILING = ("status", "out_of_date", "warnings", "model", "threshold", "mpp", "slide_id")
_MOST_ROWS_IN_A_SHEET = 1_048_575


def analyses_with_rows(statuses: Sequence[SlideStatus], chosen: Sequence[str]) -> list[str]:
    """List the analyses that the study has chosen, or that have figures on any slide."""
    found = (name for one in statuses for name, own in one.digest.analyses.items() if own.rows)
    return list(dict.fromkeys([*chosen, *found])) or [Detection.name]


def _rows_at(result: AnalysisDigest | None, level: Level) -> list[Row]:
    """Give the rows of a level. A slide without regions gives its whole, and a subtype its own."""
    for tried in (level, "slide", "region"):
        if result and (rows := [row for row in result.rows if row["level"] == tried]):
            return rows
    return [{}]


def results_table(
    statuses: Sequence[SlideStatus], analyses: Sequence[str], level: Level
) -> pd.DataFrame:
    """Give a row for each slide, analysis, area and class. A slide with no result has one too."""
    if level not in LEVELS:
        raise HistonucleiError(f"Summarise by {', '.join(LEVELS)}, not by '{level}'.")
    rows = []
    for status in statuses:
        slide = status.slide
        for analysis in analyses:
            result, standing = status.digest.analyses.get(analysis), status.standing(analysis)
            shared = {"slide": slide.name, "patient": slide.patient, "group": slide.group}
            shared |= {"analysis": analysis, "status": standing, "slide_id": slide.id}
            about: Row = {
                "out_of_date": standing == OUT_OF_DATE,
                "warnings": " ".join(status.remarks(analysis)),
                "model": result.provenance.model if result else "",
                "threshold": result.settings.get("threshold") if result else None,
                "mpp": result.provenance.mpp if result else None,
            }
            rows += [row | shared | about for row in _rows_at(result, level)]
    table = pd.DataFrame(rows)
    figures = [name for name in table if name not in (*_LEADING, *_TRAILING, "level")]
    table = table.reindex(columns=[*_LEADING, *figures, *_TRAILING])
    table[list(_LEADING)] = table[list(_LEADING)].astype(object).fillna("").astype(str)
    undefined = [name for name in (*figures, "threshold", "mpp") if table[name].isna().all()]
    table = table.astype(dict.fromkeys(undefined, float))
    return table.astype({"nuclei": "Int64"}) if "nuclei" in table else table


def export_results(table: pd.DataFrame, methods: str, path: Path) -> list[Path]:
    """Write a workbook with the methods on a second sheet, or a CSV file with them beside it."""
    if path.suffix.lower() == ".xlsx":
        _write_workbook(table, methods, path)
        return [path]
    if path.suffix.lower() != ".csv":
        raise HistonucleiError("Give the file a name that ends in .xlsx or .csv.")
    write_csv(table, path)
    with atomic_path(beside := path.with_suffix(".methods.txt")) as scratch:
        scratch.write_text(methods + "\n", "utf-8")
    return [path, beside]


def _write_workbook(table: pd.DataFrame, methods: str, path: Path) -> None:
    import openpyxl  # type: ignore[import-untyped]

    new_cell = openpyxl.cell.WriteOnlyCell
    control_characters = openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE
    if len(table) > _MOST_ROWS_IN_A_SHEET:
        raise HistonucleiError("The table has more rows than Excel can hold. Save it as CSV.")
    book = openpyxl.Workbook(write_only=True)
    results, text = book.create_sheet("Results"), book.create_sheet("Methods")

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        # Left to itself, openpyxl takes "=A1" for a formula and "#N/A" for an error.
        typed = new_cell(results, control_characters.sub(" ", value))
        typed.data_type = "s"
        return typed

    results.freeze_panes = "B2"
    results.column_dimensions["A"].width = 30
    results.append([cell(name) for name in table.columns])
    for row in table.astype(object).where(table.notna(), None).to_numpy().tolist():
        results.append([cell(value) for value in row])
    paragraph = new_cell(text, control_characters.sub(" ", methods))
    paragraph.alignment = openpyxl.styles.Alignment(wrap_text=True, vertical="top")
    text.column_dimensions["A"].width = 120
    text.append([paragraph])
    with atomic_path(path) as scratch:
        book.save(scratch)
