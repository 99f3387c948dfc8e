"""The ``cdbn`` method: a deep belief network's features, counted in a codebook, then an SVM."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..cpu_threads import torch_threads
from ..devices import on_device
from ..model_file import Weights
from .cdbn_layers import WIDTHS, average_to, fit_layer, fit_whitening, pooled, whiten
from .method import Arrays, MethodOptions, Scored, TrainingSet, stage
from .svm import fit_svm, svm_scores

#: Each layer's part of the codebook of 300, and of a histogram. Higher layers say more of the
#: patient and less of the class.
_WORDS, _SHARES = (240, 40, 20), (0.8, 0.15, 0.05)
#: A descriptor is shared among the words that are nearly as close as its nearest.
_SOFTNESS = 0.08
_SIDE = 150
#: Tiles that the network and the codebook learn from, and that the SVM does.
_NETWORK_TILES, _SVM_TILES = 192, 2000
_WHITENING_TILES = 64
_TYPICAL_GREY = 0.65
_DESCRIPTORS_CLUSTERED = 12_000
_BATCH = 8


class Cdbn:
    largest_input = _SIDE

    def __init__(self, options: MethodOptions, device: str) -> None:
        self.options, self._device = options, device

    def load(self, progress: Callable[[int, int], None] | None = None) -> None:
        """It needs nothing."""

    def prepare(self, tiles: NDArray[np.uint8]) -> NDArray[Any]:
        """Make tiles grey, since colour tells laboratories apart better than it does tissues."""
        return np.array([cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY) for tile in tiles])

    def _images(self, tiles: NDArray[np.uint8]) -> Tensor:
        images = torch.tensor(tiles, device=self._device)[:, None] / 255 - _TYPICAL_GREY
        return functional.interpolate(images, (_SIDE, _SIDE), mode="bilinear")

    def _descriptors(self, net: Mapping[str, Tensor], tiles: NDArray[np.uint8]) -> list[Tensor]:
        """For each layer, (N, rows, columns, filters), on a grid no finer than the second's."""
        maps, layers = whiten(self._images(tiles), net["whitening"]), []
        for depth in range(len(WIDTHS)):
            maps = pooled(maps, net[f"rbm{depth}.weight"], net[f"rbm{depth}.bias"])
            layers.append(maps)
            maps = _standardise(net, depth, maps)
        layers[0] = average_to(layers[0], layers[1].shape[2])
        return [layer.sqrt().permute(0, 2, 3, 1) for layer in layers]

    def _bag(self, net: Mapping[str, Tensor], depth: int, descriptors: Tensor) -> Tensor:
        """Count words, to a sum of 1. A pyramid adds the quarters' counts, at half the weight."""
        words, spread = net[f"codebook{depth}.words"], net[f"codebook{depth}.spread"]
        closeness = (descriptors @ words.T - words.square().sum(dim=1) / 2) / (_SOFTNESS * spread)
        closeness = (closeness - closeness.amax(dim=-1, keepdim=True)).clamp(min=-30)
        places = closeness.softmax(dim=-1).permute(0, 3, 1, 2)
        levels = [1, 2] if self.options.pyramid else [1]
        counts = [functional.adaptive_avg_pool2d(places, n).flatten(1) / n**2 for n in levels]
        return torch.cat(counts, dim=1) / len(levels)

    def _histograms(
        self, net: Mapping[str, Tensor], tiles: NDArray[np.uint8], progress: Callable[[float], None]
    ) -> NDArray[np.float32]:
        rows = []
        for start in range(0, len(tiles), _BATCH):
            layers = enumerate(self._descriptors(net, tiles[start : start + _BATCH]))
            bags = [_SHARES[depth] * self._bag(net, depth, found) for depth, found in layers]
            rows.append(torch.cat(bags, dim=1).cpu())
            progress(start / len(tiles))
        return torch.cat(rows).numpy()

    def _fit_network(
        self, tiles: NDArray[np.uint8], seed: int, progress: Callable[[float], None]
    ) -> dict[str, Tensor]:
        """Fit the whitening, and then each RBM on the output of the one before."""
        random = torch.Generator().manual_seed(seed)
        images = self._images(tiles)
        net = {"whitening": fit_whitening(images[:_WHITENING_TILES])}
        maps, depths = whiten(images, net["whitening"]), len(WIDTHS)
        for depth in range(depths):
            layer_progress = stage(progress, depth / depths, (depth + 1) / depths)
            weight, bias = fit_layer(maps, depth, random, layer_progress)
            maps = torch.cat([pooled(part, weight, bias) for part in maps.split(_BATCH)])
            spread, mean = torch.std_mean(maps, dim=(0, 2, 3), keepdim=True)
            parts = {"weight": weight, "bias": bias, "mean": mean, "spread": spread.mean() + 1e-4}
            net |= {f"rbm{depth}.{name}": part for name, part in parts.items()}
            maps = _standardise(net, depth, maps)
        return net

    def _fit_codebooks(
        self,
        net: Mapping[str, Tensor],
        tiles: NDArray[np.uint8],
        rng: np.random.Generator,
        seed: int,
    ) -> dict[str, Tensor]:
        """Cluster each layer's descriptors into its words."""
        from sklearn.cluster import KMeans

        batches = np.array_split(tiles, math.ceil(len(tiles) / _BATCH))
        by_layer = zip(*(self._descriptors(net, batch) for batch in batches), strict=True)
        codebooks = {}
        for depth, descriptors in enumerate(by_layer):
            points = torch.cat(descriptors).flatten(0, 2).cpu().numpy()
            points = rng.permutation(points)[:_DESCRIPTORS_CLUSTERED]
            points += rng.normal(0, 1e-5, points.shape)  # blank tiles repeat one point
            kmeans = KMeans(_WORDS[depth], init="random", n_init=1, max_iter=10, random_state=seed)
            kmeans.fit(points)
            spread = kmeans.inertia_ / len(points) + 1e-6
            for name, part in {"words": kmeans.cluster_centers_, "spread": spread}.items():
                codebooks[f"codebook{depth}.{name}"] = descriptors[0].new_tensor(part)
        return codebooks

    @torch.no_grad()
    def fit(self, training: TrainingSet) -> tuple[Arrays, NDArray[np.float32]]:
        rng = np.random.default_rng(training.seed)
        count, weights = len(training.labels), training.sample_weights
        sample = training.prepared[rng.choice(count, min(count, _NETWORK_TILES), p=weights)]
        net = self._fit_network(sample, training.seed, stage(training.progress, 0, 0.5))
        net |= self._fit_codebooks(net, sample, rng, training.seed)

        # Where there are too many, rare classes and patients are the last to be left out.
        kept = rng.choice(count, min(count, _SVM_TILES), replace=False, p=weights)
        encoding = stage(training.progress, 0.55, 0.95)
        histograms = self._histograms(net, training.prepared[kept], encoding)
        labels, kernel = training.labels[kept], self.options.kernel
        svm = fit_svm(histograms, labels, weights[kept], training.classes, kernel)
        arrays = {name: np.array(tensor.cpu().numpy(), ndmin=1) for name, tensor in net.items()}
        return arrays | svm, np.sqrt(histograms)

    @torch.no_grad()
    def _encode(self, weights: Weights, prepared: NDArray[Any]) -> NDArray[np.float32]:
        net = {
            name: torch.tensor(array, device=self._device)
            for name, array in weights.items()
            if not name.startswith("svm")
        }
        with torch_threads(1):
            return self._histograms(net, prepared, lambda _: None)

    def score(self, weights: Weights, prepared: NDArray[Any]) -> Scored:
        histograms = on_device(self._device, self._encode)(weights, prepared)
        return Scored(svm_scores(weights, histograms, self.options.kernel), np.sqrt(histograms))


def _standardise(net: Mapping[str, Tensor], depth: int, maps: Tensor) -> Tensor:
    return (maps - net[f"rbm{depth}.mean"]) / net[f"rbm{depth}.spread"]
