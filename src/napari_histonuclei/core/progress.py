"""Reports of progress, and lengths of time in words."""

from __future__ import annotations

from collections.abc import Callable

#: Called with the work done and the work in all. Raising from it cancels the work.
Progress = Callable[[int, int], None]
#: A slow detector says how long it will take, if that is longer than this.
LONG_SECONDS = 20


def describe_time(seconds: float) -> str:
    if seconds > 5400:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 60:.0f} min" if seconds > 90 else f"{5 * (seconds // 5 + 1):.0f} s"
