"""Digests by which a model knows its training images and patients, without holding them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from .cases import Case

#: A stranger's name matches one of the training patients' once in this many times.
_FALSE_MATCH_ONE_IN = 64


def image_digests(cases: Sequence[Case]) -> NDArray[np.float32]:
    """Take 48 bits of each image's digest, in two halves that float32 holds exactly."""
    halves = [[int(case.digest[:6], 16), int(case.digest[6:12], 16)] for case in cases]
    return np.array(halves, np.float32)


def patient_digests(names: Iterable[str], training_patients: int) -> NDArray[np.float32]:
    """Take so few bits of each name that none can be recovered."""
    values = _FALSE_MATCH_ONE_IN * training_patients
    digests = (hashlib.sha256(name.casefold().encode(errors="replace")) for name in names)
    return np.array([int(one.hexdigest(), 16) % values for one in digests], np.float32)
