"""What the product could not decide, carried with a result to wherever that result is shown."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import NamedTuple

from .wording import describe_area


class HistonucleiWarning(UserWarning):
    """Issued in Python when a result may be wrong for a reason that a person should check."""


class ResultWarning(NamedTuple):
    """A reason to doubt a result, in whole sentences that a pathologist can act on."""

    #: What it is about, such as "pixel size", "blur", "pen", "focus" or "unread".
    topic: str
    text: str
    #: The likely µm per pixel, if the warning is that the pixel size seems wrong.
    suggested_mpp: float | None = None

    def __str__(self) -> str:
        return self.text


def unread_warning(unread_mm2: float) -> ResultWarning:
    """Say how much of a slide could not be read."""
    text = f"The file is damaged or out of reach: {describe_area(unread_mm2)} could not be read."
    return ResultWarning("unread", text)


def join_warnings(found: Iterable[ResultWarning]) -> str:
    """Join warnings into one text for a table's cell, which is empty when there are none."""
    return " ".join(dict.fromkeys(warning.text for warning in found))


def issue_warnings(slide_name: str, found: Iterable[ResultWarning], *, callers: int = 1) -> None:
    """Pass warnings to Python's own mechanism, as coming from so many ``callers`` further up."""
    for warning in found:
        warnings.warn(f"{slide_name}: {warning.text}", HistonucleiWarning, stacklevel=2 + callers)
