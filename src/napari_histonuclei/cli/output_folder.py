"""Names in an output folder, so that no slide's results replace another's."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..atomic import atomic_path, require_writable
from ..errors import HistonucleiError

_LEDGER = ".histonuclei.json"
_FORMAT_VERSION = 1


class OutputFolder:
    """A hidden ledger remembers which slide each name belongs to, and its summary row."""

    def __init__(self, path: Path) -> None:
        require_writable(path)
        self.path = path
        self._ledger = path / _LEDGER
        # Jobs on a cluster often write to one folder at the same time.
        self._lock = FileLock(path / ".histonuclei.lock")

    def _read(self) -> dict[str, Any]:
        if not self._ledger.exists():
            return {"format_version": _FORMAT_VERSION, "stems": {}, "rows": {}}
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
                for marker in (".nuclei.", ".stains."):
                    taken.add(file.name.lower().rpartition(marker)[0])
            for slide in slides:
                if (key := str(slide.resolve())) not in stems:
                    own = _stem(slide)
                    names = itertools.chain([own], (f"{own}-{n}" for n in itertools.count(2)))
                    stems[key] = next(name for name in names if name.lower() not in taken)
                    taken.add(stems[key].lower())
            if "summary" not in ledger:
                names = itertools.chain(
                    ["summary.csv"], (f"summary-{n}.csv" for n in itertools.count(2))
                )
                ledger["summary"] = next(name for name in names if not (self.path / name).exists())
            self._write(ledger)
        return [stems[str(slide.resolve())] for slide in slides]

    def summarise(self, rows: dict[str, dict[str, Any]]) -> None:
        """Add rows, keyed by stem, to the summary of everything detected in this folder."""
        import pandas as pd

        from ..annotations.export import write_csv

        with self._lock:
            ledger = self._read()
            ledger["rows"] |= rows
            self._write(ledger)
            write_csv(pd.DataFrame(ledger["rows"].values()), self.path / ledger["summary"])


def _stem(slide: Path) -> str:
    slide = slide.absolute()
    return slide.name if slide.is_dir() and slide.suffix.lower() != ".zarr" else slide.stem
