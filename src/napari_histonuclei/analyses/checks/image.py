"""The checks that every analysis runs on its image."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

from shapely.geometry.base import BaseGeometry

from ...core.geometry import resolve_region
from ...core.warnings import ResultWarning
from ...models.detection.detector import Candidates
from ...slides.slide import Slide
from ...slides.tissue import TissueMask
from .blur import blur_warning
from .sampling import MOST_PATCHES, Sample, best_scale, sample_area
from .scale import (
    COARSEST_MPP,
    Estimate,
    estimate_mpp,
    is_h_and_e,
    pixel_size_warning,
)

#: Ten times a 20x scan's pixel size. An image that says it is coarser is believed.
_COARSEST_CHECKED_MPP = 5.6
#: Few images are finer, so the first look at one that says it is assumes this.
_FINEST_LIKELY_MPP = 0.2
#: A sample with fewer nuclei, as in fat, is taken again around those that were found.
_PLENTY_OF_NUCLEI = 100
_MOST_POINTS = 5000


class _Survey(NamedTuple):
    """What is known of a whole slide, whichever region is analysed."""

    tissue: TissueMask
    sample: Sample
    estimate: Estimate | None
    h_and_e: bool


_surveys: WeakKeyDictionary[Slide, _Survey] = WeakKeyDictionary()


def check_image(
    slide: Slide, tissue: TissueMask, region: BaseGeometry, nuclei: Candidates | None = None
) -> tuple[ResultWarning, ...]:
    """Look for a wrong pixel size and for blur, on a sample of the tissue.

    Parameters
    ----------
    slide, tissue
        The slide and its tissue. The pixel size is judged on all of it.
    region
        The area being analysed, in level-0 pixels. Blur is judged here alone.
    nuclei
        Nuclei that were already found. They show where to look in tissue that has few.

    Returns
    -------
    Warnings with the topics "pixel size" and "blur". There are none if the slide has no pixel
    size, or is too coarse to judge.
    """
    mpp = slide.mpp
    if mpp is None or mpp > _COARSEST_CHECKED_MPP or region.is_empty:
        return ()
    _, sample, estimate, h_and_e = _survey(slide, tissue)
    only_sampled = len(sample.judgement.nuclei) == MOST_PATCHES
    if nuclei is not None and only_sampled and sample.judgement.nuclei.sum() < _PLENTY_OF_NUCLEI:
        some = nuclei.xy[:: 1 + len(nuclei.xy) // _MOST_POINTS]
        estimate = estimate_mpp(slide, tissue, sample, some, h_and_e=h_and_e) or estimate
    wrong_size = pixel_size_warning(mpp, estimate, h_and_e=h_and_e)

    likely_mpp = (wrong_size and wrong_size.suggested_mpp) or mpp
    if likely_mpp > COARSEST_MPP:
        return (wrong_size,) if wrong_size else ()
    if wrong_size or region.area < slide.width * slide.height:
        sample = sample_area(slide, tissue, region, best_scale(slide, likely_mpp))
    blur = blur_warning(sample, mpp, likely_mpp)
    return tuple(warning for warning in (wrong_size, blur) if warning)


def _survey(slide: Slide, tissue: TissueMask) -> _Survey:
    known = _surveys.get(slide)
    if known is None or known.tissue.mask is not tissue.mask:
        scale = best_scale(slide, max(slide.require_mpp(), _FINEST_LIKELY_MPP))
        sample = sample_area(slide, tissue, resolve_region(slide, None), scale)
        h_and_e = is_h_and_e(slide, tissue)
        estimate = estimate_mpp(slide, tissue, sample, h_and_e=h_and_e)
        known = _surveys[slide] = _Survey(tissue, sample, estimate, h_and_e)
    return known
