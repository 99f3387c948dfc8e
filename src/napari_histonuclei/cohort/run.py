"""The loop over slides: one that fails never stops the rest, and one that is done is not redone."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from .. import __version__
from ..core.atomic import atomic_path
from ..core.errors import HistonucleiError, explain
from ..core.warnings import join_warnings
from ..inference.engine import default_workers
from ..models.subtype.calibration import UNDETERMINED
from ..slides.formats.opening import find_slides, revision_of
from ..slides.slide import open_slide
from .output_folder import OutputFolder
from .records import Analysis, Context, Record, Row, Target, readable, stamp

_SUMMARY_SECONDS = 5
_MANY, _SNAPSHOT_BYTES = 8, 1_000_000


class CohortResult(NamedTuple):
    failures: int
    report: Path | None


def expand(paths: Sequence[Path], output: Path) -> list[Path]:
    """The slides in files and folders, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        slides = list(find_slides(path, skip={output.resolve()}))
        if not slides:
            raise HistonucleiError(f"There are no slides in {path}.")
        found |= {slide.resolve(): slide for slide in slides}
    return list(found.values())


def _analyse(
    analysis: Analysis, path: Path, mpp: float | None, target: Target, context: Context
) -> Record:
    settings, revision = _conditions(analysis, path, mpp)
    earlier = target.earlier_record()
    if earlier and earlier.is_finished(target, revision, settings):
        if earlier.slide != (place := readable(path.absolute())):
            earlier.slide = place
            earlier.save(target.record)
        return earlier
    slide = open_slide(path, mpp=mpp)
    outcome = analysis(slide, target, context)
    with atomic_path(target.picture, durable=False) as scratch:
        Image.fromarray(outcome.picture).save(scratch, "JPEG", quality=85)
    common = {
        "mpp": slide.mpp,
        "mpp_source": slide.pixel_size and slide.pixel_size.origin,
        "warnings": join_warnings(outcome.warnings),
        "output": outcome.files[0].name if outcome.files else None,
    }
    record = Record(
        version=__version__,
        kind=analysis.kind,
        slide=readable(path.absolute()),
        fingerprint=slide.fingerprint,
        revision=revision,
        mpp=slide.mpp,
        settings=settings,
        files={file.name: stamp(file) for file in [*outcome.files, target.picture]},
        # Through JSON, so that a row is the same whether it is new or read back.
        rows=json.loads(json.dumps([row | common for row in outcome.rows]), parse_constant=_blank),
        message=outcome.message,
        legend=outcome.legend,
        warnings=outcome.warnings,
        tables=json.loads(json.dumps(outcome.tables), parse_constant=_blank),
    )
    if earlier:
        record.succeed(earlier, target)
    record.save(target.record)
    target.checkpoint.unlink(missing_ok=True)
    return record


def _conditions(analysis: Analysis, path: Path, mpp: float | None) -> tuple[dict[str, Any], str]:
    """The settings and the slide's revision, which together decide a result."""
    own = analysis.settings_for(path, 1) if hasattr(analysis, "settings_for") else {}
    settings = json.loads(json.dumps({**analysis.settings, **own, "given_mpp": mpp}))
    try:
        return settings, revision_of(path)
    except OSError:  # opening it will name the cause
        return settings, ""


def _is_snapshot(path: Path) -> bool:
    is_picture = path.suffix.lower() in (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
    return is_picture and path.is_file() and path.stat().st_size < _SNAPSHOT_BYTES


def _blank(_: str) -> None:
    return None


def _without_result(analysis: Analysis, path: Path, status: str, cause: str) -> dict[str, Any]:
    row = {"status": status, "error": cause}
    if "prediction" in analysis.columns:
        row |= {"prediction": UNDETERMINED, "reason": cause}
    return _entry(analysis, path, [row], message=cause)


def _entry(analysis: Analysis, path: Path, rows: list[Row], **shown: Any) -> dict[str, Any]:
    region = analysis.settings.get("region")
    last = {
        "mpp": None,
        "mpp_source": None,
        "model": analysis.settings.get("model"),
        "region": region and " ".join(map(str, region)),
        "version": __version__,
        "output": None,
        "error": None,
        "warnings": None,
    }
    first = {"file": readable(path)} | dict.fromkeys(analysis.columns)
    full = [first | {k: v for k, v in row.items() if k not in last} | last | row for row in rows]
    return {"kind": analysis.kind, "name": readable(path.name), "rows": full, **shown}


def run_cohort(
    analysis: Analysis,
    paths: Sequence[Path],
    output: Path,
    *,
    mpp: float | None,
    engine: dict[str, Any],
    progress: Callable[[str, float, int], None],
    say: Callable[[str], None],
    complain: Callable[[str], None],
) -> CohortResult:
    """``progress`` gets a slide's name, the slides done so far, and the slides in all."""
    paths = expand(paths, output)
    folder, entries, failures = OutputFolder(output), {}, 0
    targets = [Target(output, stem, analysis.kind) for stem in folder.claim(paths)]
    # Written first, so that not even a killed run leaves a summary that looks complete.
    waiting = {}
    for path, target in zip(paths, targets, strict=True):
        settings, revision = _conditions(analysis, path, mpp)
        if not ((old := target.earlier_record()) and old.is_finished(target, revision, settings)):
            cause = "Not analysed yet. If the command was stopped, run it again."
            waiting[target.key] = _without_result(analysis, path, "not finished", cause)
    folder.summarise(waiting, page=True)
    summarised = time.monotonic()
    pool = ThreadPoolExecutor(engine["workers"] or default_workers())
    try:
        # A snapshot is a tile or two and cannot keep the workers busy, so each takes its own.
        alone = Context(lambda *_: None, lambda _: None, {**engine, "workers": 1})
        started = {
            path: pool.submit(_analyse, analysis, path, mpp, target, alone)
            for path, target in zip(paths, targets, strict=True)
            if len(paths) >= _MANY and not engine["scheduler"] and _is_snapshot(path)
        }
        for number, (path, target) in enumerate(zip(paths, targets, strict=True)):
            name = readable(path.name)

            def step(done: int, total: int, number: int = number, name: str = name) -> None:
                progress(name, number + done / max(1, total), len(paths))

            step(0, 1)
            try:
                context = Context(step, lambda text: say(readable(text)), engine)
                own = started.get(path)
                record = own.result() if own else _analyse(analysis, path, mpp, target, context)
            except Exception as error:
                cause = readable(explain(error))
                complain(cause if name in cause else f"{name}: {cause}")
                failures += 1
                entry = _without_result(analysis, path, "failed", cause)
            else:
                say(f"{name}: {record.message}")
                shown: dict[str, Any] = {"message": record.message, "legend": record.legend}
                shown["tables"] = record.tables
                for warning in record.warnings:
                    say(f"Warning: {name}: {warning}")
                entry = _entry(analysis, path, record.rows, picture=target.picture.name, **shown)
            entries[target.key] = entry
            # Rewriting the summary takes longer as it grows, so it is done less often.
            if time.monotonic() - summarised > _SUMMARY_SECONDS + len(entries) / 100:
                folder.summarise(entries, page=False)
                summarised = time.monotonic()
    finally:
        pool.shutdown(cancel_futures=True)
        report = folder.summarise(entries, page=True) if entries else None
    return CohortResult(failures, report)
