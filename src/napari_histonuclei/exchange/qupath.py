"""The parts of QuPath's GeoJSON that nuclei and regions share, going out and coming in."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..core.atomic import atomic_path
from ..core.classes import as_rgb

#: Metadata that marks an annotation as a region, even one that is as small as a nucleus.
REGION_METADATA = {"histonuclei": "region"}


def classification(name: str, colour: str | None) -> dict[str, Any]:
    """Describe a class as QuPath does. Without a colour, QuPath chooses one."""
    return {"name": name, "color": as_rgb(colour)} if colour else {"name": name}


def write_features(batches: Iterable[Sequence[str]], path: Path) -> None:
    """Write a FeatureCollection from batches of features that are already JSON."""
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        for number, batch in enumerate(filter(None, batches)):
            file.write((",\n" if number else "\n") + ",\n".join(batch))
        file.write("\n]}\n")
