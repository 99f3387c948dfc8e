"""The model that outlines the nucleus at any point."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from ...core.errors import HistonucleiError
from ...core.rays import RAY_UNIT_UM, RAYS, Rays
from ..card import ModelCard
from ..model_file import Weights
from ..stored import StoredModel
from .architecture import LONGEST_RAY_UM, MPP, TYPICAL_RADIUS_UM, weight_shapes
from .onnx_runner import compile_network
from .sampling import REACH_UM, density_bytes, sample_rays, with_points_marked

#: Few enough nuclei that every layer stays in the CPU's cache.
_BATCH = 64
_SHORTEST_RAY_UM = 0.25
#: Each ray moves this far towards its two neighbours, or noise would lower the circularity.
_SMOOTHING = 0.5


class OutlineSettings(BaseModel):
    #: Lengthens every ray. Annotators differ in how closely they follow the nuclear membrane.
    ray_scale: float = Field(default=1, ge=0.5, le=2)


class Proposals(NamedTuple):
    #: Each outline by itself. ``separate`` parts those that overlap.
    rays: Rays
    #: From 0, for a speck of carbon or bare cytoplasm, to 1 for a sure nucleus.
    nucleus_score: NDArray[np.float32]


class Outliner(StoredModel):
    def __init__(self, card: ModelCard, weights: Weights) -> None:
        super().__init__(card, weights)
        self.require_shapes(weight_shapes())
        self.settings = self.read_settings(OutlineSettings)
        if card.mpp != MPP:
            raise HistonucleiError(f"{card.name} must work at {MPP} µm per pixel.")

    @cached_property
    def _network(self) -> Callable[[NDArray[np.uint8]], NDArray[np.float32]]:
        return compile_network(self.weights)

    def propose(
        self,
        rgb: NDArray[np.uint8],
        white: Sequence[float],
        xy: NDArray[np.float64],
        neighbours: NDArray[np.float64],
    ) -> Proposals:
        """Outline the nuclei at (N, 2) points of an (H, W, 3) image at the card's resolution.

        ``neighbours`` are all the points that are known around there, ``xy`` among them. With none,
        each point is outlined as if no other shared its nucleus.
        """
        image = with_points_marked(density_bytes(rgb, white), neighbours)
        outputs = np.empty((len(xy), RAYS, 2), np.float32)
        for start in range(0, len(xy), _BATCH):
            batch = slice(start, start + _BATCH)
            outputs[batch] = self._network(sample_rays(image, xy[batch]))
        lengths = self.settings.ray_scale * TYPICAL_RADIUS_UM * np.exp(outputs[..., 0])
        beside = (np.roll(lengths, 1, axis=1) + np.roll(lengths, -1, axis=1)) / 2
        lengths += _SMOOTHING * (beside - lengths)
        lengths = lengths.clip(_SHORTEST_RAY_UM, LONGEST_RAY_UM)
        log_odds = outputs[..., 1].mean(axis=1).clip(-30, 30)
        rays = np.rint(lengths / RAY_UNIT_UM).astype(np.uint8)
        return Proposals(rays, 1 / (1 + np.exp(-log_odds)))

    def nucleus_scores(
        self, rgb: NDArray[np.uint8], white: Sequence[float], xy: NDArray[np.float64]
    ) -> NDArray[np.float32]:
        """Score 1 or more points, each by itself, without converting the rest of the image."""
        reach = math.ceil(REACH_UM / MPP)
        side, scores = 2 * reach + 1, []
        for batch in np.split(xy, range(_BATCH, len(xy), _BATCH)):
            centres = np.floor(batch)
            # The squares around the points, one below another.
            column = np.vstack(
                [cv2.getRectSubPix(rgb, (side, side), at) for at in centres.tolist()]
            )
            places = batch - centres + reach + np.outer(np.arange(len(batch)), [0, side])
            scores.append(
                self.propose(column.astype(np.uint8), white, places, places[:0]).nucleus_score
            )
        return np.concatenate(scores)
