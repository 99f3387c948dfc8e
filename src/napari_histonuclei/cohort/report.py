"""One self-contained page of pictures and counts for a folder of results."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from .. import __version__
from ..core.atomic import atomic_path

_TITLES = {"nuclei": "Nuclei", "stains": "Stains", "patches": "Patches", "subtype": "Subtypes"}
#: The summary's columns that are shown, besides shares and probabilities.
_COLUMNS = {
    "region": ("Region", "{}"),
    "status": ("Status", "{}"),
    "prediction": ("Prediction", "{}"),
    "confidence": ("Confidence", "{:.0%}"),
    "nuclei": ("Nuclei", "{:,}"),
    "tissue_mm2": ("Tissue, mm²", "{:,.3f}"),
    "nuclei_per_mm2": ("Nuclei per mm²", "{:,.0f}"),
    "unread_mm2": ("Unread, mm²", "{:,.3f}"),
    "stains": ("Stains", "{}"),
    "model": ("Model", "{}"),
}
#: Beyond this many results, pictures are reduced so that the page stays quick to open.
_FULL_SIZE_UP_TO = 60
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>HistoNuclei results</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; margin: 2rem; color: #212121; background: white }
.table { overflow: auto; max-height: 70vh; margin-bottom: 1.5rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .8rem; border-bottom: 1px solid #e0e0e0; text-align: right }
th { position: sticky; top: 0; background: white }
th:first-child, td:first-child { text-align: left }
.slides { display: grid; gap: 1.5rem; grid-template-columns: repeat(auto-fill, minmax(380px, 1fr)) }
figure { margin: 0; overflow-wrap: anywhere }
img { width: 100%; height: 260px; object-fit: contain; background: #fafafa }
.key { white-space: nowrap; margin-right: .4rem; font-size: 13px }
.key i { display: inline-block; width: .8em; height: .8em; margin-right: .25em }
.problem { color: #b3261e }
</style>
<h1>HistoNuclei results</h1>
"""


def _picture(path: Path, small: bool) -> str:
    with suppress(OSError, cv2.error):  # someone may have removed it
        data = path.read_bytes()
        if small:
            reduced = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_REDUCED_COLOR_2)
            data = cv2.imencode(".jpg", reduced, [cv2.IMWRITE_JPEG_QUALITY, 70])[1].tobytes()  # type: ignore[arg-type]
        return (
            f'<img alt="Overview" src="data:image/jpeg;base64,{base64.b64encode(data).decode()}">'
        )
    return ""


def _style(entry: dict[str, Any]) -> str:
    troubled = any(row["status"] not in ("ok", "no tissue found") for row in entry["rows"])
    return ' class="problem"' if troubled else ""


def _section(kind: str, entries: Sequence[dict[str, Any]], folder: Path) -> Iterator[str]:
    rows = [row for entry in entries for row in entry["rows"]]
    filled = list(dict.fromkeys(k for row in rows for k, value in row.items() if value))
    columns = {name: how for name, how in _COLUMNS.items() if name in filled} | {
        name: (name.partition("_")[2].removeprefix("p_"), "{:.1%}")
        for name in filled
        if name.startswith(("share_", "group_p_"))
    }
    states = Counter(entry["rows"][0]["status"] for entry in entries)
    tally = "".join(
        f" {state.capitalize()}: {n:,}." for state, n in states.items() if state != "ok"
    )
    yield f"<h2>{_TITLES[kind]}</h2><p>Slides: {len(entries):,}.{escape(tally)}</p>"
    yield '<div class="table"><table><tr><th>Slide'
    yield "".join(f"<th>{escape(title)}" for title, _ in columns.values())
    for number, entry in enumerate(entries):
        for row in entry["rows"]:
            yield f'<tr{_style(entry)}><td><a href="#{kind}{number}">{escape(entry["name"])}</a>'
            for name, (_, pattern) in columns.items():
                yield "<td>" + ("" if row.get(name) is None else escape(pattern.format(row[name])))
    yield '</table></div><div class="slides">'
    for number, entry in enumerate(entries):
        yield f'<figure id="{kind}{number}">'
        if "picture" in entry:
            yield _picture(folder / entry["picture"], len(entries) > _FULL_SIZE_UP_TO)
        yield f"<figcaption{_style(entry)}><b>{escape(entry['name'])}</b><br>"
        yield f"{escape(entry['message'])}<br>"
        for meaning, colour in entry.get("legend", {}).items():
            swatch = f'<i style="background: {escape(colour)}"></i>'
            yield f'<span class="key">{swatch}{escape(meaning)}</span> '
        yield "</figcaption></figure>\n"
    yield "</div>"


def write_report(entries: Sequence[dict[str, Any]], folder: Path, path: Path) -> None:
    with (
        atomic_path(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="replace") as page,
    ):
        page.write(f"{_HEAD}<p>napari-histonuclei {__version__}. For research use.</p>")
        for kind in _TITLES:
            if own := [entry for entry in entries if entry["kind"] == kind]:
                page.writelines(_section(kind, own, folder))
