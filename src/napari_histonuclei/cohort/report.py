"""One self-contained page of pictures and counts for a folder of results."""

from __future__ import annotations

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PIL import Image

from ..analyses.result import MIXTURE, Row
from ..core.version import __version__
from ..models.subtype.calibration import UNDETERMINED
from .index import Entry

if TYPE_CHECKING:
    from jinja2 import Template

#: The sections, in order. Any other kind of analysis follows, under its own name.
_TITLES = {"nuclei": "Nuclei", "stains": "Stains", "patches": "Patches", "subtype": "Subtypes"}
_SOUND_STATUSES = ("ok", "no tissue found")
#: Beyond this many results, pictures are halved so that the page stays quick to open.
_FULL_SIZE_UP_TO = 60
_HALVED_QUALITY = 70


class _Column(NamedTuple):
    name: str
    title: str
    pattern: str = "{}"

    def text(self, row: Row) -> str:
        value = row.get(self.name)
        if self.name.startswith(_SHARE_PREFIXES) and _is_withheld(row):
            return ""  # "benign 90%" beside "undetermined" would be read as the answer
        return "" if value is None else self.pattern.format(value)


#: The summary's columns that are shown, besides shares and probabilities.
_COLUMNS = (
    _Column("region", "Region"),
    _Column("status", "Status"),
    _Column("prediction", "Prediction"),
    _Column("confidence", "Confidence", "{:.0%}"),
    _Column("nuclei", "Nuclei", "{:,}"),
    _Column("tissue_mm2", "Tissue, mm²", "{:,.3f}"),
    _Column("nuclei_per_mm2", "Nuclei per mm²", "{:,.0f}"),
    _Column("unread_mm2", "Unread, mm²", "{:,.3f}"),
    _Column("stains", "Stains"),
    _Column("model", "Model"),
)
_SHARE_PREFIXES = ("share_", "group_p_")


def _is_withheld(row: Row) -> bool:
    return row.get("prediction") == UNDETERMINED and row.get("reason") != MIXTURE


class _Section(NamedTuple):
    """The results of one kind of analysis."""

    kind: str
    entries: list[Entry]

    @property
    def title(self) -> str:
        return _TITLES.get(self.kind, self.kind.capitalize())

    @property
    def statuses(self) -> Counter[str]:
        """The number of slides with each status other than ok."""
        return Counter(entry.status for entry in self.entries if entry.status != "ok")

    @property
    def columns(self) -> list[_Column]:
        """The columns in which some row has a value other than zero."""
        rows = [row for entry in self.entries for row in entry.rows]
        filled = dict.fromkeys(name for row in rows for name, value in row.items() if value)
        shares = [
            _Column(name, name.removeprefix(prefix), "{:.1%}")
            for name in filled
            for prefix in _SHARE_PREFIXES
            if name.startswith(prefix)
        ]
        return [column for column in _COLUMNS if column.name in filled] + shares


def write_report(entries: Sequence[Entry], folder: Path, path: Path) -> None:
    """Write the page at ``path``, with the overview pictures that are in ``folder``."""
    by_kind: dict[str, list[Entry]] = defaultdict(list, {kind: [] for kind in _TITLES})
    for entry in entries:
        by_kind[entry.kind].append(entry)

    def picture(entry: Entry) -> str:
        halved = len(by_kind[entry.kind]) > _FULL_SIZE_UP_TO
        return _encoded(folder / Path(entry.picture).name, halved) if entry.picture else ""

    page = _template().generate(
        version=__version__,
        sections=[_Section(kind, own) for kind, own in by_kind.items() if own],
        sound_statuses=_SOUND_STATUSES,
        picture=picture,
    )
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page)


@cache
def _template() -> Template:
    import jinja2  # here, so that no command waits for it before it starts work

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    source = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(source)


def _encoded(jpeg: Path, halved: bool) -> str:
    """Return a picture in base 64, or nothing if someone has removed or spoiled it."""
    try:
        content = jpeg.read_bytes()
        if halved:
            smaller = io.BytesIO()
            with Image.open(io.BytesIO(content)) as image:
                image.draft("RGB", (max(1, image.width // 2), max(1, image.height // 2)))
                image.save(smaller, "JPEG", quality=_HALVED_QUALITY)
            content = smaller.getvalue()
    except OSError:
        return ""
    return base64.b64encode(content).decode()
