"""Messages and progress in the terminal."""

from __future__ import annotations

import functools
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from ..errors import HistonucleiError, explain


def report(error: BaseException) -> None:
    typer.echo(f"Error: {explain(error)}", err=True)


def plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Bad input ends a command with one line and status 1, not with a traceback."""

    @functools.wraps(command)
    def guarded(*args: Any, **kwargs: Any) -> None:
        logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # we report damage ourselves
        try:
            command(*args, **kwargs)
        except (HistonucleiError, OSError, MemoryError) as error:
            report(error)
            raise typer.Exit(1) from error

    return guarded


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[..., None]]:
    """Yield a callback that takes the work done and the work in all."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(label), total=None)
        yield lambda done, total, *_: bar.update(task, completed=done, total=total)
