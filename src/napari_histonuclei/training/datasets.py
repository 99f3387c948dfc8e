"""Folders of images with their nuclei as points, and splits by patient."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from PIL import Image
from shapely.geometry.base import BaseGeometry

from ..core.atomic import require_writable
from ..core.errors import HistonucleiError
from ..exchange.spelling import name_key, one_spelling
from ..exchange.tables import read_table, write_csv
from ..slides.formats.opening import SUFFIXES
from ..slides.slide import Slide, open_slide
from .index import index_file, read_index, split_named

NUCLEUS, NOT_NUCLEUS = "nucleus", "not nucleus"
#: Probably a nucleus, so it is not learned as background; but not learned as a nucleus either.
UNCONFIRMED = "unconfirmed"
_FEWEST_TO_HOLD_OUT = 4


@dataclass(frozen=True, eq=False)
class LabelledImage:
    dataset: str
    id: str
    patient: str
    split: str
    picture: Path | NDArray[np.uint8]
    mpp: float | None
    xy: NDArray[np.float64]
    #: One for each point; empty where a point has no class.
    classes: NDArray[np.str_]
    #: One for each point: NUCLEUS, NOT_NUCLEUS or UNCONFIRMED.
    status: NDArray[np.str_]
    #: Where the points are the full truth. None is the whole image.
    checked: BaseGeometry | None = None
    #: The glass of the slide that a field was cut from.
    white: tuple[int, int, int] | None = None

    def open(self) -> Slide:
        return open_slide(self.picture, mpp=self.mpp)

    @property
    def nuclei(self) -> int:
        return int((self.status == NUCLEUS).sum())


def files_by_stem(folder: Path, suffixes: frozenset[str]) -> dict[str, Path]:
    files = sorted(folder.iterdir(), key=str) if folder.is_dir() else []
    return {file.stem: file for file in files if file.suffix.lower() in suffixes}


def read_dataset(folder: Path, *, mpp: float | None = None) -> list[LabelledImage]:
    """Read ``index.csv``, ``images/<id>.*`` and ``points/<id>.csv``."""
    folder = Path(folder)
    if (path := index_file(folder)) is None:
        raise HistonucleiError(
            f"{folder} has no index.csv. A labelled folder holds index.csv, images/ and points/."
        )
    index = read_index(path, ["id"])
    pictures = files_by_stem(folder / "images", SUFFIXES)
    tables = files_by_stem(folder / "points", frozenset([".csv", ".tsv", ".txt"]))
    names, areas, glasses = (index.table.text(column) for column in ("id", "checked", "glass"))
    images: dict[str, LabelledImage] = {}
    for row, name in enumerate(names):
        if name in images:
            raise HistonucleiError(f"{path} lists '{name}' twice.")
        for kind, files in (("images", pictures), ("points", tables)):
            if name not in files:
                raise HistonucleiError(
                    f"{folder / kind} has no file for '{name}', which index.csv lists."
                )
        try:
            checked = shapely.from_wkt(areas[row]) if areas[row] else None
            red, green, blue = bytes.fromhex(glasses[row].lstrip("#") or "ffffff")
        except (ValueError, shapely.errors.ShapelyError) as error:
            raise HistonucleiError(
                f"{path}: for '{name}', checked is not WKT or glass is not #rrggbb."
            ) from error
        xy, classes, status = _read_points(tables[name])
        images[name] = LabelledImage(
            dataset=folder.resolve().name,
            id=name,
            patient=index.patients[row] or name,
            split=index.splits[row],
            picture=pictures[name],
            mpp=mpp or index.mpps[row],
            xy=xy,
            classes=classes,
            status=status,
            checked=checked,
            white=(red, green, blue) if glasses[row] else None,
        )
    return list(images.values())


def _read_points(path: Path) -> tuple[NDArray[np.float64], NDArray[np.str_], NDArray[np.str_]]:
    """Read the position, class and status of each point."""
    points = read_table(path, lambda names: {"x", "y"} <= {*names}, "columns x and y")
    status = np.array([text.lower() or NUCLEUS for text in points.text("status")], str)
    if unknown := set(status) - {NUCLEUS, NOT_NUCLEUS, UNCONFIRMED}:
        raise HistonucleiError(
            f"{path.name}: the status '{unknown.pop()}' is not '{NUCLEUS}', "
            f"'{NOT_NUCLEUS}' or '{UNCONFIRMED}'."
        )
    xy = np.column_stack([points.numbers("x"), points.numbers("y")])
    return xy, np.array(points.text("class"), str), status


def write_dataset(images: Sequence[LabelledImage], folder: Path) -> None:
    """Write a new folder that ``read_dataset`` reads back."""
    if folder.exists() and any(folder.iterdir()):
        raise HistonucleiError(f"{folder} is not empty. Choose a new folder.")
    for part in ("images", "points"):
        require_writable(folder / part)
    for image in images:
        slide = image.open()
        Image.fromarray(slide.read(0, 0, slide.width, slide.height).rgb).save(
            folder / "images" / f"{image.id}.png"
        )
        points = {
            "x": image.xy[:, 0],
            "y": image.xy[:, 1],
            "class": image.classes,
            "status": image.status,
        }
        write_csv(pd.DataFrame(points), folder / "points" / f"{image.id}.csv")
    rows = [
        {
            "id": image.id,
            "patient": image.patient,
            "mpp": image.mpp,
            "nuclei": image.nuclei,
            "glass": f"#{bytes(image.white).hex()}" if image.white else "",
            "checked": "" if image.checked is None else image.checked.wkt,
        }
        for image in images
    ]
    write_csv(pd.DataFrame(rows), folder / "index.csv")  # last, so that a cut-off export is refused


def class_names(images: Sequence[LabelledImage]) -> tuple[str, ...]:
    named = {str(name) for image in images for name in image.classes[image.status == NUCLEUS]}
    spellings = {name.casefold(): name for name in sorted(named - {""})}
    return tuple(spellings[folded] for folded in sorted(spellings))


class _OfPatient(Protocol):
    @property
    def dataset(self) -> str: ...
    @property
    def patient(self) -> str: ...


Item = TypeVar("Item", bound=_OfPatient)


class _InSplit(_OfPatient, Protocol):
    @property
    def split(self) -> str: ...


Assigned = TypeVar("Assigned", bound=_InSplit)


def select_split(images: Sequence[Assigned], split: str | None) -> tuple[str, list[Assigned]]:
    """Pick a split's images. The default is 'test' if there is one, and otherwise 'all'."""
    split = split or ("test" if any(image.split == "test" for image in images) else "all")
    # The index has one test split, so "test2" must not be answered with all of it.
    wanted = (split.isalpha() and split_named(split)) or split.lower()
    chosen = [image for image in images if wanted in ("all", image.split)]
    if not chosen:
        raise HistonucleiError(f"No image has the split '{split}'.")
    return split, chosen


def without_test_patients(images: Sequence[Assigned]) -> list[Assigned]:
    """Leave out the test images, and every other image of their patients, in any folder."""
    tested = {name_key(image.patient) for image in images if image.split == "test"} - {""}
    return [i for i in images if i.split != "test" and name_key(i.patient) not in tested]


def hold_out_patients(images: Sequence[Item], share: float) -> tuple[list[Item], list[Item]]:
    """Split into training and held-out images, holding out a share of each set's patients.

    A set with fewer than four patients gives up none.
    """
    patients = one_spelling([image.patient for image in images])
    of_patient = list(zip(images, patients, strict=True))
    held: set[str] = set()
    for dataset in {image.dataset for image in images}:
        shuffled = sorted(
            {patient for image, patient in of_patient if image.dataset == dataset},
            key=lambda patient: hashlib.sha256(patient.encode()).digest(),
        )
        if len(shuffled) >= _FEWEST_TO_HOLD_OUT and share > 0:
            held.update(shuffled[: max(1, round(share * len(shuffled)))])
    return (
        [image for image, patient in of_patient if patient not in held],
        [image for image, patient in of_patient if patient in held],
    )
