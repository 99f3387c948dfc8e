"""What a file's metadata says that its channels are."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .. import colour

_DYE = re.compile(
    r"dapi|hoechst|fitc|tritc|texas ?red|rhodamine|alexa|opal|fluor|cherry|draq|sytox|pan-?ck"
    r"|(?<![a-z])(e?[gyrc]fp|cy ?\d|af ?\d{3}|cd\d+|atto ?\d+)",
    re.IGNORECASE,
)
_PRIMARIES = ({"r", "red"}, {"g", "green"}, {"b", "blue"})
IN_ORDER = (0, 1, 2)


class Channel(NamedTuple):
    """One channel that is stored apart from the others."""

    name: str = ""
    #: The red, green and blue in which it is to be shown.
    shown_as: tuple[int, ...] = ()
    #: The file gives its dye, its emitted light or its means of contrast.
    fluorescent: bool = False


def channel_problem(count: int, channels: Sequence[Channel] = ()) -> str | None:
    """Why an image with these channels is not brightfield colour, if it is not."""
    if any(channel.fluorescent or _DYE.search(channel.name) for channel in channels):
        return colour.FLUORESCENCE
    return None if count in (3, 4) else colour.GREYSCALE if count == 1 else colour.FLUORESCENCE


def colour_order(channels: Sequence[Channel]) -> tuple[int, ...]:
    """Which channels hold red, green and blue, by their names or else their display colours."""
    for primary_of in (_named_primary, _shown_primary):
        primaries = [primary_of(channel) for channel in channels]
        if len(primaries) == len(IN_ORDER) and set(primaries) == set(IN_ORDER):
            return tuple(primaries.index(primary) for primary in IN_ORDER)
    return IN_ORDER


def _named_primary(channel: Channel) -> int | None:
    words = set(re.findall("[a-z]+", channel.name.lower()))
    return _only([bool(words & names) for names in _PRIMARIES])


def _shown_primary(channel: Channel) -> int | None:
    return _only([value > 127 for value in channel.shown_as])


def _only(flags: list[bool]) -> int | None:
    return flags.index(True) if sum(flags) == 1 else None
