"""Messages and progress in the terminal."""

from __future__ import annotations

import functools
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from ..core.errors import HistonucleiError, explain

_LOG_SECONDS = 15


def complain(text: str) -> None:
    print(f"Error: {text}", file=sys.stderr, flush=True)


def plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Bad input ends a command with one line and status 1, not with a traceback."""

    @functools.wraps(command)
    def guarded(*args: Any, **kwargs: Any) -> None:
        logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # we report damage ourselves
        try:
            command(*args, **kwargs)
        except (HistonucleiError, OSError, MemoryError) as error:
            complain(explain(error))
            raise typer.Exit(1) from error

    return guarded


class ProgressBar:
    """A bar with the time left on a terminal, and a line now and then in a log."""

    def __init__(self, bar: Any) -> None:
        self._bar, self._task = bar, None
        self._total: float | None = None
        self._started = self._logged = time.monotonic()

    def show(self, label: str, done: float, total: float) -> None:
        from ..core.progress import describe_time

        now = time.monotonic()
        if total != self._total:  # another stage
            self._total, self._started = total, now
        spent = now - self._started
        known = done > 0 and total > 0 and spent > 2
        left = f"about {describe_time(spent * (total - done) / done)} left" if known else ""
        if self._bar:
            if self._task is None:
                self._task = self._bar.add_task("", left="")
            self._bar.update(self._task, description=label, completed=done, total=total, left=left)
        elif left and now - self._logged > _LOG_SECONDS:
            self._logged = now
            typer.echo(f"{label}: {done / total:.0%}, {left}.", err=True)

    def counter(self, label: str) -> Callable[..., None]:
        """A callback that takes the work done and the work in all."""
        return lambda done, total, *_: self.show(label, done, total)

    def say(self, text: str) -> None:
        print(text, flush=True)  # rich lifts what is printed above the bar


@contextmanager
def progress_bar() -> Iterator[ProgressBar]:
    if not sys.stderr.isatty():
        yield ProgressBar(None)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    label, left = (
        TextColumn(f"{{task.{n}}}", markup=False) for n in ("description", "fields[left]")
    )
    with Progress(
        *(label, BarColumn(), TaskProgressColumn(), left),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        yield ProgressBar(bar)
