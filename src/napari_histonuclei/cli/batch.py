"""Run a cohort in the terminal, and end the command with a status that says how it went."""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from ..core.errors import HistonucleiError
from .console import ProgressBar, complain, progress_bar, warn

if TYPE_CHECKING:
    from ..cohort.index import Entry

#: Exit statuses. Status 2 is for a mistake in the command itself.
_SOME_FAILED, SOME_PARTLY_UNREAD = 1, 3


class _Terminal:
    """Shows what a cohort reports, as its `Listener`."""

    def __init__(self, bar: ProgressBar) -> None:
        self._bar = bar

    def progress(self, name: str, done: float, total: int) -> None:
        self._bar.show(name, done, total)

    def note(self, text: str) -> None:
        self._bar.say(text)

    def finished(self, entry: Entry) -> None:
        named = f"{entry.name}: {entry.message}"
        if entry.failed:
            complain(entry.message if entry.name in entry.message else named)
        else:
            self._bar.say(named)
        for warning in entry.warnings:
            warn(f"{entry.name}: {warning}")


def quick_start(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command import the libraries of a cohort without collecting garbage meanwhile.

    They make hundreds of thousands of lasting objects, and searching those again and again takes
    longer than analysing a snapshot. A program that has pandas already is left alone.
    """

    @functools.wraps(command)
    def started(*args: Any, **kwargs: Any) -> None:
        if "pandas" not in sys.modules and gc.isenabled():
            gc.disable()
            try:
                import_module("..cohort.outputs", __package__)
                gc.freeze()
            finally:
                gc.enable()
        command(*args, **kwargs)

    return started


def run_batch(
    analysis: Any,
    slides: list[Path],
    output: Path,
    mpp: float | None,
    override_mpp: float | None,
    workers: int | None,
    scheduler: str | None,
) -> NoReturn:
    """Run a `SlideTask` on the slides, with the options that every such command has, and exit."""
    # Imported here, so that --help need not wait for them.
    from ..cohort.run import run_cohort
    from ..inference.engine import connected

    if mpp is not None and override_mpp is not None:
        raise HistonucleiError("Give either --mpp or --override-mpp, not both.")
    with connected(scheduler) as cluster, progress_bar() as bar:
        result = run_cohort(
            analysis,
            slides,
            output,
            _Terminal(bar),
            mpp=mpp if override_mpp is None else override_mpp,
            override_mpp=override_mpp is not None,
            workers=workers,
            scheduler=cluster,
        )
    if result.partly_unread:
        warn(f"{result.partly_unread} of the slides could be read only in part.")
    typer.echo(f"Table: {result.summary}")
    typer.echo(f"Pictures and counts: {result.report}")
    if result.failures:
        raise typer.Exit(_SOME_FAILED)
    raise typer.Exit(SOME_PARTLY_UNREAD if result.partly_unread else 0)
