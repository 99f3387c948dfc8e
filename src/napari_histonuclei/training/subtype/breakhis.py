"""What the names in the BreaKHis download say (Spanhol et al., 2016), and its official folds."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from ...core.errors import HistonucleiError
from ...exchange.tables import decode

_SUBTYPES = {
    "A": "adenosis",
    "F": "fibroadenoma",
    "PT": "phyllodes_tumor",
    "TA": "tubular_adenoma",
    "DC": "ductal_carcinoma",
    "LC": "lobular_carcinoma",
    "MC": "mucinous_carcinoma",
    "PC": "papillary_carcinoma",
}
_NAME = re.compile(rf"SOB_([BM])_({'|'.join(_SUBTYPES)})-(\d+-\d+)[A-Z]*-(40|[124]00)-\d+")
#: µm per pixel times the magnification, judged from the size of the nuclei.
_PIXEL = 80


class BreakhisName(NamedTuple):
    subtype: str
    group: str
    #: The year and number. Slides that differ only in trailing letters are taken as one person's.
    patient: str
    magnification: int

    @property
    def mpp(self) -> float:
        return _PIXEL / self.magnification


def parse_name(file: Path) -> BreakhisName | None:
    if not (match := _NAME.fullmatch(file.stem.upper())):
        return None
    group = "benign" if match[1] == "B" else "malignant"
    return BreakhisName(_SUBTYPES[match[2]], group, match[3], int(match[4]))


def read_official_folds(folder: Path) -> list[dict[str, bool]]:
    """For each dsfold file, whether each image, by its upper-case stem, is for testing."""
    folds = []
    for file in sorted(folder.rglob("dsfold*.txt")):
        rows = [line.upper().split("|") for line in decode(file).split() if "|" in line]
        if not rows or any(row[-1] not in ("TRAIN", "TEST") for row in rows):
            raise HistonucleiError(
                f"{file} is not a list of image|magnification|fold|train or test."
            )
        folds.append({Path(row[0]).stem: row[-1] == "TEST" for row in rows})
    if not folds:
        raise HistonucleiError(f"{folder} holds no official folds (dsfold1.txt and so on).")
    return folds
