"""Check the pixel size against how large the nuclei look."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import resolve_region
from ...core.warnings import ResultWarning
from ...slides.slide import Slide
from ...slides.tissue import TissueMask, tissue_densities
from .network import PATCH, Judgement
from .repainting import RepaintedSlide
from .sampling import Sample, best_scale, judge_around, sample_area

#: Errors are measured in octaves, that is doublings. Sound H&E is rarely out by more than this.
_TOLERANCE = 0.5
#: Other stains are judged once repainted as H&E, and less well.
_OTHER_STAINS_TOLERANCE = 0.6
#: Pixels coarser than this show no nuclei, so all that can be told is that they are far finer.
COARSEST_MPP = 2.2
_COARSE_TOLERANCE = 2.2
#: The estimate must be past that by this many standard errors.
_STANDARD_ERRORS = 1.0
_FEWEST_NUCLEI = 15
#: The most blur in a patch that is used, and the least share of patches that must be so sharp.
_SHARP_UM = 1.0
_LEAST_SHARP_SHARE = 0.4
#: The network is asked again, at a better scale, until the scale moves by less than this.
_SETTLED = 0.5
_MOST_ROUNDS = 3
#: Microscopes' objectives, by the µm per pixel that scanners usually give with them.
_OBJECTIVES = {0.125: "80x", 0.25: "40x", 0.5: "20x", 1.0: "10x", 2.0: "5x"}
#: Headers are wrong by these factors: another objective, a reduced export, or a wrong unit.
_USUAL_ERRORS = np.array([2, 4, 10, 1 / 2, 1 / 4, 1 / 10])
#: One of those explains an estimate that is within this many octaves of it.
_EXPLAINED = 0.85
_FINEST_SUGGESTION = 0.11


class Estimate(NamedTuple):
    mpp: float
    #: In octaves.
    standard_error: float
    nuclei: float


def estimate_mpp(
    slide: Slide,
    tissue: TissueMask,
    first: Sample,
    nuclei_xy: NDArray[np.float64] | None = None,
    *,
    h_and_e: bool,
) -> Estimate | None:
    """Estimate the pixel size, starting from a sample of the whole slide.

    If ``nuclei_xy`` is given, the patches around those level-0 points are used instead.
    Stains other than H&E are sampled again, repainted.
    """
    if not h_and_e:
        slide = RepaintedSlide(slide)

    def judge_at(scale: float) -> Judgement:
        if nuclei_xy is None:
            return sample_area(slide, tissue, resolve_region(slide, None), scale).judgement
        # One patch for each neighbourhood, so that no nucleus is counted many times.
        _, apart = np.unique(nuclei_xy // (PATCH * scale), axis=0, return_index=True)
        return judge_around(slide, tissue, nuclei_xy[apart], scale)

    scale = first.scale
    first_serves = h_and_e and nuclei_xy is None
    estimate = _pool(first.judgement if first_serves else judge_at(scale), scale)
    for _ in range(_MOST_ROUNDS):
        if estimate is None:
            break
        better = best_scale(slide, estimate.mpp)
        if abs(math.log2(better / scale)) < _SETTLED:
            break
        scale = better
        estimate = _pool(judge_at(scale), scale)
    return estimate


def _pool(judgement: Judgement, scale: float) -> Estimate | None:
    """Average the sharp patches' estimates. Blur makes nuclei look larger than they are."""
    usable = judgement.has_nuclei & (judgement.blur_um <= _SHARP_UM)
    # Among blurred patches, the few that pass for sharp are those whose scale was mistaken.
    if usable.sum() <= _LEAST_SHARP_SHARE * judgement.has_nuclei.sum():
        return None
    sharp = Judgement(*(values[usable] for values in judgement))
    log_mpp = np.average(sharp.log_mpp, weights=sharp.precision)
    return Estimate(
        mpp=float(2**log_mpp / scale),
        standard_error=float(sharp.precision.sum() ** -0.5),
        nuclei=float(sharp.nuclei.sum()),
    )


def is_h_and_e(slide: Slide, tissue: TissueMask) -> bool:
    """Tell whether most of the tissue absorbs green most, as pink and purple do."""
    strongest = tissue_densities(slide, tissue).argmax(axis=1)
    return bool(2 * np.count_nonzero(strongest == 1) > len(strongest))


def pixel_size_warning(
    mpp: float, estimate: Estimate | None, *, h_and_e: bool
) -> ResultWarning | None:
    """Warn if there are enough nuclei, and they clearly contradict ``mpp``."""
    if estimate is None or estimate.nuclei < _FEWEST_NUCLEI:
        return None
    error = math.log2(mpp / estimate.mpp)
    if mpp > COARSEST_MPP:
        excess = error - _COARSE_TOLERANCE
    else:
        excess = abs(error) - (_TOLERANCE if h_and_e else _OTHER_STAINS_TOLERANCE)
    if excess < _STANDARD_ERRORS * estimate.standard_error:
        return None
    likely = _likely_mpp(mpp, estimate.mpp)
    objective = f", as in a {_OBJECTIVES[likely]} scan" if likely in _OBJECTIVES else ""
    caveat = "" if h_and_e else " On stains other than H&E, this check is often wrong."
    return ResultWarning(
        "pixel size",
        f"The nuclei look too {'small' if likely > mpp else 'large'} for a pixel size of "
        f"{mpp:.3g} µm. It may be {likely:.3g} µm{objective}. Check it, since counts and areas "
        f"depend on it.{caveat}",
        suggested_mpp=likely,
    )


def _likely_mpp(stated: float, estimated: float) -> float:
    """Choose the usual mistake that explains the estimate, or else the nearest usual size."""
    corrected = stated * _USUAL_ERRORS
    corrected = corrected[corrected >= _FINEST_SUGGESTION]
    misses = np.abs(np.log2(corrected / estimated))
    if misses.min() <= _EXPLAINED:
        return float(f"{corrected[misses.argmin()]:.4g}")
    return float(2.0 ** round(math.log2(estimated)))
