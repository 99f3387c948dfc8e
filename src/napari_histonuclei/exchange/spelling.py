"""Treat the spellings of a name as one: people vary letter case and spaces, and systems accents."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence


def composed(name: str) -> str:
    """Use plain spaces, and one character for each accented letter, where macOS uses two."""
    return unicodedata.normalize("NFC", name).replace("\u00a0", " ")


def name_key(name: str) -> str:
    """Reduce a name to what is compared."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def first_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the first of its spellings."""
    first: dict[str, str] = {}
    return {name: first.setdefault(name_key(name), composed(name)) for name in names}


def one_spelling(names: Sequence[str]) -> list[str]:
    """Spell each name in its commonest way."""
    spellings = first_spellings(name for name, _ in Counter(names).most_common())
    return [spellings[name] for name in names]
