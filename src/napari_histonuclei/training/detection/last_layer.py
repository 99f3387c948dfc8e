"""Refit only the last layer of a heat-map network, anchored to what it says already.

With the other layers frozen, the map of centres and the class maps are separate logistic
regressions on the same features, so correcting one cannot disturb the other. Each is refitted with
a penalty on how far its output moves over every nucleus in sight.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ...core.classes import NO_CLASS
from ...core.geometry import to_grid
from ...models.detection.architecture import FLARE, HEAD, HEAT_STRIDE
from ...models.detection.heat_map import HeatMapDetector
from ...models.detection.network import BLOCK, HeatMapNetwork
from ...stains.density import optical_density
from .comparison import Reading, judged_nuclei
from .crops import TARGET_SIGMA_UM
from .examples import FIELD_MARGIN, Example, on_glass
from .metrics import MATCH_RADIUS_UM, match_points

Floats = NDArray[np.float32]

#: A correction teaches the heat map's pixels within this distance.
_RADIUS_UM = 2.0
#: Half the diagonal of a heat-map pixel, in the image's pixels.
_NEAREST_PIXEL = HEAT_STRIDE / np.sqrt(2)
#: Blocks that are fainter than this in the map of centres are background. They are anchored with
#: this weight, or new points would appear there freely; one in so many each way stands for them.
_FAINTEST_HEAT = 0.02
_BACKGROUND_WEIGHT = 0.03
_BACKGROUND_STRIDE = 3
#: A missed nucleus is raised towards this much over the threshold, and no further.
_HEADROOM = 0.25
#: A penalty on the weights themselves, as a share of the features' mean variance. It keeps
#: changes small on tissue that is unlike any in sight.
_RIDGE = 0.01
_ITERATIONS = 40
_KERNEL, _BIAS = f"conv.{HEAD}.weight", f"conv.{HEAD}.bias"


class Samples(NamedTuple):
    """Pixels of the heat map, and what they should say."""

    features: Floats  # (N, features)
    place: NDArray[np.intp]  # Each one's place in its block. Each place has its own weights.
    target: Floats  # (N, choices): probabilities


class _View:
    """The last layer's inputs over one example."""

    def __init__(self, network: HeatMapNetwork, example: Example) -> None:
        rgb = on_glass(example.rgb, example.white, FIELD_MARGIN)
        density = torch.from_numpy(optical_density(rgb, example.white, flare=FLARE))
        with torch.inference_mode():
            features = network.features(density[None])
            heat = network.conv[HEAD](features)[0, : BLOCK**2].sigmoid().numpy()
        padded = np.pad(features[0].permute(1, 2, 0).numpy(), [(1, 1), (1, 1), (0, 0)])
        self._windows = sliding_window_view(padded, (3, 3), axis=(0, 1))
        #: The rows and columns of the blocks on nuclei, and how much each is anchored.
        on_nuclei = heat.max(axis=0) > _FAINTEST_HEAT
        self.on_nuclei = np.nonzero(on_nuclei)
        self.anchor_weights = (heat * (1 - heat)).mean(axis=0)[self.on_nuclei]
        sampled = np.zeros_like(on_nuclei)
        sampled[::_BACKGROUND_STRIDE, ::_BACKGROUND_STRIDE] = True
        self.on_background = np.nonzero(sampled & ~on_nuclei)

    def features(self, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Floats:
        """Give the inputs of some blocks, each with a 1 for the bias."""
        windows = self._windows[rows, columns]
        flat = windows.reshape(len(rows), np.prod(windows.shape[1:]))
        return np.column_stack([flat, np.ones(len(rows), np.float32)])

    def around(
        self, xy: NDArray[np.float64], radius: float
    ) -> tuple[Floats, NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
        """Give the features, place, point and distance of each heat-map pixel near some points."""
        centres = to_grid(xy + FIELD_MARGIN, HEAT_STRIDE)
        reach = int(np.ceil(radius / HEAT_STRIDE))
        offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
        pixels = np.rint(centres).astype(int)[:, None] + offsets
        distance = np.linalg.norm(pixels - centres[:, None], axis=2) * HEAT_STRIDE
        size = np.multiply(self._windows.shape[1::-1], BLOCK)
        near = (distance <= radius) & ((pixels >= 0) & (pixels < size)).all(axis=2)
        block, within = np.divmod(pixels[near], BLOCK)
        place = within[:, 1] * BLOCK + within[:, 0]
        return self.features(block[:, 1], block[:, 0]), place, np.nonzero(near)[0], distance[near]


def _head(detector: HeatMapDetector) -> Floats:
    """Give the last layer as (maps, places, features), with the bias last."""
    kernel, bias = detector.weights[_KERNEL], detector.weights[_BIAS]
    rows = np.column_stack([kernel.reshape(len(kernel), -1), bias])
    return rows.reshape(-1, BLOCK**2, rows.shape[1])


class LastLayer:
    """A detector's last layer, and its inputs on some examples."""

    def __init__(self, detector: HeatMapDetector, examples: Sequence[Example]) -> None:
        self.detector = detector
        self._examples = examples
        network = HeatMapNetwork(detector.layers).eval()
        network.restore(detector.weights)
        self._views = [_View(network, example) for example in examples]
        self._head = _head(detector)
        self._radius = _RADIUS_UM / detector.card.mpp
        size = self._head.shape[-1]
        moments = np.zeros((size, size))
        for view in self._views:
            features = view.features(*view.on_nuclei)
            moments += (features.T * view.anchor_weights) @ features
        self._variance = max(np.trace(moments) / size, 1)
        #: A change ``w`` of the weights costs ``w @ anchor @ w / 2``, which is about the
        #: Kullback-Leibler divergence of the new map from the old.
        self._anchor = moments + _RIDGE * self._variance * np.eye(size)

    @cached_property
    def _detection_anchor(self) -> NDArray[np.float64]:
        anchor = self._anchor.copy()
        for view in self._views:
            features = view.features(*view.on_background)
            anchor += _BACKGROUND_WEIGHT * _BACKGROUND_STRIDE**2 * (features.T @ features)
        return anchor

    def detection_samples(self, readings: Sequence[Reading]) -> Samples:
        """Collect the pixels of the nuclei that were missed, and of the false ones."""
        sigma = TARGET_SIGMA_UM / self.detector.card.mpp
        peak = min(1, self.detector.card.threshold + _HEADROOM)
        parts = []
        for view, example, reading in zip(self._views, self._examples, readings, strict=True):
            missed = example.xy[judged_nuclei(example) & (reading.point_of < 0)]
            for xy, height in ((missed, peak), (reading.found.xy[reading.false], 0)):
                features, place, _, distance = view.around(xy, self._radius)
                heat = height * np.exp(-(distance**2) / (2 * sigma**2))
                parts.append((features, place, np.column_stack([1 - heat, heat])))
        return Samples(*map(np.concatenate, zip(*parts, strict=True)))

    def class_samples(self, readings: Sequence[Reading]) -> Samples:
        """Collect the pixels of the nuclei whose class a person gave."""
        one_hot = np.eye(len(self.detector.card.classes), dtype=np.float32)
        parts = []
        for view, example, reading in zip(self._views, self._examples, readings, strict=True):
            # A class is read at the model's own point, so that is where it is taught.
            xy, found = example.xy.copy(), reading.point_of >= 0
            xy[found] = reading.found.xy[reading.point_of[found]]
            classed = judged_nuclei(example) & (example.label != NO_CLASS)
            features, place, nucleus, _ = view.around(xy[classed], self._radius)
            parts.append((features, place, one_hot[example.label[classed][nucleus]]))
        return Samples(*map(np.concatenate, zip(*parts, strict=True)))

    def parent_class_samples(
        self, readings: Sequence[Reading], parent_readings: Sequence[Reading]
    ) -> Samples:
        """Collect the pixels at which classes are read, with the class that the parent gave."""
        one_hot = np.eye(len(self.detector.card.classes), dtype=np.float32)
        radius = MATCH_RADIUS_UM / self.detector.card.mpp
        parts = []
        for view, own, parents in zip(self._views, readings, parent_readings, strict=True):
            partner = match_points(parents.found.xy, own.found.xy, radius)
            xy, label = own.found.xy[partner[partner >= 0]], parents.found.label[partner >= 0]
            features, place, nucleus, _ = view.around(xy, _NEAREST_PIXEL)
            parts.append((features, place, one_hot[label[nucleus]]))
        return Samples(*map(np.concatenate, zip(*parts, strict=True)))

    def close_calls(self, samples: Samples, margin: float) -> Samples:
        """Keep the samples whose class does not win clearly, and ask that it win by ``margin``."""
        logits = np.einsum("nf,cnf->nc", samples.features, self._head[1:, samples.place])
        wanted = samples.target > 0
        rival = np.where(wanted, -np.inf, logits).max(axis=1)
        lead = logits[wanted] - rival
        logits[wanted] = rival + np.maximum(lead, margin)
        close = lead < 2 * margin
        target = softmax(logits[close], axis=1)
        return Samples(samples.features[close], samples.place[close], target)

    def refit_detection(self, samples: Samples, stiffness: float) -> tuple[HeatMapDetector, float]:
        """Refit the map of centres, and give the new detector with its loss on the samples."""
        background_and_centre = np.stack([np.zeros_like(self._head[0]), self._head[0]])
        refitted, loss = _refit(background_and_centre, samples, stiffness * self._detection_anchor)
        head = self._head.copy()
        head[0] = refitted[1] - refitted[0]
        return self._with_head(head), loss

    def refit_classes(
        self, samples: Samples, stiffness: float, *, anchored: bool
    ) -> tuple[HeatMapDetector, float]:
        """Refit the class maps. New ones have nothing to be anchored to, and get a plain ridge."""
        penalty = self._anchor if anchored else self._variance * np.eye(len(self._anchor))
        head = self._head.copy()
        head[1:], loss = _refit(head[1:], samples, stiffness * penalty)
        return self._with_head(head), loss

    def adopt(self, detector: HeatMapDetector) -> None:
        """Go on from a detector that differs only in its last layer."""
        self.detector, self._head = detector, _head(detector)

    def _with_head(self, head: Floats) -> HeatMapDetector:
        weights = dict(self.detector.weights)
        rows = head.reshape(-1, head.shape[-1])
        weights[_KERNEL] = rows[:, :-1].copy().reshape(weights[_KERNEL].shape)
        weights[_BIAS] = rows[:, -1].copy()
        return HeatMapDetector(self.detector.card, weights)


def _refit(maps: Floats, samples: Samples, penalty: NDArray[np.float64]) -> tuple[Floats, float]:
    """Fit (choices, places, features) weights to the samples, and give their mean loss too."""
    # In these coordinates the penalty is a plain sum of squares, and L-BFGS needs few steps.
    whitening = solve_triangular(np.linalg.cholesky(penalty), np.eye(len(penalty)), lower=True)
    refitted, loss = maps.copy(), 0.0
    for place in range(BLOCK**2):
        here = samples.place == place
        features, target = samples.features[here], samples.target[here]
        logits, whitened = features @ maps[:, place].T, features @ whitening.T
        start = np.zeros(len(maps) * len(penalty))
        fit = minimize(
            _penalised_loss,
            start,
            (whitened, logits, target),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": _ITERATIONS},
        )
        refitted[:, place] += fit.x.reshape(len(maps), -1) @ whitening
        loss += fit.fun
    return refitted, loss / max(len(samples.place), 1)


def _penalised_loss(
    flat_change: NDArray[np.float64], features: Floats, logits: Floats, target: Floats
) -> tuple[float, NDArray[np.float64]]:
    """Give the cross-entropy plus half the change's squared length, and its gradient."""
    change = flat_change.reshape(logits.shape[1], -1)
    log_probability = log_softmax(logits + features @ change.T, axis=1)
    loss = -(target * log_probability).sum() + (change**2).sum() / 2
    gradient = (np.exp(log_probability) - target).T @ features + change
    return float(loss), gradient.ravel()
