"""List the scans in a TIFF, and open one of them."""

from __future__ import annotations

import math
from pathlib import Path
from typing import NamedTuple

import tifffile

from ...core.warnings import ResultWarning
from ..pixel_size import adopt_pixel_size
from .focus import sample_planes, sharpest, show_one_field
from .own_outputs import OUR_RESULT, is_our_tiff
from .refusals import damaged
from .scenes import StoredImage, find_scans, require_scene, scene_names
from .tiff import OpenTiff, TiffSource
from .tiff_level import count_planes, is_focus_stack
from .tiff_metadata import ImageFacts, image_facts


class _Plane(NamedTuple):
    series: tifffile.TiffPageSeries
    facts: ImageFacts
    number: int

    @property
    def size(self) -> tuple[int, int]:
        return self.series.keyframe.imagewidth, self.series.keyframe.imagelength


class _Scene(NamedTuple):
    plane: _Plane
    warnings: tuple[ResultWarning, ...] = ()
    #: It comes first among scenes of its size. Saved work is filed by this choice.
    preferred: bool = True


def open_tiff(path: Path, scene: int | None) -> TiffSource:
    """Open a scene, or the largest if none is given."""
    tiff = OpenTiff(path)
    try:
        return _open_scene(tiff, scene)
    except BaseException:
        tiff.close()  # or the error's traceback would keep the file locked on Windows
        raise


def _open_scene(tiff: OpenTiff, scene: int | None) -> TiffSource:
    scenes = [one for pile in _piles(tiff) for one in _scenes_in(tiff, pile)]
    require_scene(tiff.path.name, scene, len(scenes))
    ranks = [(math.prod(one.plane.size), one.preferred) for one in scenes]
    largest = ranks.index(max(ranks)) + 1
    plane, warnings, _ = scenes[(scene or largest) - 1]
    source = TiffSource(tiff, *plane)
    source.scene_names = scene_names([one.plane.facts.name for one in scenes])
    source.scene, source.default_scene = scene or largest, largest
    source.warnings = warnings
    adopt_pixel_size(
        source,
        plane.facts.pixel_size,
        second=plane.facts.second_pixel_size,
        magnification=plane.facts.magnification,
        # A writer that knows another scene's size knows this one's.
        may_be_placeholder=plane.facts.size_is_required
        and all(one.plane.facts.pixel_size == plane.facts.pixel_size for one in scenes),
    )
    if is_our_tiff(tiff.file):
        source.unsuitable = OUR_RESULT
    return source


def _piles(tiff: OpenTiff) -> list[list[_Plane]]:
    """The planes of the file's scans, in piles that might each be a focus stack."""
    if not tiff.file.series:
        raise damaged(tiff.path)
    facts = image_facts(tiff.file)
    firsts = [_Plane(series, one, 0) for series, one in zip(tiff.file.series, facts, strict=True)]
    images = [
        StoredImage(one.facts.name, *one.size, size.mpp if (size := one.facts.pixel_size) else None)
        for one in firsts
    ]
    scans = [firsts[i] for i in find_scans(tiff.path, images)]
    largest = max(scans, key=lambda one: math.prod(one.size))
    piles: list[list[_Plane]] = []
    for scan in scans:
        if scan is not largest and _is_attachment(scan, largest):
            continue
        planes = [scan._replace(number=number) for number in range(count_planes(scan.series))]
        last = piles[-1][0] if piles else None
        # Pages that were written one by one come as a series each.
        if (
            last
            and scan.series.kind != "ome"
            and (last.facts, last.size) == (scan.facts, scan.size)
        ):
            piles[-1] += planes
        else:
            piles.append(planes)
    return piles


def _is_attachment(image: _Plane, scan: _Plane) -> bool:
    """Whether an image with no telling name is stored as labels are, and not as the scan is."""
    page = image.series.keyframe
    if image.series.kind == "ome":
        return bool(scan.facts.pixel_size and not image.facts.pixel_size and not page.is_tiled)
    return (
        bool(page.is_reduced or page.is_mask)
        or (scan.series.keyframe.is_tiled and not page.is_tiled)
        or bool(scan.facts.pixel_size and not image.facts.pixel_size)
    )


def _scenes_in(tiff: OpenTiff, pile: list[_Plane]) -> list[_Scene]:
    """One scene for each field that a pile shows, in its sharpest plane."""
    if len(pile) == 1 or TiffSource(tiff, *pile[0]).unsuitable:
        return [_Scene(pile[len(pile) // 2])]
    samples = sample_planes(len(pile), lambda at: TiffSource(tiff, *pile[at]))
    if is_focus_stack(pile[0].series) and pile[0].series is pile[-1].series:
        return [_Scene(pile[sharpest(samples)])]
    fields = [[0]]
    for at in range(1, len(pile)):
        if not show_one_field(samples[at - 1], samples[at]):
            fields.append([])
        fields[-1].append(at)
    preferred = len(pile) // 2 if "Z" in pile[0].series.axes else 0
    scenes = []
    for field in fields:
        best = field[sharpest([samples[at] for at in field])]
        text = (
            f"Pages {field[0] + 1} to {field[-1] + 1} seem to show one field, as in a focus "
            f"stack. Only the sharpest, page {best + 1}, is used."
        )
        warnings = (ResultWarning("focus", text),) if len(field) > 1 else ()
        scenes.append(_Scene(pile[best], warnings, preferred in field))
    return scenes
