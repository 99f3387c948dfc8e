"""The LoG-CNN paper's Table II, and its bootstrapping: python benchmarks/log_cnn.py NUCLEI_FOLDER

Each network has a short run of equal length, and is measured on the held-out training patients.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import torch

from napari_histonuclei.models.detection.fitting import batch_loss
from napari_histonuclei.training.datasets import hold_out_patients
from napari_histonuclei.training.detection import train as detector
from napari_histonuclei.training.detection.evaluation import choose_threshold, predict, score

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from teacher import half_precision
from train_cnn import training_images

STEPS = 600


def papers_descent(network, next_batch, *, steps, **_):
    """Plain gradient descent at the paper's rate, with its L1 and L2 penalties."""
    descent = torch.optim.SGD(
        network.to(memory_format=torch.channels_last).parameters(), 1e-5, weight_decay=0.01
    )
    for _ in range(steps):
        batch = next_batch()
        loss = batch_loss(network(torch.from_numpy(batch.density)), batch)
        descent.zero_grad()
        (loss + 0.001 * sum(p.abs().sum() for p in network.parameters())).backward()
        descent.step()
        yield loss.item()


def main():
    training, held_out = hold_out_patients(training_images(Path(sys.argv[1])), 0.1)

    def measure(label, windows, bootstrap=False):
        with half_precision():
            model = detector.train_detector(
                training, name=label, windows=windows, bootstrap=bootstrap, steps=STEPS, held_out=0
            )
        found = predict(model, held_out, workers=1)
        figures = score(found, choose_threshold(found)).as_dict()
        print(label, *(f"{name} {value:.3f}" for name, value in figures.items()), flush=True)

    for windows in ("log", "nuclear", "rgb"):
        measure(windows, windows)
    measure("log, bootstrapped", "log", bootstrap=True)
    with patch.object(detector, "fit_steps", papers_descent):
        measure("log, the paper's optimiser", "log")


if __name__ == "__main__":
    main()
