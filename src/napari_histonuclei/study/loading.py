"""Read a slide's state from its saved work."""

from __future__ import annotations

import io
import json
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from ..analyses.detection.detections import DetectedTile, Detections
from ..analyses.result import Provenance, Result
from ..core.errors import HistonucleiError
from ..core.geometry import whole_slide
from ..core.maps import SlideMap
from ..core.regions import Region
from ..core.warnings import ResultWarning
from ..models.card import ModelCard
from ..slides.slide import Slide, open_slide
from ..slides.tissue import TissueMask
from ..stains.vectors import Stains
from .class_list import ClassList
from .corrections import Corrections
from .database import Database
from .folder import StudyFolder
from .history import Edit
from .marks import Kind, make_points
from .runs import Run
from .saving import TISSUE
from .state import SlideFacts, SlideState
from .strokes import Strokes, unpack_chunk
from .tissue_choice import TissueChoice

Settings = dict[str, Any]


def read_state(path: Path, slide: Slide | None = None, *, with_results: bool = True) -> SlideState:
    """Read saved work without locking or changing it. The slide itself is seldom needed."""
    with closing(Database(path, read_only=True)) as database:
        return load_state(database, slide, with_results=with_results)


def reopen_corrected(folder: StudyFolder, work_file: Path) -> tuple[Slide, SlideState] | None:
    """Open the slide of some saved work, with what a person made. None if nothing is corrected."""
    with closing(Database(work_file, read_only=True)) as database:
        settings = load_settings(database)
        if not _has_rows(database, "marks", "fields"):
            return None
        path, slide = settings.get("path"), None
        if path and Path(path).exists():
            slide = open_slide(path, mpp=settings["mpp"], scene=settings.get("scene"))
        if slide is None or folder.work_file(slide) != work_file:
            raise HistonucleiError(
                f"{settings.get('name')} has moved or changed. Open it once from its new place."
            )
        return slide, load_state(database, slide, with_results=False)


def load_settings(database: Database) -> Settings:
    with database.reading():
        return {name: json.loads(text) for name, text in database.rows("SELECT * FROM settings")}


def load_digest(database: Database) -> str | None:
    with database.reading():
        return next((content for (content,) in database.rows("SELECT * FROM digest")), None)


def _has_rows(database: Database, *tables: str) -> bool:
    with database.reading():
        return any(database.rows(f"SELECT 1 FROM {table} LIMIT 1") for table in tables)


def holds_work(database: Database) -> bool:
    """Tell whether a person or a model has made anything, as against only choosing settings."""
    settings = load_settings(database)
    made = ("marks", "fields", "regions", "strokes", "runs", "results")
    painted = "arrays WHERE name = 'painted'"
    return bool(settings.get("typed_mpp")) or _has_rows(database, *made, painted)


def lacks_tissue(database: Database) -> bool:
    """Tell whether work lacks what counting it needs of its slide."""
    has_size = not database.exists or "width" in load_settings(database)
    has_mask = _has_rows(database, f"arrays WHERE owner = '{TISSUE}' AND name = 'mask'")
    return not has_size or (_has_rows(database, "runs") and not has_mask)


def load_for_editing(database: Database) -> SlideState:
    """Read the corrections and regions, which need nothing of the slide."""
    with database.reading():
        settings = load_settings(database)
        state = SlideState.blank(SlideFacts(settings.get("name", ""), 1, 1, settings.get("mpp")))
        state.corrections = _corrections(database, settings)
        state.regions = _regions(database, settings)
        return state


def read_everything(database: Database) -> None:
    """Raise unless all of a file from elsewhere can be read, and it holds only plain tables."""
    with database.reading():
        if database.rows("SELECT 1 FROM sqlite_master WHERE type NOT IN ('table', 'index')"):
            raise ValueError("it holds a view or a trigger")
        settings = load_settings(database)
        stand_in = None if "width" in settings else SlideFacts("", 1, 1, settings.get("mpp"))
        for run in _load(
            database, settings, stand_in or _facts(settings, None), True
        ).runs.values():
            with_detections(database, run)


def load_state(database: Database, slide: Slide | None, *, with_results: bool = True) -> SlideState:
    """Read everything, but the detections only of the run that is shown.

    Without ``with_results``, only what a person made is read.
    """
    with database.reading():
        settings = load_settings(database)
        return _load(database, settings, _facts(settings, slide), with_results)


def _load(
    database: Database, settings: Settings, facts: SlideFacts, with_results: bool
) -> SlideState:
    with database.reading():
        state = SlideState(
            facts=facts,
            strokes=_strokes(database, settings, facts),
            typed_mpp=settings.get("typed_mpp"),
            corrections=_corrections(database, settings),
            regions=_regions(database, settings),
            tissue=_tissue(database, settings.get("tissue")),
            settings=dict(settings.get("analyses", {})),
            made_with=dict(settings.get("made_with", {})),
            unfinished=frozenset(settings.get("unfinished", [])),
        )
        if with_results:
            state.runs, state.shown_method = _runs(database, facts), settings.get("method")
            state.results = _results(database, facts)
            if run := state.runs.get(state.shown_method or ""):
                state.runs[run.method] = with_detections(database, run)
                classes = state.corrections.class_list
                state.corrections.class_list = classes.with_model_classes(run.card.classes)
        return state


def _facts(settings: Settings, slide: Slide | None) -> SlideFacts:
    if slide:
        typed_mpp = settings.get("typed_mpp")
        return SlideFacts.of(slide.with_mpp(typed_mpp) if typed_mpp else slide)
    if "width" not in settings:
        name = settings.get("name", "a slide")
        raise HistonucleiError(
            f"The work on {name} cannot be read without the slide. Open it once."
        )
    facts = SlideFacts(**{name: settings[name] for name in SlideFacts._fields})
    return facts._replace(bounds_origin=(facts.bounds_origin[0], facts.bounds_origin[1]))


def _corrections(database: Database, settings: Settings) -> Corrections:
    names = tuple(str(name) for name in settings.get("classes", []))
    successors = tuple((str(old), str(new)) for old, new in settings.get("class_successors", []))
    rows = np.array(database.rows("SELECT * FROM marks"), float).reshape(-1, 6)
    x, y, score, kind, label, class_given = rows.T
    is_valid = np.isfinite(x + y) & np.isin(kind, list(Kind)) & (label >= -1) & (label < len(names))
    if not is_valid.all():
        raise ValueError("a point is not valid")
    marks = make_points(rows[:, :2].copy(), kind, score, label.astype(np.int16), class_given)
    fields = tuple(shapely.from_wkb(wkb) for (wkb,) in database.rows("SELECT * FROM fields"))
    corrections = Corrections()
    corrections.class_list = ClassList(names, successors)
    corrections.apply(Edit(added=marks, checked=fields))
    return corrections


def _regions(database: Database, settings: Settings) -> tuple[Region, ...]:
    regions = {
        id_: Region(shapely.from_wkb(wkb), name, region_class, colour, id_)
        for id_, name, region_class, colour, wkb in database.rows("SELECT * FROM regions")
    }
    return tuple(regions[id_] for id_ in settings.get("region_order", []))


def _strokes(database: Database, settings: Settings, facts: SlideFacts) -> Strokes:
    classes = [str(name) for name in settings.get("stroke_classes", [])]
    strokes = Strokes(facts.width, facts.height, classes)
    rows = database.rows("SELECT * FROM strokes")
    strokes.apply({(across, down): unpack_chunk(blob) for across, down, blob in rows})
    if any(chunk.max() > len(classes) for chunk in strokes.chunks.values()):
        raise ValueError("a stroke has no class")
    return strokes


def _arrays(database: Database, owner: str) -> dict[str, NDArray[Any]]:
    rows = database.rows("SELECT name, content FROM arrays WHERE owner = ?", owner)
    return {name: np.load(io.BytesIO(zlib.decompress(content))) for name, content in rows}


def _tissue(database: Database, described: Settings | None) -> TissueChoice:
    if described is None:
        return TissueChoice()
    arrays, latest = _arrays(database, TISSUE), None
    if "mask" in arrays:
        warnings = tuple(ResultWarning(*one) for one in described["warnings"])
        latest = TissueMask(arrays["mask"], described["scale"], warnings)
    return TissueChoice(
        sensitivity=described["sensitivity"],
        exclude_ink=described["exclude_ink"],
        painted=arrays.get("painted"),
        painted_scale=described["painted_scale"],
        latest=latest,
    )


def _runs(database: Database, facts: SlideFacts) -> dict[str, Run]:
    runs = {}
    for row in database.rows("SELECT * FROM runs ORDER BY rowid"):
        method, card, mpp, tile_size, threshold, asked, provenance = row
        runs[method] = Run(
            method=method,
            card=ModelCard.model_validate_json(card),
            mpp=mpp,
            tile_size=tile_size,
            threshold=threshold,
            asked=shapely.from_wkb(asked) if asked else whole_slide(facts),
            provenance=Provenance.model_validate_json(provenance),
        )
    return runs


def with_detections(database: Database, run: Run) -> Run:
    """Read a run's detections."""
    detections = Detections(run.card, run.mpp, run.tile_size)
    with database.reading():
        for (blob,) in database.rows("SELECT result FROM tiles WHERE method = ?", run.method):
            detections.add(DetectedTile.unpack(blob))
    return replace(run, detections=detections)


def _results(database: Database, facts: SlideFacts) -> dict[str, Result]:
    results = {}
    for analysis, text, searched, unread in database.rows("SELECT * FROM results"):
        described, arrays = json.loads(text), _arrays(database, analysis)
        provenance, class_map = Provenance.model_validate(described["provenance"]), None
        if grid := described["map"]:
            class_map = SlideMap(
                values=arrays["values"],
                probabilities=arrays.get("probabilities"),
                step=grid["step"],
                first=(grid["first"][0], grid["first"][1]),
                classes=tuple(grid["classes"]),
                slide_size=(facts.width, facts.height),
                mpp=provenance.mpp,
                model=provenance.model,
                warnings=provenance.warnings,
            )
        tables = database.rows("SELECT name, parquet FROM tables WHERE owner = ?", analysis)
        results[analysis] = Result(
            provenance=provenance,
            message=described["message"],
            rows=described["rows"],
            searched=shapely.from_wkb(searched),
            unread=shapely.from_wkb(unread),
            map=class_map,
            stains=described["stains"] and Stains.model_validate(described["stains"]),
            tables={name: pd.read_parquet(io.BytesIO(content)) for name, content in tables},
        )
    return results
