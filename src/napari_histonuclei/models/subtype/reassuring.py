"""Recognise the names of classes that tell a reader there is no cancer.

A name that is wrongly taken for one is only given less readily, so the lists lean towards more.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

_DISEASE = "tum|canc|malig|neopla|carcin|lesion|metasta|dyspla|diseas|patholog|atypi"
_HARMLESS = (
    r"\b(benig|benin|gutartig|normal|healthy|gesund|unremarkable|reactive|control|nilm"
    r"|fibroadenom|adenosis|fibrocystic|na?ev[ui])"
)
_ABSENT = rf"\b(no[nt]?|without|free of|keine?|sans|sin) ?({_DISEASE})|({_DISEASE})\w* ?fre[ei]"
_NEGATIVE = r"\bneg(ati\w*)?\b"
#: Subtypes of cancer, and denials, that hold one of those words.
_NOT_HARMLESS = r"\b(no[nt]|ab) (benig|normal|healthy)|\bnormal (breast )?like"
_RECEPTOR = r"\b(triple|er|pr|hr|her|receptor)\b"


def _words(name: str) -> str:
    """Lower-case words without accents, whatever parted them: "NonTumour_2" gives "non tumour"."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    parted = re.sub("(?<=[a-z])(?=[A-Z])", " ", plain)
    return " ".join(re.findall("[a-z]+", parted.lower()))


def is_reassuring(name: str) -> bool:
    """Whether a name means benign, normal, negative or free of tumour."""
    words = _words(name)
    if re.search(_NOT_HARMLESS, words):
        return False
    if re.search(_HARMLESS, words) or re.search(_ABSENT, words):
        return True
    if words in ("norm", "ben"):  # as public sets abbreviate them
        return True
    return bool(re.search(_NEGATIVE, words)) and not re.search(_RECEPTOR, words)


def reassuring_names(classes: Sequence[str], groups: Sequence[str] = ()) -> set[str]:
    """Find the reassuring classes and groups. ``groups`` gives each class's, or is empty.

    A class in a reassuring group is one too, and so is a group that holds no other kind of class.
    """
    names = {name for name in (*classes, *groups) if is_reassuring(name)}
    pairs = list(zip(classes, groups, strict=False))
    names |= {name for name, group in pairs if is_reassuring(group)}
    mixed_groups = {group for name, group in pairs if name not in names}
    return names | (set(groups) - mixed_groups)
