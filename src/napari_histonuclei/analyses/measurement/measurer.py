"""Outline and measure the nuclei in one part of a slide: a tile of a job, or a view."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.geometry import to_grid
from ...core.grid import Bounds, bounds_of, grown
from ...core.nuclei import NO_NUCLEI, Nuclei
from ...core.outline_column import outline_column
from ...core.rays import OUTLINE, Rays, Runs, fill_outlines, outline_vertices
from ...models.kinds import Task
from ...models.outlines.architecture import LONGEST_RAY_UM, MPP
from ...models.outlines.outliner import Outliner
from ...models.outlines.sampling import REACH_UM
from ...models.outlines.separation import separate
from ...models.registry import ModelLike, load_model
from ...slides.retouch import plan_retouch
from ...slides.slide import Slide
from ...slides.source import UNSCANNED, Pixels
from ...slides.tissue import TissueMask, find_tissue
from ...stains.vectors import Stains
from ..detection.job import require_fine_enough
from ..stains.fit import estimate_stains
from .columns import NEAREST, NUCLEUS_SCORE, ON_EDGE
from .intensity import RING_UM, PixelGroups, measure_stains
from .shape import measure_shapes

DEFAULT_OUTLINER = "outlines"
#: The outline around a point this far away can still touch a nucleus's outline or ring.
_CONTACT_UM = 2 * LONGEST_RAY_UM + RING_UM + MPP
#: No pixel or point that is further from a nucleus changes its outline, shape or stains.
MARGIN_UM = _CONTACT_UM + REACH_UM
#: An outline that comes within so many pixels of a missing one was probably stopped by it.
_EDGE_PIXELS = 2
_DECIMALS = 4
#: Few enough nuclei that their pixels stay in the CPU's cache.
_BATCH = 512


class Measurer:
    """Measures nuclei on one slide. Safe to call from many threads.

    ``stains`` gives the vectors, and by default they are estimated on all of ``tissue``. Results
    are the same however the slide is divided.
    """

    def __init__(
        self,
        slide: Slide,
        *,
        stains: Stains | None = None,
        tissue: TissueMask | None = None,
        model: ModelLike = DEFAULT_OUTLINER,
    ) -> None:
        self.slide = slide
        self.mpp = require_fine_enough(slide)
        self.outliner: Outliner = load_model(model, Task.MEASURE)
        tissue = tissue or find_tissue(slide)
        self._retouch = plan_retouch(slide, tissue)
        vectors = stains or estimate_stains(slide, tissue=tissue)
        self.stains = vectors.replace(white=slide.overview.white)
        #: Level-0 pixels for each of those that are measured.
        self.scale = MPP / self.mpp
        #: ``MARGIN_UM`` in level-0 pixels.
        self.margin = MARGIN_UM / self.mpp

    @property
    def method(self) -> str:
        """A text that is equal for measurers that give the same results."""
        colours = self.stains.model_dump_json(include={"names", "vectors", "white"})
        return f"{self.outliner.fingerprint} {self.mpp} {colours}"

    def in_view(self, nuclei: Nuclei, bounds: Bounds) -> Nuclei:
        """Give those of ``nuclei`` that are within ``bounds``, with all their measurements.

        The others are their neighbours, so give at least those within ``margin`` of the bounds.
        The column ``outline`` holds rays, which ``core.rays.outline_vertices`` turns into corners.
        """
        shown = nuclei.within(bounds)
        measured = self.measure(shown, nuclei.within(grown(bounds, self.margin)))
        distances, margin = np.full(len(shown), np.nan, np.float32), self.margin
        # The search widens for the few that stand alone, to spare a tree of the whole slide.
        while not (distances <= margin * self.mpp).all():
            margin *= 4
            around = nuclei.within(grown(bounds, margin))
            distances = nearest_distances(shown.xy, around.xy, self.mpp)
            if len(around) == len(nuclei):
                break
        return measured.with_columns(**{NEAREST: distances})

    def measure(self, nuclei: Nuclei, neighbours: Nuclei) -> Nuclei:
        """Read the pixels around some nuclei, and add all but their nearest neighbours' distances.

        ``neighbours`` holds ``nuclei``, in the same order, and every other within ``margin``.
        """
        return self.measure_on(*self.read_around(nuclei), nuclei, neighbours)

    def read_around(self, nuclei: Nuclei) -> tuple[Pixels, tuple[int, int]]:
        """Read all the pixels that bear on some nuclei, and give their top left corner."""
        if not len(nuclei):
            return Pixels(np.zeros((1, 1, 3), np.uint8)), (0, 0)
        reach = to_grid(bounds_of(nuclei["x"], nuclei["y"], self.margin), self.scale)
        left, top, right, bottom = map(math.floor, reach)
        pixels = self.slide.read(left, top, right - left + 2, bottom - top + 2, scale=self.scale)
        return pixels, (left, top)

    def measure_on(
        self, pixels: Pixels, corner: tuple[int, int], nuclei: Nuclei, neighbours: Nuclei
    ) -> Nuclei:
        """Do as ``measure``, on pixels that were read at ``scale`` from ``corner``."""
        rgb, gaps = pixels.rgb, self._gaps(pixels, corner)
        window = (*corner, rgb.shape[1], rgb.shape[0])
        touching, own = NO_NUCLEI, np.empty(0, np.intp)
        if len(nuclei):
            bounds = bounds_of(nuclei["x"], nuclei["y"], _CONTACT_UM / self.mpp)
            touching = neighbours.within(bounds)
            own = np.flatnonzero(np.isin(touching.places, nuclei.places))
        xy, all_xy = to_grid(touching.xy, self.scale), to_grid(neighbours.xy, self.scale)
        retouched = self._retouch.apply(rgb, *corner, self.scale)
        proposed = self.outliner.propose(retouched, self.stains.white, xy - corner, all_xy - corner)
        rays = separate(xy * MPP, proposed.rays)

        def filled(rows: slice | NDArray[np.intp], lengths: Rays, grown_um: float = 0) -> Runs:
            return fill_outlines(*outline_vertices(xy[rows], lengths[rows], MPP, grown_um), window)

        # Outlines before they were parted, since what was trimmed off is not cytoplasm either.
        not_cytoplasm = np.zeros(rgb.shape[:2], bool) if gaps is None else gaps > 0
        for start in range(0, len(xy), _BATCH):
            not_cytoplasm.put(filled(slice(start, start + _BATCH), proposed.rays).pixels(), True)
        edge = None if gaps is None else cv2.dilate(gaps, np.ones((2 * _EDGE_PIXELS + 1,) * 2))

        batches = []
        for rows in np.split(own, range(_BATCH, len(own), _BATCH)):
            inside = PixelGroups(filled(rows, rays), len(rows))
            rings = PixelGroups(filled(rows, rays, RING_UM), len(rows), not_cytoplasm)
            numbers = measure_shapes(rays[rows]) | measure_stains(rgb, self.stains, inside, rings)
            numbers[NUCLEUS_SCORE] = proposed.nucleus_score[rows].astype(np.float64)
            columns: dict[str, NDArray[Any]] = {
                name: _rounded(values) for name, values in numbers.items()
            }
            columns[ON_EDGE] = np.zeros(len(rows), bool)
            if edge is not None:
                columns[ON_EDGE] = inside.mean(edge.take(inside.pixels)) != 0
            batches.append(columns)
        joined = {name: np.concatenate([one[name] for one in batches]) for name in batches[0]}
        return Nuclei(nuclei.columns | joined | {OUTLINE: rays[own]})

    def _gaps(self, pixels: Pixels, corner: tuple[int, int]) -> NDArray[np.uint8] | None:
        """Add to the gaps any dark surround, such as an eyepiece's, which also cuts nuclei."""
        only_surround = replace(self._retouch, green_counterstain=False)
        repainted = only_surround.apply(pixels.rgb, *corner, self.scale)
        if repainted is pixels.rgb:
            return pixels.gaps
        surround = (repainted != pixels.rgb).any(axis=2) * np.uint8(UNSCANNED)
        return np.asarray(surround if pixels.gaps is None else np.maximum(surround, pixels.gaps))

    def as_columns(self, measured: Nuclei) -> pd.DataFrame:
        """Give the measurements as a table, with the outlines last."""
        names = [name for name in measured.columns if name not in (*NO_NUCLEI.columns, OUTLINE)]
        columns = {name: measured[name] for name in names}
        columns[OUTLINE] = outline_column(measured[OUTLINE], self.mpp)
        return pd.DataFrame(columns, copy=False)


def _rounded(values: NDArray[np.float64]) -> NDArray[np.float32]:
    return values.round(_DECIMALS).astype(np.float32)


def nearest_distances(
    xy: NDArray[np.float64], among: NDArray[np.float64], mpp: float
) -> NDArray[np.float32]:
    """Find the µm from each point to the nearest other of ``among``, which includes it."""
    from scipy.spatial import KDTree  # slow to import

    tree = KDTree(among, balanced_tree=False, compact_nodes=False)
    distances = np.asarray(tree.query(xy, k=[2])[0])[:, 0] * mpp
    return _rounded(np.where(np.isfinite(distances), distances, np.nan))
