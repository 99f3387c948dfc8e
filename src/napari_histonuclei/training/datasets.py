"""Folders of images with their nuclei as points, and splits by patient."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..annotations.tables import read_table
from ..errors import HistonucleiError
from ..slides.formats import SUFFIXES
from ..slides.slide import Slide, open_slide


@dataclass(frozen=True)
class LabelledImage:
    dataset: str
    id: str
    patient: str
    split: str
    path: Path
    mpp: float | None
    xy: NDArray[np.float64]
    #: One for each point; empty where a point has no class.
    classes: tuple[str, ...]

    def open(self) -> Slide:
        return open_slide(self.path, mpp=self.mpp)


def _by_stem(folder: Path, suffixes: frozenset[str]) -> dict[str, Path]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return {file.stem: file for file in files if file.suffix.lower() in suffixes}


def read_dataset(folder: Path, *, mpp: float | None = None) -> list[LabelledImage]:
    """Read ``index.csv``, ``images/<id>.*`` and ``points/<id>.csv``."""
    folder = Path(folder)
    if not (folder / "index.csv").is_file():
        raise HistonucleiError(
            f"{folder} has no index.csv. A labelled folder holds index.csv, images/ and points/."
        )
    index = read_table(folder / "index.csv", lambda names: "id" in names, "a column named id")
    sizes = index.numbers("mpp", allow_empty=True) if "mpp" in index else np.full(len(index), np.nan)
    pictures = _by_stem(folder / "images", SUFFIXES)
    tables = _by_stem(folder / "points", frozenset([".csv", ".tsv", ".txt"]))
    images: dict[str, LabelledImage] = {}
    rows = zip(index.text("id"), index.text("patient"), index.text("split"), sizes, strict=True)
    for name, patient, split, size in rows:
        if name in images:
            raise HistonucleiError(f"{folder / 'index.csv'} lists '{name}' twice.")
        for kind, files in (("images", pictures), ("points", tables)):
            if name not in files:
                raise HistonucleiError(f"{folder / kind} has no file for '{name}', which index.csv lists.")
        points = read_table(tables[name], lambda names: {"x", "y"} <= {*names}, "columns x and y")
        images[name] = LabelledImage(
            dataset=folder.resolve().name,
            id=name,
            patient=patient or name,
            split=split.lower(),
            path=pictures[name],
            mpp=mpp or (None if np.isnan(size) else float(size)),
            xy=np.column_stack([points.numbers("x"), points.numbers("y")]),
            classes=tuple(points.text("class")),
        )
    if not images:
        raise HistonucleiError(f"{folder / 'index.csv'} lists no images.")
    return list(images.values())


def select_split(images: Sequence[LabelledImage], split: str) -> list[LabelledImage]:
    chosen = [image for image in images if split.lower() in ("all", image.split)]
    if not chosen:
        raise HistonucleiError(f"No image has the split '{split}'.")
    return chosen


def without_test_patients(images: Sequence[LabelledImage]) -> list[LabelledImage]:
    tested = {image.patient for image in images if image.split == "test"}
    return [image for image in images if image.patient not in tested]


def hold_out_patients(
    images: Sequence[LabelledImage], share: float
) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """Split into training and held-out images, holding out a share of each set's patients.

    A set with fewer than four patients gives up none.
    """
    held: set[str] = set()
    for dataset in {image.dataset for image in images}:
        patients = sorted(
            {image.patient for image in images if image.dataset == dataset},
            key=lambda patient: hashlib.sha256(patient.encode()).digest(),
        )
        if len(patients) >= 4 and share > 0:
            held.update(patients[: max(1, round(share * len(patients)))])
    return (
        [image for image in images if image.patient not in held],
        [image for image in images if image.patient in held],
    )
