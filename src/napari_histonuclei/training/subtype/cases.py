"""Folders of images that each have one class."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.errors import HistonucleiError, explain
from ...exchange.spelling import one_spelling
from ...inference.engine import default_workers
from ...slides.formats.opening import find_slides
from ...slides.slide import Slide, open_slide
from ...slides.source import UNREADABLE
from ..index import index_file, read_index, split_named
from .breakhis import parse_name

_HASHED_WHOLE = 4_000_000


@dataclass(frozen=True)
class Case:
    dataset: str
    file: Path
    label: str
    #: Each is empty, or None, if it was not given. A group is a coarser class.
    patient: str = ""
    group: str = ""
    mpp: float | None = None
    split: str = ""
    #: These two are known once the file has been checked.
    short_side: int = 0
    digest: str = ""

    def open(self) -> Slide:
        return open_slide(self.file, mpp=self.mpp)


def _from_index(path: Path, dataset: str) -> list[Case]:
    index = read_index(path, ["file", "class"])
    files = [path.parent / file.replace("\\", "/") for file in index.filled("file")]
    labels, groups = index.filled("class"), index.filled("group")
    index.filled(index.patient_column)  # the folds are by patient for all images, or for none
    rows = zip(files, labels, index.patients, groups, index.mpps, index.splits, strict=True)
    return [Case(dataset, *row) for row in rows]


def _from_files(folder: Path, dataset: str) -> list[Case]:
    places = {file: file.relative_to(folder).parts for file in find_slides(folder)}
    places = {file: parts for file, parts in places.items() if "__MACOSX" not in parts}
    named = {file: name for file in places if (name := parse_name(file))}
    if len(named) > len(places) / 2:
        if strays := [file for file in places if file not in named]:
            raise HistonucleiError(f"{strays[0]} is not named like the BreaKHis images beside it.")
        return [Case(dataset, f, n.subtype, n.patient, n.group, n.mpp) for f, n in named.items()]
    places = {file: parts for file, parts in places.items() if len(parts) > 1}
    if all(len(parts) > 2 and split_named(parts[0]) for parts in places.values()):
        return [
            Case(dataset, file, label, split=split_named(split) or "")
            for file, (split, label, *_) in places.items()
        ]
    return [Case(dataset, file, parts[0]) for file, parts in places.items()]


def read_cases(folder: Path, *, mpp: float | None = None, magnification: int = 0) -> list[Case]:
    """Read an ``index.csv``, the BreaKHis download, or a folder for each class.

    ``magnification`` keeps only that part of BreaKHis.
    """
    if not folder.is_dir():
        raise HistonucleiError(f"{folder} is not a folder.")
    dataset = folder.resolve().name
    index = index_file(folder)
    cases = _from_index(index, dataset) if index else _from_files(folder, dataset)
    if magnification:
        cases = [c for c in cases if (n := parse_name(c.file)) and n.magnification == magnification]
    if not cases:
        wanted = f"BreaKHis images at {magnification}X" if magnification else "labelled images"
        raise HistonucleiError(
            f"{folder} holds no {wanted}. Give it a folder for each class, or an index.csv with "
            "the columns file, class and patient."
        )
    return [replace(case, mpp=mpp) for case in cases] if mpp else cases


def _inspect(case: Case) -> Case | str:
    """Fill in a case's size and digest, or say what is wrong with its file."""
    try:
        slide = case.open()
        if slide.source.unsuitable:
            slide.require_brightfield()
        digest = slide.fingerprint
        if slide.width * slide.height <= _HASHED_WHOLE:  # then the format does not matter
            rgb, gaps = slide.source.window(0, 0, 0, slide.width, slide.height)
            if gaps is not None and (gaps == UNREADABLE).any():
                raise HistonucleiError("It is damaged.")
            digest = hashlib.sha256(rgb.tobytes()).hexdigest()
    except (HistonucleiError, OSError) as error:
        return f"Left out {case.file}, which cannot be read: {explain(error)}"
    return replace(case, mpp=slide.mpp, short_side=min(slide.width, slide.height), digest=digest)


def _respelled(cases: Sequence[Case]) -> list[Case]:
    """Spell each class, patient and group one way, across all the folders."""
    labels = one_spelling([case.label for case in cases])
    patients = one_spelling([case.patient for case in cases])
    groups = one_spelling([case.group for case in cases])
    return [
        replace(case, label=label, patient=patient, group=group)
        for case, label, patient, group in zip(cases, labels, patients, groups, strict=True)
    ]


def check_cases(
    cases: Sequence[Case], progress: Callable[[int, int], None] | None = None
) -> tuple[list[Case], list[str]]:
    """Keep the cases that can be used, with a note for each file that cannot."""
    notes: list[str] = []
    copies: dict[str, list[Case]] = defaultdict(list)
    pool = ThreadPoolExecutor(default_workers())
    try:
        for done, outcome in enumerate(pool.map(_inspect, _respelled(cases)), 1):
            if isinstance(outcome, str):
                notes.append(outcome)
            else:
                copies[outcome.digest].append(outcome)
            if progress:
                progress(done, len(cases))
    finally:
        pool.shutdown(cancel_futures=True)

    kept = []
    same_person = {case.patient: case.patient for group in copies.values() for case in group}
    for first, *others in copies.values():
        names = " and ".join(str(case.file) for case in (first, *others))
        labels = sorted({case.label for case in (first, *others)})
        if len(labels) > 1:
            notes.append(
                f"Left out {names}: one image with conflicting labels ({', '.join(labels)})."
            )
        else:
            kept.append(first)
            if others:
                notes.append(f"Duplicate images, used once: {names}.")
        # Patients who share an image are one person, whatever their names.
        if len(merged := {same_person[case.patient] for case in (first, *others)}) > 1:
            same_person = {
                p: min(merged) if own in merged else own for p, own in same_person.items()
            }
    return [replace(case, patient=same_person[case.patient]) for case in kept], notes
