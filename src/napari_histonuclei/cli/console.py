"""Messages and progress in the terminal."""

from __future__ import annotations

import functools
import io
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperGroup

from ..core.errors import HistonucleiError, explain
from ..core.progress import describe_time

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

#: A log gets a line of progress this often.
_LOG_SECONDS = 15
#: The time left is not estimated from less work than this.
_LEAST_SECONDS_TO_ESTIMATE = 2


class CommandGroup(TyperGroup):
    """Makes sure that any text can be printed, before even the help is."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # On Windows, redirected output is in the local code page, which may lack Ł, ² or µ.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        return super().main(*args, **kwargs)


def complain(text: str) -> None:
    """Print an error."""
    print(f"Error: {text}", file=sys.stderr, flush=True)


def warn(text: str) -> None:
    """Print a reason to doubt a result."""
    print(f"Warning: {text}", file=sys.stderr, flush=True)


def plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Make bad input end a command with one line and status 1, not with a traceback."""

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

    def __init__(self, bar: Progress | None) -> None:
        self._bar = bar
        self._task: TaskID | None = None
        self._total: float | None = None
        self._started = self._logged = time.monotonic()

    def show(self, label: str, done: float, total: float) -> None:
        """Show the work done and the work in all."""
        now = time.monotonic()
        if total != self._total:  # another stage
            self._total, self._started = total, now
        spent = now - self._started
        known = done > 0 and total > 0 and spent > _LEAST_SECONDS_TO_ESTIMATE
        left = f"about {describe_time(spent * (total - done) / done)} left" if known else ""
        if self._bar:
            if self._task is None:
                self._task = self._bar.add_task("", left="")
            self._bar.update(self._task, description=label, completed=done, total=total, left=left)
        elif left and now - self._logged > _LOG_SECONDS:
            self._logged = now
            typer.echo(f"{label}: {done / total:.0%}, {left}.", err=True)

    def counter(self, label: str) -> Callable[..., None]:
        """Return a callback that takes the work done and the work in all."""
        return lambda done, total, *_: self.show(label, done, total)

    def say(self, text: str) -> None:
        print(text, flush=True)  # rich lifts what is printed above the bar


@contextmanager
def progress_bar() -> Iterator[ProgressBar]:
    """Yield a bar that is cleared when the block ends."""
    if not sys.stderr.isatty():
        yield ProgressBar(None)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[left]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        yield ProgressBar(bar)
