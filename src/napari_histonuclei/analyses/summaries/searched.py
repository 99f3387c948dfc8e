"""The tissue that was searched, which every density is divided by."""

from __future__ import annotations

import base64
import itertools
import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from ...core.errors import HistonucleiError
from ...core.geometry import pixel_box
from ...core.raster import BitMask
from ...core.regions import Region
from ...slides.tissue import TissueMask


class Measured(NamedTuple):
    searched_mm2: float
    #: Of the tissue that is there. NaN if there is none.
    share: float


@dataclass(frozen=True, eq=False, kw_only=True)
class SearchedTissue:
    """Areas are measured by counting samples on a grid of ``step`` level-0 pixels."""

    slide_size: tuple[int, int]
    mpp: float
    step: float
    tissue: TissueMask
    #: Nothing outside this shape was searched. None sets no such limit.
    limit: BaseGeometry | None = None
    #: The samples that were searched, if those are not simply the tissue's.
    samples: BitMask | None = None

    @property
    def slide(self) -> BaseGeometry:
        return pixel_box(0, 0, *self.slide_size)

    @cached_property
    def _tissue(self) -> BitMask:
        grid = self.samples or blank_samples(self.slide_size, self.step)
        return grid.resampled(self.tissue.mask, self.tissue.scale)

    @cached_property
    def _searched(self) -> BitMask:
        samples = self.samples or self._tissue
        return samples if self.limit is None else samples.within(self.limit)

    @cached_property
    def _missed(self) -> BitMask:
        return self._tissue.without(self._searched)

    def measure(self, shape: BaseGeometry) -> Measured:
        """Measure the tissue that was searched within a shape."""
        searched, missed = BitMask.count_each([self._searched, self._missed], shape)
        share = searched / (searched + missed) if searched + missed else np.nan
        return Measured(searched * (self.step * self.mpp / 1000) ** 2, share)

    def contains(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Tell which (N, 2) positions lie in the searched tissue, if they are within the limit."""
        return near_samples((self.samples or self._tissue).contains, self.step, xy)


def searched_within(
    limit: BaseGeometry | None, tissue: TissueMask, slide_size: tuple[int, int], mpp: float
) -> SearchedTissue:
    """Describe a search of all the tissue within ``limit``, measured on the mask's own grid."""
    return SearchedTissue(
        slide_size=slide_size, mpp=mpp, step=tissue.scale, tissue=tissue, limit=limit
    )


def blank_samples(slide_size: tuple[int, int], step: float) -> BitMask:
    """Make an empty mask that spans a slide."""
    width, height = slide_size
    return BitMask.blank((int(height / step) + 1, int(width / step) + 1), step)


def near_samples(
    on_sample: Callable[[NDArray[np.float64]], NDArray[np.bool_]],
    step: float,
    xy: NDArray[np.float64],
) -> NDArray[np.bool_]:
    """Tell which positions lie on or beside a sample, as every detection at a mask's edge does."""
    found = on_sample(xy)
    missed = np.flatnonzero(~found)
    for shift in itertools.product((-step, 0, step), repeat=2):
        if len(missed):
            found[missed] = on_sample(xy[missed] + shift)
            missed = missed[~found[missed]]
    return found


class SearchRecord(str):
    """The searched tissue and the regions as text, which a DataFrame's ``attrs`` can carry.

    Text survives pandas' copying of ``attrs`` at no cost, and is saved with them in Parquet.
    """

    __slots__ = ()
    _VERSION = 1

    def __repr__(self) -> str:
        return "<the tissue that was searched>"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @classmethod
    def of(cls, searched: SearchedTissue, regions: Sequence[Region]) -> Self:
        facts = {
            "version": cls._VERSION,
            "grid": [searched.slide_size, searched.mpp, searched.step],
            "tissue": [searched.tissue.mask.shape[1], searched.tissue.scale],
            "limit": None if searched.limit is None else searched.limit.wkb_hex,
            "regions": [[one.shape.wkb_hex, one.name, one.region_class] for one in regions],
        }
        arrays = {
            "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8),
            "tissue": np.packbits(searched.tissue.mask, axis=1),
        }
        if searched.samples:
            arrays["samples"] = searched.samples.packed
        return cls(base64.b64encode(zlib.compress(safetensors.numpy.save(arrays), 1)).decode())

    def read(self) -> tuple[SearchedTissue, list[Region]]:
        arrays = safetensors.numpy.load(zlib.decompress(base64.b64decode(self)))
        facts = json.loads(arrays["facts"].tobytes())
        if facts["version"] > self._VERSION:
            raise HistonucleiError("This table needs a newer version of napari-histonuclei.")
        (width, height), mpp, step = facts["grid"]
        columns, scale = facts["tissue"]
        mask = np.unpackbits(arrays["tissue"], axis=1, count=columns).view(bool)
        searched = SearchedTissue(
            slide_size=(width, height),
            mpp=mpp,
            step=step,
            tissue=TissueMask(mask, scale),
            limit=shapely.from_wkb(facts["limit"]),
            samples=BitMask(arrays["samples"], step) if "samples" in arrays else None,
        )
        return searched, [Region(shapely.from_wkb(wkb), *names) for wkb, *names in facts["regions"]]
