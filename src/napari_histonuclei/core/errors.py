"""The errors that users are meant to read."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class HistonucleiError(ValueError):
    """A problem with the input, stated in plain words."""


class UnknownPixelSizeError(HistonucleiError):
    """The slide does not say how large its pixels are."""


class FileInUseError(HistonucleiError):
    """A file cannot be replaced or renamed, most often because another program has it open."""


def explain(error: BaseException) -> str:
    """Put an error into one line for a widget or the terminal."""
    if isinstance(error, HistonucleiError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close other programs and try again."
    return f"Something unexpected went wrong ({type(error).__name__}: {error})"


def first_problem(error: ValidationError) -> str:
    """Name the first thing wrong with a structured file, with the field that holds it."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    return f"{problem['loc'][0]}: {message}" if problem["loc"] else message
