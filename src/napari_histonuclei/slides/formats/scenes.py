"""Tell a file's scans (its scenes) from its label, macro and preview pictures."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...core.errors import HistonucleiError

_PREVIEW_WORDS = frozenset(
    ("label", "barcode", "macro", "overview", "thumbnail", "thumb", "preview", "slidepreview")
)
_FILLER_WORDS = frozenset(("image", "img", "photo", "slide", "mask"))
#: A picture this coarse (µm per pixel), beside a scan this many times finer, is its overview.
_OVERVIEW_MPP, _OVERVIEW_RATIO = 2.5, 4
#: A reduced copy is at least this many times smaller.
_LEAST_REDUCTION = 1.4


class StoredImage(NamedTuple):
    """What a file's metadata says of one of its images."""

    name: str
    width: int
    height: int
    mpp: float | None


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z]+", name.lower()))


def names_a_preview(name: str) -> bool:
    """Whether a name says "label", "macro image" or the like, and nothing else."""
    words = _words(name) - _FILLER_WORDS
    return bool(words) and words <= _PREVIEW_WORDS


def find_scans(path: Path, images: Sequence[StoredImage]) -> list[int]:
    """The positions of the images that are scans. A label can show a patient's name."""
    kept = [i for i, image in enumerate(images) if not names_a_preview(image.name)]
    if not kept:
        raise HistonucleiError(f"{path.name} holds only a label or a preview, and no scan.")
    # Converters start each name with the file's, which may itself hold one of the words.
    shared = set.intersection(*(_words(images[i].name) for i in kept))
    kept = [i for i in kept if not (_words(images[i].name) - shared) & _PREVIEW_WORDS] or kept
    kept = [i for i in kept if not any(_is_overview(images[i], images[other]) for other in kept)]
    copies = [i for i in kept if any(_is_reduced(images[i], images[other]) for other in kept)]
    # Levels come several at a time. One alone, with its own pixel size, may be other tissue.
    if len(copies) == 1 and images[copies[0]].mpp:
        return kept
    return [i for i in kept if i not in copies]


def _is_overview(image: StoredImage, scan: StoredImage) -> bool:
    if not image.mpp or not scan.mpp:
        return False
    return image.mpp >= max(_OVERVIEW_MPP, _OVERVIEW_RATIO * scan.mpp)


def _is_reduced(image: StoredImage, scan: StoredImage) -> bool:
    """Whether an image has the shape and pixel size of a scan's reduced copy."""
    reduction = scan.width / image.width
    same_shape = math.isclose(scan.height / reduction, image.height, abs_tol=2)
    if reduction < _LEAST_REDUCTION or not same_shape:
        return False
    if image.mpp and scan.mpp:
        return math.isclose(image.mpp / scan.mpp, reduction, rel_tol=0.02)
    is_level = abs(scan.width / round(reduction) - image.width) < 1
    return not image.mpp and (bool(scan.mpp) or is_level or not image.name)


def scene_names(names: Sequence[str]) -> tuple[str, ...]:
    """The file's names for its scenes, with a number for any that has none."""
    return tuple(name or f"Scene {number}" for number, name in enumerate(names, 1))


def require_scene(name: str, scene: int | None, count: int) -> None:
    """Refuse a scene that the file does not have."""
    if scene is not None and scene not in range(1, count + 1):
        held = "only one" if count == 1 else f"scenes 1 to {count}"
        raise HistonucleiError(f"{name} has no scene {scene}: it holds {held}.")
