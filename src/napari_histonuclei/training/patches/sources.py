"""Labelled patches from whatever is given: outlined nuclei, images by class, or painted slides."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from pathlib import Path

import numpy as np

from ...core.classes import NO_CLASS, find_class
from ...core.errors import HistonucleiError
from ...models.patches.sdae import PatchClassifier
from ...slides.formats.opening import is_slide_folder
from ...slides.slide import Slide, open_slide
from ...study.folder import StudyFolder
from ...study.loading import read_state
from ...study.strokes import Strokes
from ..datasets import read_dataset, select_split, without_test_patients
from ..subtype.cases import Case, check_cases, read_cases
from .sets import (
    ANONYMOUS,
    NUCLEUS_CLASSES,
    Patches,
    image_patches,
    nucleus_patches,
    stroke_patches,
)

#: Patches for training, in all, and for testing, from each image.
_FOR_TRAINING, _FOR_TESTING = 400_000, 20_000

Progress = Callable[[int, int], None]


class Source(Enum):
    OUTLINES = "outlined nuclei"
    CLASSES = "images by class"
    STROKES = "painted slides"


def source_of(paths: Sequence[Path]) -> Source:
    def one(path: Path) -> Source:
        if not path.exists():
            raise HistonucleiError(f"{path} does not exist.")
        if path.is_file() or is_slide_folder(path):
            return Source.STROKES
        return (
            Source.OUTLINES
            if (path / "images").is_dir() and (path / "points").is_dir()
            else Source.CLASSES
        )

    if len(sources := sorted({*map(one, paths)}, key=str)) > 1:
        raise HistonucleiError(f"Give {sources[0].value} or {sources[1].value}, not both.")
    return sources[0]


def painted_slide(path: Path, mpp: float | None) -> tuple[Slide, Strokes]:
    """A slide, with the strokes that were painted on it in the viewer."""
    slide = open_slide(path, mpp=mpp)
    state = read_state(StudyFolder.current().work_file(slide), slide, with_results=False)
    strokes, typed = state.strokes_to_learn(), state.typed_mpp
    if not strokes.chunks:
        raise HistonucleiError(f"Nothing is painted on {slide.name}. Paint it in Classify patches.")
    return slide.with_mpp(typed) if typed and not mpp else slide, strokes


def _of_cases(
    cases: Sequence[Case], classes: Sequence[str], model_mpp: float, count: int, progress: Progress
) -> Iterator[Patches]:
    for done, case in enumerate(cases, 1):
        pixels = image_patches(case.open(), model_mpp, count, seed=done)
        labels = np.full(len(pixels), find_class(classes, case.label))
        yield Patches(case.dataset, case.patient or ANONYMOUS + case.digest, pixels, labels)
        progress(done, len(cases))


def patches_to_learn(
    folders: Sequence[Path], model_mpp: float, mpp: float | None, progress: Progress
) -> tuple[list[Patches], tuple[str, ...], list[str]]:
    """Patches from labelled folders, their classes, and notes on what was left out."""
    if source_of(folders) is Source.CLASSES:
        cases, notes = check_cases(
            without_test_patients([c for folder in folders for c in read_cases(folder, mpp=mpp)])
        )
        classes = tuple(sorted({case.label for case in cases}))
        each = _FOR_TRAINING // max(1, len(cases)) + 1
        return [*_of_cases(cases, classes, model_mpp, each, progress)], classes, notes
    images = without_test_patients([i for folder in folders for i in read_dataset(folder, mpp=mpp)])
    sets = []
    for image in images:
        sets.append(nucleus_patches(image, model_mpp, _FOR_TRAINING // len(images) + 1))
        progress(len(sets), len(images))
    return sets, NUCLEUS_CLASSES, []


def patches_to_test(
    model: PatchClassifier, data: Path, split: str | None, mpp: float | None, progress: Progress
) -> Iterator[Patches]:
    card, source = model.card, source_of([data])

    def require(names: Sequence[str]) -> None:
        unknown = [name for name in names if find_class(card.classes, name) == NO_CLASS]
        if unknown or model.settings.standardised != (source is Source.OUTLINES):
            raise HistonucleiError(
                f"{card.name} cannot be measured on these {source.value}: its classes are "
                f"{', '.join(card.classes)}."
            )

    if source is Source.OUTLINES:
        require(NUCLEUS_CLASSES)
        _, images = select_split(read_dataset(data, mpp=mpp), split)
        for done, image in enumerate(images, 1):
            yield nucleus_patches(image, card.mpp, _FOR_TESTING)
            progress(done, len(images))
    elif source is Source.CLASSES:
        cases, _ = check_cases(select_split(read_cases(data, mpp=mpp), split)[1])
        require([case.label for case in cases])
        yield from _of_cases(cases, card.classes, card.mpp, _FOR_TESTING // 50, progress)
    else:
        slide, strokes = painted_slide(data, mpp)
        require(strokes.used_classes())
        yield stroke_patches(slide, strokes, card.classes, card.mpp)
