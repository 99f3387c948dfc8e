"""A slide's tissue as the user wants it: the settings for finding it, and what they painted."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..analyses.scope import tissue_digest
from ..core.errors import HistonucleiError
from ..core.geometry import from_grid, grid_index
from ..slides.slide import Slide
from ..slides.tissue import DEFAULT_SENSITIVITY, TissueMask, find_tissue

_ADDED, _ERASED = 1, 2


@dataclass(frozen=True, eq=False)
class TissueChoice:
    sensitivity: float = DEFAULT_SENSITIVITY
    exclude_ink: bool = True
    #: 0 where the user left the mask alone, and then added or erased. None if nowhere.
    painted: NDArray[np.uint8] | None = None
    painted_scale: int = 1
    #: The mask as it was last found, so that saved work can be measured without its slide.
    latest: TissueMask | None = None

    @cached_property
    def digest(self) -> str:
        return tissue_digest(self.latest) if self.latest else ""

    def find(self, slide: Slide) -> TissueMask:
        """Find the tissue, and lay over it what was painted."""
        found = find_tissue(slide, sensitivity=self.sensitivity, exclude_ink=self.exclude_ink)
        return self.under_paint(found)

    def under_paint(self, found: TissueMask) -> TissueMask:
        if self.painted is None:
            return found
        painted = self._painted_like(found)
        mask = (found.mask | (painted == _ADDED)) & (painted != _ERASED)
        return TissueMask(mask, found.scale, found.warnings)

    def _painted_like(self, tissue: TissueMask) -> NDArray[np.uint8]:
        """Bring the paint onto a mask's grid, which changes with the pixel size."""
        if self.painted is None:
            return np.zeros(tissue.mask.shape, np.uint8)
        painted = self.painted
        for axis, count in enumerate(tissue.mask.shape):
            places = grid_index(from_grid(np.arange(count), tissue.scale), self.painted_scale)
            painted = painted.take(places, axis=axis, mode="clip")
        return painted

    def with_paint(self, mask: NDArray[np.bool_]) -> TissueChoice:
        """Take whatever differs from the latest mask to have been painted."""
        if self.latest is None or mask.shape != self.latest.mask.shape:
            raise HistonucleiError("The Tissue layer cannot take other data. Paint on it instead.")
        if not (changed := mask != self.latest.mask).any():
            return self
        painted = self._painted_like(self.latest)
        painted[changed] = np.where(mask[changed], _ADDED, _ERASED)
        # A copy, since the user goes on painting on that array.
        latest = TissueMask(mask.copy(), self.latest.scale, self.latest.warnings)
        return replace(self, painted=painted, painted_scale=latest.scale, latest=latest)
