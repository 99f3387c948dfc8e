"""Which threshold serves tissue from another lab? python benchmarks/unseen_sets.py NUCLEI_FOLDER

Trains a short model without each training set in turn, and scores the set that was left out.
"""

import sys
from pathlib import Path

import torch

from napari_histonuclei.training.datasets import hold_out_patients
from napari_histonuclei.training.detector import train_detector
from napari_histonuclei.training.evaluation import predict

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
from train_cnn import training_images

STEPS = 3000


def leave_out(folder, name):
    """Predictions on held-out patients of the other sets, and on the set left out."""
    torch.set_num_threads(1)
    images = training_images(folder)
    training, familiar = hold_out_patients([i for i in images if i.dataset != name], 0.1)
    model = train_detector(training, name=name, steps=STEPS, held_out=0)
    return predict(model, familiar), predict(model, [i for i in images if i.dataset == name])
