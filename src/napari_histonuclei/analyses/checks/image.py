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
from .sampling import Sample, best_scale, sample_area
from .scale import FEWEST_NUCLEI, Estimate, estimate_mpp, pixel_size_warning

#: Coarser pixels show neither nuclei nor whether they are in focus.
COARSEST_MPP = 2.2
#: Hardly any image is finer, so the first look at one that says it is assumes this.
_FINEST_LIKELY_MPP = 0.125


class _Survey(NamedTuple):
    """What is known of a whole slide, whichever region is analysed."""

    tissue: TissueMask
    sample: Sample
    estimate: Estimate | None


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
    if mpp is None or mpp > COARSEST_MPP or region.is_empty:
        return ()
    _, sample, estimate = _survey(slide, tissue)
    if nuclei is not None and (estimate is None or estimate.nuclei < FEWEST_NUCLEI):
        estimate = estimate_mpp(slide, tissue, sample, nuclei.xy)
    wrong_size = pixel_size_warning(mpp, estimate)

    scale = sample.scale
    if wrong_size and wrong_size.suggested_mpp:
        scale = best_scale(slide, wrong_size.suggested_mpp)
    if scale != sample.scale or region.area < slide.width * slide.height:
        sample = sample_area(slide, tissue, region, scale)
    return tuple(warning for warning in (wrong_size, blur_warning(sample, mpp)) if warning)


def _survey(slide: Slide, tissue: TissueMask) -> _Survey:
    known = _surveys.get(slide)
    if known is None or known.tissue.mask is not tissue.mask:
        scale = best_scale(slide, max(slide.require_mpp(), _FINEST_LIKELY_MPP))
        sample = sample_area(slide, tissue, resolve_region(slide, None), scale)
        known = _surveys[slide] = _Survey(tissue, sample, estimate_mpp(slide, tissue, sample))
    return known
