"""Check that the tissue is in focus."""

from __future__ import annotations

import numpy as np

from ...core.warnings import ResultWarning
from .sampling import Sample

#: The sigma of a Gaussian blur from which many nuclei are missed.
HEAVY_BLUR_UM = 1.4
#: Less than this share of the tissue, or a lone patch among sharp ones, is not worth a warning.
_LEAST_SHARE = 0.05
_FEWEST_PATCHES = 2
#: Past this, the network can no longer count the nuclei either.
_EXTREME_BLUR_UM = 2.3


def blur_warning(sample: Sample, mpp: float, likely_mpp: float) -> ResultWarning | None:
    """Warn if enough of a sample's patches are heavily blurred, with the area that they imply.

    The area is at ``mpp``, like the results beside it. Blur is judged at ``likely_mpp``.
    """
    # The network gives blur at the scale that it sees, and the scale is better known than that.
    blur_pixels = sample.judgement.blur_um / 2**sample.judgement.log_mpp
    # Fat and bare stroma have little detail to lose, and no nuclei to miss.
    judged = sample.judgement.has_nuclei | (sample.judgement.blur_um > _EXTREME_BLUR_UM)
    blurred = judged & (blur_pixels * sample.scale * likely_mpp > HEAVY_BLUR_UM)
    if not blurred.any():
        return None
    if blurred.mean() < _LEAST_SHARE or blurred.sum() < min(_FEWEST_PATCHES, len(blurred)):
        return None
    share = blurred.sum() / judged.sum()
    area_mm2 = share * sample.tissue_area * (mpp / 1000) ** 2
    area = np.format_float_positional(area_mm2, precision=2, fractional=False, trim="-")
    return ResultWarning(
        "blur",
        f"About {area} mm² of the tissue ({share:.0%}) is out of focus, and nuclei are missed "
        "there. Exclude that area, or scan the slide again.",
    )
