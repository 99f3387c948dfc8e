"""Does the LoG of hematoxylin, as a fourth input, pay for its time?

python benchmarks/log_input.py NUCLEI_FOLDER

Trains the network with and without it on the same crops, and scores held-out patients.
"""

import sys
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from napari_histonuclei.models.detection.architecture import FLARE, heat_map_layers
from napari_histonuclei.models.detection.fitting import fit_steps
from napari_histonuclei.models.detection.network import HeatMapNetwork
from napari_histonuclei.models.detection.peaks import find_peaks
from napari_histonuclei.stains.density import optical_density
from napari_histonuclei.stains.vectors import H_AND_E
from napari_histonuclei.training.datasets import hold_out_patients
from napari_histonuclei.training.detection import train as recipe
from napari_histonuclei.training.detection.crops import CropSampler
from napari_histonuclei.training.detection.examples import load_example
from napari_histonuclei.training.detection.metrics import DetectionScore, score_points
from napari_histonuclei.training.detection.recipes import RECIPES

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
from train_cnn import training_images

STEPS, SEEDS, SIGMA, PAD = 2000, 2, 3.5, 24
UNMIX = np.linalg.inv(H_AND_E.matrix)[None, :, 0]


def with_log(density):
    blurred = cv2.GaussianBlur(cv2.transform(density, UNMIX), (0, 0), SIGMA)
    return cv2.merge([density, cv2.Laplacian(blurred, -1, scale=-3 * SIGMA**2)])


def best_f1(network, prepare, examples):
    thresholds = np.arange(0.15, 0.5, 0.025)
    scores = [DetectionScore()] * len(thresholds)
    for example in examples:
        density = optical_density(example.rgb, example.white, flare=FLARE)
        padding = [(PAD, PAD + -side % 8) for side in density.shape[:2]]
        with torch.inference_mode():
            logits = network(torch.from_numpy(prepare(np.pad(density, [*padding, (0, 0)])))[None])
        xy, height = find_peaks(logits[0, 0].sigmoid().numpy(), floor=0.15, radius=2.5)
        for i, threshold in enumerate(thresholds):
            found = 2 * xy[height >= threshold] + 0.5 - PAD
            scores[i] += score_points(found, example.xy, mpp=recipe.MODEL_MPP)
    return max(score.f1 for score in scores)


def next_batch(sampler, prepare):
    batch = sampler.batch(RECIPES["heatmap"].batch)
    return batch._replace(density=np.stack([prepare(crop) for crop in batch.density]))


def main():
    training, held_out = (
        [load_example(image, recipe.MODEL_MPP, ()) for image in part]
        for part in hold_out_patients(training_images(Path(sys.argv[1])), 0.2)
    )
    for seed in range(SEEDS):
        for name, channels, prepare in (("density", 3, np.asarray), ("density + LoG", 4, with_log)):
            torch.manual_seed(seed)
            network = HeatMapNetwork(heat_map_layers(), channels)
            sampler = CropSampler(training, mpp=recipe.MODEL_MPP, strength=0.8, seed=seed)
            batches = partial(next_batch, sampler, prepare)
            list(fit_steps(network, batches, steps=STEPS, rate=RECIPES["heatmap"].rate))
            print(f"seed {seed}, {name}: F1 {best_f1(network, prepare, held_out):.4f}", flush=True)
    tile = np.random.default_rng(0).random((1000, 1000, 3), np.float32)
    start = time.process_time()
    for _ in range(20):
        with_log(tile)
    print(f"The LoG costs {50 * (time.process_time() - start):.1f} ms for a million pixels")


if __name__ == "__main__":
    main()
