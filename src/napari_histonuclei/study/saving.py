"""Each part of a slide's state as rows to write. ``loading`` reads them back."""

from __future__ import annotations

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from sqlite3 import Connection
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from ..analyses.detection.detections import Detections
from ..analyses.result import Result
from ..core.grid import Key
from .class_list import ClassList
from .database import Write
from .history import Edit
from .runs import Run
from .state import SlideFacts
from .strokes import pack_chunk
from .tissue_choice import TissueChoice

#: The owner of the tissue's arrays. Those of a result are owned by its analysis.
TISSUE = "tissue"


def _execute(query: str, rows: Iterable[Sequence[Any]], connection: Connection) -> None:
    connection.executemany(query, rows)


def _statement(query: str, rows: Iterable[Sequence[Any]]) -> Write:
    return partial(_execute, query, list(rows))


def settings(**values: Any) -> list[Write]:
    rows = [(name, json.dumps(value)) for name, value in values.items()]
    return [_statement("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)]


def facts(slide: SlideFacts, typed_mpp: float | None) -> list[Write]:
    return settings(**slide._asdict(), typed_mpp=typed_mpp)


def class_list(classes: ClassList) -> list[Write]:
    return settings(classes=classes.names, class_successors=classes.successors)


def edit(step: Edit) -> list[Write]:
    added = step.added
    columns = [added[name].tolist() for name in ("x", "y", "score", "kind", "label", "class_given")]
    writes = [
        _statement("DELETE FROM marks WHERE x = ? AND y = ?", step.removed.xy.tolist()),
        _statement("INSERT INTO marks VALUES (?, ?, ?, ?, ?, ?)", zip(*columns, strict=True)),
        _statement("DELETE FROM fields WHERE wkb = ?", [(one.wkb,) for one in step.unchecked]),
        _statement("INSERT INTO fields VALUES (?)", [(one.wkb,) for one in step.checked]),
    ]
    if step.classes:
        writes += class_list(step.classes[1])
    if step.regions:
        changed = {one.id for one in step.changed_regions()}
        after = step.regions[1]
        rows = [
            (one.id, one.name, one.region_class, one.colour, one.shape.wkb)
            for one in after
            if one.id in changed
        ]
        writes.append(_statement("DELETE FROM regions WHERE id = ?", [(id_,) for id_ in changed]))
        writes.append(_statement("INSERT INTO regions VALUES (?, ?, ?, ?, ?)", rows))
        writes += settings(region_order=[one.id for one in after])
    return writes


def strokes(chunks: Mapping[Key, NDArray[np.uint8]], classes: Sequence[str]) -> list[Write]:
    rows = [(*key, pack_chunk(chunk)) for key, chunk in chunks.items()]
    painted = _statement("INSERT OR REPLACE INTO strokes VALUES (?, ?, ?)", rows)
    return [painted, *settings(stroke_classes=classes)]


def run(found: Run) -> list[Write]:
    row = (
        *(found.method, found.card.model_dump_json(), found.mpp, found.tile_size),
        *(found.threshold, found.asked.wkb, found.provenance.model_dump_json()),
    )
    return [_statement("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", [row])]


def tiles(method: str, detections: Detections, keys: Iterable[Key]) -> list[Write]:
    """Write blocks of a run as they are now, though they are packed only when their turn comes."""
    snapshot, keys = detections.copy(), list(keys)

    def write(connection: Connection) -> None:
        rows = ((method, *key, snapshot.as_tile(key).pack()) for key in keys)
        connection.executemany("INSERT OR REPLACE INTO tiles VALUES (?, ?, ?, ?)", rows)

    return [write]


def no_run(method: str) -> list[Write]:
    tables = ("runs", "tiles")
    return [_statement(f"DELETE FROM {table} WHERE method = ?", [(method,)]) for table in tables]


def whole_run(found: Run) -> list[Write]:
    """Write a run with all of its detections, in place of any with its method."""
    assert found.detections is not None
    every_tile = tiles(found.method, found.detections, found.detections.blocks)
    return [*no_run(found.method), *run(found), *every_tile]


def _arrays(owner: str, arrays: Mapping[str, NDArray[Any] | None]) -> list[Write]:
    """Replace an owner's arrays. They are compressed only when their turn comes."""

    def write(connection: Connection) -> None:
        connection.execute("DELETE FROM arrays WHERE owner = ?", [owner])
        for name, array in arrays.items():
            if array is not None:
                np.save(file := io.BytesIO(), array, allow_pickle=False)
                content = imagecodecs.deflate_encode(file.getvalue(), level=1)
                connection.execute("INSERT INTO arrays VALUES (?, ?, ?)", (owner, name, content))

    return [write]


def tissue(choice: TissueChoice) -> list[Write]:
    latest = choice.latest
    described = {
        "sensitivity": choice.sensitivity,
        "exclude_ink": choice.exclude_ink,
        "painted_scale": choice.painted_scale,
        "scale": latest and latest.scale,
        "warnings": latest and latest.warnings,
    }
    arrays = {"painted": choice.painted, "mask": latest.mask if latest else None}
    return [*settings(tissue=described), *_arrays(TISSUE, arrays)]


def result(found: Result) -> list[Write]:
    """Write any analysis's result: its words, its stains, its map and its tables."""
    name, class_map = found.provenance.analysis, found.map
    described = {
        "provenance": found.provenance.model_dump(),
        "message": found.message,
        "rows": found.rows,
        "stains": found.stains and found.stains.model_dump(),
        "map": class_map
        and {"step": class_map.step, "first": class_map.first, "classes": class_map.classes},
    }
    row = (name, json.dumps(described), found.searched.wkb, found.unread.wkb)
    tables = [(name, title, table.to_parquet(index=False)) for title, table in found.tables.items()]
    arrays = (
        {"values": class_map.values, "probabilities": class_map.probabilities} if class_map else {}
    )
    return [
        *no_result(name),
        _statement("INSERT INTO results VALUES (?, ?, ?, ?)", [row]),
        _statement("INSERT INTO tables VALUES (?, ?, ?)", tables),
        *_arrays(name, arrays),
    ]


def no_result(analysis: str) -> list[Write]:
    places = ("results WHERE analysis", "tables WHERE owner", "arrays WHERE owner")
    return [_statement(f"DELETE FROM {place} = ?", [(analysis,)]) for place in places]


def digest_if(expected: str, content: str) -> list[Write]:
    """Replace the digest only if it is as expected."""
    return [_statement("UPDATE digest SET json = ? WHERE json = ?", [(content, expected)])]


def digest(content: str | None) -> list[Write]:
    """Keep a slide's figures for the study's table. Every other write takes them away."""
    rows = [] if content is None else [(content,)]
    return [
        _statement("DELETE FROM digest", [()]),
        _statement("INSERT INTO digest VALUES (?)", rows),
    ]
