"""Quantities in words."""

from __future__ import annotations


def describe_area(mm2: float) -> str:
    """Give an area with its unit, which is µm² for a small one."""
    if mm2 < 0.01:
        return f"{mm2 * 1e6:,.0f} µm²"
    return f"{mm2:,.1f} mm²" if mm2 >= 10 else f"{mm2:.3g} mm²"


def describe_count(count: int, one: str, many: str | None = None) -> str:
    """Give "1 slide" or "2 slides". ``many`` is for a plural that is not made with an s."""
    return f"1 {one}" if count == 1 else f"{count:,} {many or one + 's'}"


def describe_share(share: float) -> str:
    """Give a percentage that is never rounded up to 100% or down to 0%."""
    if 0 < share < 0.01:
        return "under 1%"
    is_nearly_all = 0.99 < share < 1 - 1e-11
    return "99%" if is_nearly_all else f"{share:.0%}"
