"""An output folder, which several runs may share: its names, its tables and its report."""

from __future__ import annotations

import glob
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import pandas as pd

from ..analyses.result import Row
from ..core.atomic import discard, move, numbered, require_writable, scratch_path
from ..core.errors import FileInUseError
from ..core.locks import ProcessLock
from ..exchange.tables import write_csv
from .index import SLIDE_MISSING, Entry, Index
from .records import Say, digest
from .report import write_report
from .result_files import keep_edited
from .scenes import Scene
from .tracking import Tracker

SUMMARY, REPORT = "summary.csv", "report.html"
#: A table that is open in Excel is written beside it, as summary.latest.csv.
_STAND_IN = "latest"
_MOST_STAND_INS = 20
_MISSING_CAUSE = "The slide is no longer where it was analysed."


class OutputFolder:
    """Keeps the index, and from it writes the files that are about the whole folder."""

    def __init__(self, path: Path, say: Say) -> None:
        require_writable(path)
        self.path = path
        #: Where each table and the report were last written, by their usual names.
        self.written: dict[str, Path] = {}
        self._say = say
        # Jobs on a cluster often write to one folder at the same time.
        self._lock = ProcessLock(path / ".histonuclei.lock")

    def scene_counts(self) -> dict[str, tuple[str, int]]:
        """Return each known slide's revision and its number of scenes, by resolved path."""
        with self._lock:
            places = Index.load(self.path).places.values()
        return {place.path: (place.revision, place.scenes_in_file) for place in places}

    def claim(self, scenes: Sequence[Scene], kind: str, searched: Sequence[Path]) -> list[str]:
        """Return a stem for each scene's files, after following slides that have moved or gone."""
        with self._lock:
            index = Index.load(self.path)
            stems = Tracker(self.path, index, kind, self._say).assign(scenes, searched)
            index.save(self.path)
        return stems

    def summarise(self, entries: Iterable[Entry], *, with_report: bool) -> None:
        """Add or replace entries, and rewrite the tables of all that is here."""
        with self._lock:
            index = Index.load(self.path)
            # Another job may have seen a slide go while this one was analysing it.
            index.results |= {entry.key: entry for entry in entries if entry.stem in index.places}
            listed = [_as_listed(entry, index) for entry in index.results.values()]
            writers: dict[str, Callable[[Path], None]] = {
                name: partial(write_csv, table) for name, table in _tables(listed).items()
            }
            if with_report:
                writers[REPORT] = partial(write_report, listed, self.path)
            for name in index.names.keys() - writers.keys() - {REPORT}:
                self._remove(index, name)
            self._rewrite(index, writers)

    def _rewrite(self, index: Index, writers: dict[str, Callable[[Path], None]]) -> None:
        drafts = {name: scratch_path(self.path) for name in writers}
        try:
            for name, write in writers.items():
                write(drafts[name])
                self._expect(index, name, digest(drafts[name]))
            # The index goes first, so that a table never looks edited after a crash.
            index.save(self.path)
            for name, draft in drafts.items():
                self._put_in_place(index, name, draft)
        finally:
            for draft in drafts.values():
                discard(draft)

    def _copies(self, index: Index, name: str) -> list[Path]:
        """Return the file that goes by a usual name here, and then any stand-ins for it."""
        if name not in index.names:  # someone else's file may have that name
            usual = Path(name)
            free = (f"{stem}{usual.suffix}" for stem in numbered(usual.stem))
            index.names[name] = next(one for one in free if not (self.path / one).exists())
        own = self.path / Path(index.names[name]).name
        return [own, *self.path.glob(f"{glob.escape(own.stem)}.{_STAND_IN}*{own.suffix}")]

    def _expect(self, index: Index, name: str, new_digest: str) -> None:
        """Note a new version's digest, and drop those of versions that are no longer here."""
        known = index.digests.get(name, [])
        with suppress(OSError):  # one cannot be read now, and may be any of them
            present = {digest(path) for path in self._copies(index, name) if path.exists()}
            known = [one for one in known if one in present]
        index.digests[name] = list(dict.fromkeys([*known, new_digest]))

    def _put_in_place(self, index: Index, name: str, draft: Path) -> None:
        own, *stand_ins = self._copies(index, name)
        labels = islice(numbered(_STAND_IN), _MOST_STAND_INS)
        for path in [own, *(own.with_stem(f"{own.stem}.{label}") for label in labels)]:
            with suppress(FileInUseError, PermissionError):
                self._replace(index, name, draft, path)
                break
        else:
            raise FileInUseError(f"Cannot replace {own}. Close it, and run the command again.")
        if path != own and path != self.written.get(name):
            self._say(
                f"{own.name} is open in another program, or may not be changed, so it is out of "
                f"date. The current one is {path}."
            )
        self.written[name] = path
        for stale in stand_ins:
            if stale != path:
                self._clear(index, name, stale)

    def _replace(self, index: Index, name: str, draft: Path, path: Path) -> None:
        if path.exists():
            present = digest(path)
            if present == digest(draft):
                return
            if present not in index.digests[name]:
                keep_edited(path, path.stem, self._say)
        move(draft, path)

    def _remove(self, index: Index, name: str) -> None:
        """Take away a table for which there are no longer any rows."""
        for path in self._copies(index, name):
            self._clear(index, name, path)
        self.written.pop(name, None)
        if not any(path.exists() for path in self._copies(index, name)):
            del index.names[name]

    def _clear(self, index: Index, name: str, path: Path) -> None:
        """Delete a file that is out of date, or set it aside if it was edited."""
        with suppress(FileInUseError, OSError):  # the next summary tries again
            if digest(path) in index.digests.get(name, []):
                path.unlink()
            else:
                keep_edited(path, path.stem.partition(f".{_STAND_IN}")[0], self._say)


def _as_listed(entry: Entry, index: Index) -> Entry:
    """Mark an entry whose slide has gone missing. Its numbers stay."""
    if not index.places[entry.stem].missing:
        return entry
    rows = [row | {"status": SLIDE_MISSING, "error": _MISSING_CAUSE} for row in entry.rows]
    return entry.model_copy(update={"rows": rows, "warnings": [_MISSING_CAUSE, *entry.warnings]})


def _tables(entries: Sequence[Entry]) -> dict[str, pd.DataFrame]:
    """Gather the entries' rows into tables, by their usual file names."""
    tables: dict[str, list[Row]] = defaultdict(list, {SUMMARY: []})
    for entry in entries:
        tables[SUMMARY] += [row | {"analysis": entry.kind} for row in entry.rows]
        if entry.kind == "subtype":
            tables["subtypes.csv"] += entry.rows
        leading = {"file": entry.rows[0]["file"]}
        trailing = {
            "scene": entry.rows[0]["scene"],
            "analysis": entry.kind,
            "warnings": " ".join(entry.warnings) or None,
        }
        for name, rows in entry.tables.items():
            tables[f"{name}.csv"] += [leading | row | trailing for row in rows]
    return {name: pd.DataFrame(rows or {"file": []}) for name, rows in tables.items()}
