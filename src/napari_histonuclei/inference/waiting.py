"""Lengths of time, in words."""

from __future__ import annotations

#: A slow detector says how long it will take, if that is longer than this.
LONG_SECONDS = 20


def describe_time(seconds: float) -> str:
    if seconds > 5400:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 60:.0f} min" if seconds > 90 else f"{5 * (seconds // 5 + 1):.0f} s"
