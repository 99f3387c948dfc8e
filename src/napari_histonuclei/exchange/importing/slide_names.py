"""Tell which slide a file, or a row of a table, is for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from ...core.errors import HistonucleiError
from ...slides.formats.opening import SUFFIXES
from ...slides.slide import Slide
from ..spelling import composed

#: The endings of the files that can be imported. Each may also be followed by .gz.
IMPORT_SUFFIXES = (
    *(".geojson", ".json", ".xml", ".annotations", ".roi"),
    *(".csv", ".tsv", ".txt", ".parquet", ".zip"),
)
_SLIDE_ENDING = rf"(?:\.ome)?(?:{'|'.join(map(re.escape, sorted(SUFFIXES)))})"
_IMPORT_ENDING = rf"(?:{'|'.join(map(re.escape, IMPORT_SUFFIXES))})"
#: A file's name, then what QuPath or Fiji adds: " - Scene #1", " (RGB)" or "-(Colour_1)".
_FILE_IN_TITLE = re.compile(rf"(.*?{_SLIDE_ENDING})(?:$| |-\()")
_MOST_NAMES_SHOWN = 5


class OtherSlideError(HistonucleiError):
    """A table does not say which of its rows, if any, are for this slide.

    Attributes
    ----------
    images : tuple of str
        The images to choose from. Give one to ``read_annotations`` as ``image`` to take its rows.
    """

    def __init__(self, message: str, images: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.images = tuple(images)


def _folded(name: str) -> str:
    return composed(name).casefold().strip()


def _file_in(title: str) -> str:
    """Take the file's name from an image's title or path, written on any system."""
    folded = _folded(title)
    match = _FILE_IN_TITLE.match(folded)
    return PureWindowsPath(match[1] if match else folded).name


def _stem(file_name: str) -> str:
    return re.sub(rf"{_SLIDE_ENDING}$", "", file_name)


def is_image_name(text: str) -> bool:
    return bool(_FILE_IN_TITLE.match(_folded(text)))


def names_of_slide(images: Sequence[str], slide: Slide) -> list[str]:
    """Pick the images that are this slide: by its name, its file's, or that without the ending."""
    file = _folded(slide.path.name if slide.path else slide.name)
    by_name = [image for image in images if _folded(image) == _folded(slide.name)]
    by_file = [image for image in images if _file_in(image) == file]
    by_stem = [image for image in images if _stem(_file_in(image)) == _stem(file)]
    return by_name or by_file or by_stem


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def choose_image(images: Sequence[str], slide: Slide, file_name: str, chosen: str | None) -> str:
    """Find this slide among a table's images, unless the caller has ``chosen`` one."""
    own = names_of_slide(images, slide) if chosen is None else [i for i in images if i == chosen]
    if len(own) == 1:
        return own[0]
    if chosen is None and slide.path is None and len(images) == 1:
        return images[0]  # an array has no name to compare
    if own:
        problem = f"lists several images that could be {slide.name}: {_listed(own)}"
    elif len(images) == 1:
        problem = f"is for {images[0]}, not for {chosen or slide.name}"
    else:
        problem = f"lists several images, and none is {chosen or slide.name}: {_listed(images)}"
    raise OtherSlideError(f"{file_name} {problem}.", own or images)


def files_named_after(slide_name: str, file_names: Sequence[str]) -> list[str]:
    """Pick the importable files that bear a slide's name.

    Those with the slide's own ending come first, since case.svs and case.ndpi may be two slides.
    """
    slide_file = _folded(slide_name)
    stem = _stem(slide_file)
    for name in (slide_file, slide_file.removesuffix(Path(slide_file).suffix), stem):
        pattern = rf"{re.escape(name)}(?:\.regions)?{_IMPORT_ENDING}(?:\.gz|\.zip)?"
        if named := [file for file in file_names if re.fullmatch(pattern, _folded(file))]:
            return named
        if stem == slide_file:  # a folder's name has no ending, whatever dots it holds
            break
    return []


def regions_file_for(folder: str | Path, slide_path: str | Path) -> Path:
    """Find the file in ``folder`` that is named after a slide.

    For case.svs it may be case.geojson, case.svs.geojson or case.regions.geojson, in any letter
    case and with any ending that can be imported.
    """
    folder, slide_name = Path(folder), Path(slide_path).name
    if not folder.is_dir():
        raise HistonucleiError(f"{folder} is not a folder.")
    file_names = sorted(file.name for file in folder.iterdir() if file.is_file())
    named = files_named_after(slide_name, file_names)
    if not named:
        raise HistonucleiError(
            f"{folder} has no file of regions for {slide_name}. Name it after the slide, such as "
            f"{Path(slide_name).stem}.geojson."
        )
    if len(named) > 1:
        raise HistonucleiError(
            f"{folder} has several files of regions for {slide_name}: {_listed(named)}. Keep one."
        )
    return folder / named[0]
