"""Which threshold serves tissue from another lab? python benchmarks/unseen_sets.py NUCLEI_FOLDER

Trains a short model without each training set in turn, and scores the set that was left out.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from napari_histonuclei.training.datasets import hold_out_patients
from napari_histonuclei.training.detection.evaluation import predict, score
from napari_histonuclei.training.detection.train import train_detector

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
from train_cnn import SETS, training_images

STEPS = 3000
OFFSETS = (-0.12, -0.08, -0.04, 0, 0.04)


def leave_out(folder, name):
    """F1 on the set left out, around the threshold that is best for the others' patients."""
    torch.set_num_threads(1)
    images = training_images(folder)
    training, familiar = hold_out_patients([i for i in images if i.dataset != name], 0.1)
    model = train_detector(training, name=name, steps=STEPS, held_out=0)
    familiar = predict(model, familiar)
    unseen = predict(model, [i for i in images if i.dataset == name])
    best = max(np.arange(0.1, 0.56, 0.02), key=lambda threshold: score(familiar, threshold).f1)
    return [score(unseen, best + offset).f1 for offset in OFFSETS]


def main():
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(partial(leave_out, Path(sys.argv[1])), SETS))
    table = pd.DataFrame(rows, index=list(SETS), columns=OFFSETS)
    table.loc["mean"] = table.mean()
    print(table.round(3))


if __name__ == "__main__":
    main()
