"""Run an analysis on many slides into a folder, in which one that is done is not redone."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ..analyses.result import PARTLY_UNREAD
from ..core.errors import explain
from ..inference.engine import default_workers
from ..slides.pixel_size import given_pixel_size
from .index import FAILED, NOT_FINISHED, Entry
from .one_slide import GivenMpp, SlideRun
from .output_folder import REPORT, SUMMARY, OutputFolder
from .records import Context, Record, SlideTask, Target, readable
from .result_files import withdraw
from .scenes import expand, scenes_of
from .slide_loop import Turn, each_slide

#: The tables are rewritten this often, and less often as they grow and take longer to write.
_SUMMARY_SECONDS = 5
_SUMMARY_SECONDS_PER_ENTRY = 0.01
#: A snapshot is a tile or two and cannot keep the workers busy. In a cohort of at least this
#: many, each worker takes its own.
_MANY_SLIDES = 8
_SNAPSHOT_BYTES = 1_000_000
_SNAPSHOT_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
#: A stated pixel size this close to the given one is not worth a remark.
_SAME_MPP_TOLERANCE = 0.05


class Listener(Protocol):
    """Hears how a cohort is going, always in the thread that runs it."""

    def progress(self, name: str, done: float, total: int) -> None:
        """Take the current slide's name, and the slides done and in all.

        Raising from here cancels the cohort. What is finished is kept, the tables are brought up
        to date, and the exception comes out of `run_cohort`.
        """

    def note(self, text: str) -> None:
        """Take a remark, such as that a file was set aside."""

    def finished(self, entry: Entry) -> None:
        """Take one slide's result with its warnings, or the cause of its failure."""


class CohortResult(NamedTuple):
    """This run's entries, in order, and where the whole folder's table and report are."""

    entries: list[Entry]
    summary: Path
    report: Path

    @property
    def failures(self) -> int:
        return sum(entry.failed for entry in self.entries)

    @property
    def partly_unread(self) -> int:
        return sum(entry.status == PARTLY_UNREAD for entry in self.entries)


def run_cohort(
    analysis: SlideTask,
    paths: Sequence[Path],
    output: Path,
    listener: Listener,
    *,
    mpp: float | None = None,
    override_mpp: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
) -> CohortResult:
    """Run an analysis on every scene of some slides, into a folder of results.

    Parameters
    ----------
    analysis
        What to run on each.
    paths
        Slides, and folders of them. A slide that has gone from such a folder leaves the tables.
    output
        The folder for the results. It may hold earlier ones, and other runs may share it.
    listener
        Hears of progress and results, and can cancel.
    mpp
        µm per pixel, for slides that state none.
    override_mpp
        Use ``mpp`` for every slide. That is always so if ``paths`` is a single slide.
    workers, scheduler
        The number of threads, or a Dask client.

    Returns
    -------
    CohortResult
    """
    if mpp is not None:
        given_pixel_size(mpp)  # refuses an impossible size before any result is touched
    slides = expand(paths, output)
    is_single_slide = len(paths) == 1 and slides == list(paths)
    given_mpp = GivenMpp(mpp, overrides=override_mpp or is_single_slide)

    folder = OutputFolder(output, listener.note)
    counted_before = folder.scene_counts()
    scenes = []
    for slide in slides:
        listener.progress(readable(slide.name), 0, len(slides))
        scenes += scenes_of(slide, counted_before)
    stems = folder.claim(scenes, analysis.kind, searched=[path for path in paths if path.is_dir()])
    runs = [
        SlideRun(analysis, scene, Target(output, stem, analysis.kind), given_mpp)
        for scene, stem in zip(scenes, stems, strict=True)
    ]
    engine = {"workers": workers, "scheduler": scheduler}
    entries = _Loop(runs, folder, engine, listener).run()
    return CohortResult(entries, folder.written[SUMMARY], folder.written[REPORT])


class _Loop:
    """Takes the slides in order, and keeps the folder's tables true as it goes."""

    def __init__(
        self,
        runs: Sequence[SlideRun],
        folder: OutputFolder,
        engine: Mapping[str, Any],
        listener: Listener,
    ) -> None:
        self._runs, self._folder, self._engine, self._listener = runs, folder, engine, listener
        self._entries: list[Entry] = []
        #: Snapshots that workers took, by position: each one's record to come, and its remarks.
        self._started: dict[int, tuple[Future[Record], list[str]]] = {}
        self._sizes_kept = 0

    def run(self) -> list[Entry]:
        # Written first, so that not even a killed run leaves a summary that looks complete.
        waiting = [_not_finished(run) for run in self._runs if not _is_finished(run)]
        has_report = any(self._folder.path.glob("report*.html"))
        self._folder.summarise(waiting, with_report=has_report)
        summarised, summarised_at = 0, time.monotonic()
        pool = ThreadPoolExecutor(self._engine["workers"] or default_workers())
        try:
            self._start_snapshots(pool)
            names = [run.scene.name for run in self._runs]
            for entry in each_slide(names, self._listener.progress, self._entry, self._failed):
                self._entries.append(entry)
                self._listener.finished(entry)
                pause = _SUMMARY_SECONDS + _SUMMARY_SECONDS_PER_ENTRY * len(self._entries)
                if time.monotonic() - summarised_at > pause:
                    self._folder.summarise(self._entries[summarised:], with_report=False)
                    summarised, summarised_at = len(self._entries), time.monotonic()
        finally:
            pool.shutdown(cancel_futures=True)
            self._folder.summarise(self._entries[summarised:], with_report=True)
        if self._sizes_kept:
            self._listener.note(
                f"The given pixel size was not used for {self._sizes_kept} of the slides, which "
                "state another. --override-mpp uses it for all."
            )
        return self._entries

    def _start_snapshots(self, pool: ThreadPoolExecutor) -> None:
        if len(self._runs) < _MANY_SLIDES or self._engine["scheduler"]:
            return
        alone = Context(lambda done, total: None, lambda text: None, {**self._engine, "workers": 1})
        for position, run in enumerate(self._runs):
            if _is_snapshot(run.scene.path):
                remarks: list[str] = []
                self._started[position] = pool.submit(run.run, alone, remarks.append), remarks

    def _entry(self, turn: Turn) -> Entry:
        """Finish one slide, and turn its result into an entry."""
        run = self._runs[turn.position]
        record = self._record(turn, run)
        given_mpp = run.mpp.value
        if given_mpp and record.mpp:
            self._sizes_kept += not math.isclose(given_mpp, record.mpp, rel_tol=_SAME_MPP_TOLERANCE)
        return Entry.of_result(run.analysis, run.scene, run.target, record)

    def _record(self, turn: Turn, run: SlideRun) -> Record:
        if turn.position not in self._started:
            return run.run(Context(turn.part(), self._note, self._engine), self._note)
        future, remarks = self._started.pop(turn.position)
        try:
            return future.result()
        finally:
            for remark in remarks:
                self._note(remark)

    def _failed(self, turn: Turn, error: Exception) -> Entry:
        run, cause = self._runs[turn.position], readable(explain(error))
        # A slide that is only out of reach keeps its files, which may be right when it is back.
        if run.scene.revision and withdraw(run.target, self._note):
            self._note(f"The last result of {run.scene.name} now has .earlier in its files' names.")
        return Entry.without_result(run.analysis, run.scene, run.target, FAILED, cause)

    def _note(self, text: str) -> None:
        self._listener.note(readable(text))


def _is_finished(run: SlideRun) -> bool:
    with suppress(Exception):  # its own turn will name the cause
        return run.finished_record() is not None
    return False


def _not_finished(run: SlideRun) -> Entry:
    cause = "Not analysed yet. If the command was stopped, run it again."
    return Entry.without_result(run.analysis, run.scene, run.target, NOT_FINISHED, cause)


def _is_snapshot(path: Path) -> bool:
    with suppress(OSError):
        return path.suffix.lower() in _SNAPSHOT_SUFFIXES and path.stat().st_size < _SNAPSHOT_BYTES
    return False
