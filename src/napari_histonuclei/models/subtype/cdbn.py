"""The ``cdbn`` method: a deep belief network's features, counted in a codebook, then an SVM."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..devices import all_threads
from ..model_file import Weights
from .cdbn_layers import WIDTHS, fit_layer, fit_whitening, pooled, whiten
from .method import Arrays, Lesson, MethodOptions, Scored
from .svm import fit_svm, svm_scores

CODEBOOK = 300
_SIDE = 150
#: Tiles that the network and the codebook learn from, and that the SVM does.
_NETWORK_TILES, _SVM_TILES = 192, 2000
_DESCRIPTORS_CLUSTERED = 24_000
_BATCH = 8
TOP = 1.0


class Cdbn:
    largest_input = _SIDE

    def __init__(self, options: MethodOptions, device: str) -> None:
        self.options, self._device = options, device

    def load(self, progress: Callable[[int, int], None] | None = None) -> None:
        """It needs nothing."""

    def prepare(self, tiles: NDArray[np.uint8]) -> NDArray[Any]:
        return tiles

    def _images(self, tiles: NDArray[np.uint8]) -> Tensor:
        images = torch.tensor(tiles, device=self._device).permute(0, 3, 1, 2) / 255 - 0.65
        return functional.interpolate(images, (_SIDE, _SIDE), mode="bilinear")

    def _descriptors(self, net: Mapping[str, Tensor], tiles: NDArray[np.uint8]) -> Tensor:
        """(N, rows, columns, D): at each place, what all three layers see around it."""
        maps = whiten(self._images(tiles), net["whitening"])
        layers = []
        for depth in range(len(WIDTHS)):
            maps = pooled(maps, net[f"rbm{depth}.weight"], net[f"rbm{depth}.bias"])
            layers.append(maps)
            maps = _standardise(net, depth, maps)
        side = layers[1].shape[2] // 2
        parts = [functional.adaptive_avg_pool2d(layer, side).sqrt() for layer in layers]
        parts[-1] = parts[-1] * TOP
        return torch.cat(parts, dim=1).permute(0, 2, 3, 1)

    def _histograms(
        self, net: Mapping[str, Tensor], tiles: NDArray[np.uint8], progress: Callable[[float], None]
    ) -> NDArray[np.float32]:
        """Each sums to 1. A pyramid adds those of the four quarters, at half the weight in all."""
        rows = []
        for start in range(0, len(tiles), _BATCH):
            descriptors = self._descriptors(net, tiles[start : start + _BATCH])
            codebook = net["codebook"]
            words = (descriptors @ codebook.T - codebook.square().sum(dim=1) / 2).argmax(dim=-1)
            places = functional.one_hot(words, len(codebook)).permute(0, 3, 1, 2).float()
            levels = [1, 2] if self.options.pyramid else [1]
            counts = [functional.adaptive_avg_pool2d(places, n).flatten(1) / n**2 for n in levels]
            rows.append(torch.cat(counts, dim=1).cpu() / len(levels))
            progress(start / len(tiles))
        return torch.cat(rows).numpy()

    @torch.no_grad()
    def fit(self, lesson: Lesson) -> tuple[Arrays, NDArray[np.float32]]:
        from sklearn.cluster import KMeans

        def stage(start: float, length: float, done: float) -> None:
            lesson.progress(start + length * done)

        rng, random = np.random.default_rng(lesson.seed), torch.Generator().manual_seed(lesson.seed)
        count = len(lesson.labels)
        sample = lesson.prepared[rng.choice(count, min(count, _NETWORK_TILES), p=lesson.odds)]
        images = self._images(sample)
        net = {"whitening": fit_whitening(images[:64])}
        maps = whiten(images, net["whitening"])
        for depth in range(len(WIDTHS)):
            weight, bias = fit_layer(maps, depth, random, partial(stage, depth / 6, 1 / 6))
            maps = torch.cat([pooled(part, weight, bias) for part in maps.split(_BATCH)])
            spread, mean = torch.std_mean(maps, dim=(0, 2, 3), keepdim=True)
            parts = {"weight": weight, "bias": bias, "mean": mean, "spread": spread.mean() + 1e-4}
            net |= {f"rbm{depth}.{name}": part for name, part in parts.items()}
            maps = _standardise(net, depth, maps)

        batches = np.array_split(sample, -(-len(sample) // _BATCH))
        found = torch.cat([self._descriptors(net, part).flatten(0, 2) for part in batches])
        points = rng.permutation(found.cpu().numpy())[:_DESCRIPTORS_CLUSTERED]
        points += rng.normal(0, 1e-5, points.shape)  # blank tiles give the same point many times
        clusters = KMeans(CODEBOOK, init="random", n_init=1, max_iter=20, random_state=lesson.seed)
        net["codebook"] = torch.tensor(clusters.fit(points).cluster_centers_, device=self._device)

        # Where there are too many, rare classes and patients are the last to be left out.
        kept = rng.choice(count, min(count, _SVM_TILES), replace=False, p=lesson.odds)
        histograms = self._histograms(net, lesson.prepared[kept], partial(stage, 0.55, 0.4))
        svm = fit_svm(
            histograms, lesson.labels[kept], lesson.odds[kept], lesson.classes, self.options.kernel
        )
        arrays = {name: np.array(tensor.cpu().numpy(), ndmin=1) for name, tensor in net.items()}
        return arrays | svm, _features(histograms)

    @torch.no_grad()
    def score(self, weights: Weights, prepared: NDArray[Any]) -> Scored:
        net = {
            name: torch.tensor(array, device=self._device)
            for name, array in weights.items()
            if not name.startswith("svm")
        }
        with all_threads:
            histograms = self._histograms(net, prepared, lambda _: None)
            return Scored(
                svm_scores(weights, histograms, self.options.kernel), _features(histograms)
            )


def _standardise(net: Mapping[str, Tensor], depth: int, maps: Tensor) -> Tensor:
    return (maps - net[f"rbm{depth}.mean"]) / net[f"rbm{depth}.spread"]


def _features(histograms: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.sqrt(histograms[:, :CODEBOOK])
