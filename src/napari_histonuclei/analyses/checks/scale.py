"""Check the pixel size against how large the nuclei look."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import resolve_region
from ...core.warnings import ResultWarning
from ...slides.slide import Slide
from ...slides.tissue import TissueMask
from .network import PATCH, Judgement
from .sampling import Sample, best_scale, judge_around, sample_area

#: Errors are measured in octaves, that is doublings. Tissues differ from each other by this much.
TOLERANCE = 0.5
#: The estimate must be past that by this many standard errors.
_STANDARD_ERRORS = 1.0
FEWEST_NUCLEI = 15
#: The network is asked again, at a better scale, until the scale moves by less than this.
_SETTLED = 0.5
_MOST_ROUNDS = 3
#: Microscopes' objectives, by the µm per pixel that scanners usually give with them.
_OBJECTIVES = {0.125: "80x", 0.25: "40x", 0.5: "20x", 1.0: "10x", 2.0: "5x"}
#: Headers are wrong by these factors: another objective, a reduced export, or a wrong unit.
_USUAL_ERRORS = np.array([2, 4, 10, 1 / 2, 1 / 4, 1 / 10])


class Estimate(NamedTuple):
    mpp: float
    #: In octaves.
    standard_error: float
    nuclei: float


def estimate_mpp(
    slide: Slide, tissue: TissueMask, first: Sample, nuclei_xy: NDArray[np.float64] | None = None
) -> Estimate | None:
    """Estimate the pixel size, starting from a sample of the whole slide.

    Where the sample holds few nuclei, as in fat, the patches around ``nuclei_xy`` are used.
    """
    scale, estimate = first.scale, _pool(first.judgement, first.scale)
    if nuclei_xy is not None and (estimate is None or estimate.nuclei < FEWEST_NUCLEI):
        # One patch for each neighbourhood, so that no nucleus is counted many times.
        _, apart = np.unique(nuclei_xy // (PATCH * scale), axis=0, return_index=True)
        estimate = _pool(judge_around(slide, tissue, nuclei_xy[apart], scale), scale)
    for _ in range(_MOST_ROUNDS):
        if estimate is None:
            break
        better = best_scale(slide, estimate.mpp)
        if abs(math.log2(better / scale)) < _SETTLED:
            break
        scale = better
        sample = sample_area(slide, tissue, resolve_region(slide, None), scale)
        estimate = _pool(sample.judgement, scale)
    return estimate


def _pool(judgement: Judgement, scale: float) -> Estimate | None:
    if not len(judgement.precision):
        return None
    log_mpp = np.average(judgement.log_mpp, weights=judgement.precision)
    return Estimate(
        mpp=float(2**log_mpp / scale),
        standard_error=float(judgement.precision.sum() ** -0.5),
        nuclei=float(judgement.nuclei.sum()),
    )


def pixel_size_warning(mpp: float, estimate: Estimate | None) -> ResultWarning | None:
    """Warn if there are enough nuclei, and they clearly contradict ``mpp``."""
    if estimate is None or estimate.nuclei < FEWEST_NUCLEI:
        return None
    error = abs(math.log2(estimate.mpp / mpp))
    if error < TOLERANCE + _STANDARD_ERRORS * estimate.standard_error:
        return None
    likely = _likely_mpp(mpp, estimate.mpp)
    objective = f", as in a {_OBJECTIVES[likely]} scan" if likely in _OBJECTIVES else ""
    return ResultWarning(
        "pixel size",
        f"The nuclei look too {'small' if likely > mpp else 'large'} for a pixel size of "
        f"{mpp:.3g} µm. It may be {likely:.3g} µm{objective}. Check it, since counts and areas "
        "depend on it.",
        suggested_mpp=likely,
    )


def _likely_mpp(stated: float, estimated: float) -> float:
    """Choose the usual mistake that explains the estimate, or else the nearest usual size."""
    corrected = stated * _USUAL_ERRORS
    misses = np.abs(np.log2(corrected / estimated))
    if misses.min() <= TOLERANCE:
        return float(f"{corrected[misses.argmin()]:.4g}")
    return float(2.0 ** round(math.log2(estimated)))
