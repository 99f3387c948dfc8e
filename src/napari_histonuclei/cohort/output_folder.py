"""Names in an output folder, so that no slide's results replace another's."""

from __future__ import annotations

import itertools
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from ..core.atomic import atomic_path, require_writable
from ..core.errors import HistonucleiError
from ..exchange.tables import write_csv
from ..slides.slide import open_slide
from .records import Target, readable
from .report import write_report

_LEDGER = ".histonuclei.json"
_FORMAT_VERSION = 1
_KINDS = ("nuclei", "stains", "patches", "subtype")


class OutputFolder:
    """A hidden ledger remembers which slide each name belongs to, and its summary rows."""

    def __init__(self, path: Path) -> None:
        require_writable(path)
        self.path = path
        self._ledger = path / _LEDGER
        # Jobs on a cluster often write to one folder at the same time.
        self._lock = FileLock(path / ".histonuclei.lock")

    def _read(self) -> dict[str, Any]:
        if not self._ledger.exists():
            return {"format_version": _FORMAT_VERSION, "stems": {}, "names": {}, "results": {}}
        try:
            ledger = dict(json.loads(self._ledger.read_bytes()))
        except (ValueError, TypeError) as error:
            raise HistonucleiError(f"{self._ledger} is damaged. Choose another folder.") from error
        if ledger.get("format_version") != _FORMAT_VERSION:
            raise HistonucleiError(
                f"{self.path} was written by a newer version. Choose another folder."
            )
        return ledger

    def _write(self, ledger: dict[str, Any]) -> None:
        with atomic_path(self._ledger) as scratch:
            scratch.write_text(json.dumps(ledger))

    def claim(self, slides: Sequence[Path]) -> list[str]:
        """A stem for each slide: its own, or with -2, -3 added if that is taken."""
        with self._lock:
            ledger = self._read()
            stems: dict[str, str] = ledger["stems"]
            taken = {stem.lower() for stem in stems.values()}
            for file in self.path.iterdir():
                for marker in (f".{kind}." for kind in _KINDS):
                    taken.add(file.name.lower().rpartition(marker)[0])
            vanished: dict[str, dict[str, str]] = defaultdict(dict)
            for old, stem in stems.items():
                if not os.path.exists(old):  # noqa: PTH110 (Path.exists raises if a share is down)
                    vanished[Path(old).name][old] = stem
            for slide in slides:
                if (key := str(slide.resolve())) not in stems:
                    if moved := self._moved_from(slide, vanished[slide.name]):
                        stems[key] = stems.pop(moved)
                        continue
                    own = readable(_stem(slide)).replace("?", "_")
                    names = itertools.chain([own], (f"{own}-{n}" for n in itertools.count(2)))
                    stems[key] = next(name for name in names if name.lower() not in taken)
                    taken.add(stems[key].lower())
            self._write(ledger)
        return [stems[str(slide.resolve())] for slide in slides]

    def _moved_from(self, slide: Path, vanished: dict[str, str]) -> str | None:
        """Of the slides that are no longer where they were, take out the one that this is."""
        for old, stem in vanished.items():
            records = filter(None, (Target(self.path, stem, k).earlier_record() for k in _KINDS))
            with suppress(HistonucleiError, OSError):
                if open_slide(slide).fingerprint in {record.fingerprint for record in records}:
                    del vanished[old]
                    return old
        return None

    def _own(self, ledger: dict[str, Any], name: str) -> Path:
        """A path for a file about the whole folder: ``name``, unless someone else's file has it."""
        if name not in ledger["names"]:
            stem, _, ending = name.partition(".")
            names = itertools.chain([name], (f"{stem}-{n}.{ending}" for n in itertools.count(2)))
            ledger["names"][name] = next(one for one in names if not (self.path / one).exists())
            self._write(ledger)
        return self.path / ledger["names"][name]

    def summarise(self, entries: dict[str, dict[str, Any]], *, page: bool) -> Path | None:
        """Add entries, keyed by stem and kind, and rewrite the tables of all that is here.

        With ``page`` the report is rewritten too, and its path returned.
        """
        with self._lock:
            ledger = self._read()
            ledger["results"] |= entries
            self._write(ledger)
            listed = list(ledger["results"].values())
            rows = [{**row, "analysis": entry["kind"]} for entry in listed for row in entry["rows"]]
            write_csv(pd.DataFrame(rows), self._own(ledger, "summary.csv"))
            if subtypes := [r for e in listed if e["kind"] == "subtype" for r in e["rows"]]:
                write_csv(pd.DataFrame(subtypes), self._own(ledger, "subtypes.csv"))
            tables = defaultdict(list)
            for entry in listed:
                for name, own in entry.get("tables", {}).items():
                    tables[name] += [{"file": entry["rows"][0]["file"]} | row for row in own]
            for name, own in tables.items():
                write_csv(pd.DataFrame(own), self._own(ledger, f"{name}.csv"))
            if not page:
                return None
            write_report(listed, self.path, report := self._own(ledger, "report.html"))
            return report


def _stem(slide: Path) -> str:
    slide = slide.absolute()
    return slide.name if slide.is_dir() and slide.suffix.lower() != ".zarr" else slide.stem
