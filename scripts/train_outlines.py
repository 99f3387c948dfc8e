"""Make the bundled ``outlines`` model, in two stages.

    python scripts/train_outlines.py train NUCLEI_FOLDER MODEL_FILE
    python scripts/train_outlines.py finish NUCLEI_FOLDER MODEL_FILE

NUCLEI_FOLDER holds the sets that are named below, laid out as docs/training.md describes, each with
labels/<id>.png. Training takes about ten minutes on one core that has bfloat16, and saves the model
as it goes. Finishing chooses the length of the rays, and then writes the test figure on the card.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from train_cnn import CREDITS, LICENCE

from napari_histonuclei import load_model
from napari_histonuclei.models.card import Accuracy, ModelCard, TrainingData
from napari_histonuclei.models.outlines.architecture import MPP
from napari_histonuclei.models.outlines.network import OutlineNetwork
from napari_histonuclei.models.outlines.outliner import Outliner
from napari_histonuclei.training.datasets import (
    hold_out_patients,
    read_dataset,
    without_test_patients,
)
from napari_histonuclei.training.outlines.evaluation import (
    detected_points,
    outline_figures,
    score_outlines,
)
from napari_histonuclei.training.outlines.examples import load_outlined
from napari_histonuclei.training.outlines.train import draw_pool, fit_outlines

#: Each set's share of the crops.
SHARES = {"consep": 0.17, "tnbc": 0.2, "dsb2018_colour": 0.1, "nuinsseg": 0.53}
ALL_CREDITS = CREDITS | {"dsb2018_colour": ("Caicedo et al., 2019", "CC0")}
CHOOSING_SETS, TEST_SET = ("cpm15", "cpm17"), "monuseg_test"
STEPS, STEPS_BETWEEN_SAVES = 40_000, 1000
RAY_SCALES = (1.0, 1.02, 1.04, 1.06, 1.08, 1.1)
#: Panoptic quality that may be given up for shorter rays, which the training sets prefer.
QUALITY_TOLERANCE = 0.002


def training_images(folder):
    """A set without its test split, or else without a tenth of its patients."""
    images = read_dataset(folder)
    kept = without_test_patients(images)
    return kept if len(kept) < len(images) else hold_out_patients(images, 0.1)[0]


def train(folder, output):
    examples, weights, credited = [], [], []
    for name, share in SHARES.items():
        images = training_images(folder / name)
        loaded = [load_outlined(image, has_clumps=name == "tnbc") for image in images]
        counts = np.array([len(example.centres) for example in loaded])
        examples += loaded
        weights.append(share * np.sqrt(counts) / np.sqrt(counts).sum())
        credit, licence = ALL_CREDITS[name]
        amounts = {"images": len(images), "nuclei": int(counts.sum())}
        credited.append(TrainingData(name=name, credit=credit, licence=licence, **amounts))
    card = ModelCard(
        name="outlines",
        kind="rays",
        description="A small network that outlines the nucleus at any point, up to 30 µm across.",
        mpp=MPP,
        training_data=credited,
        licence=LICENCE,
    )
    torch.manual_seed(0)
    network, weights = OutlineNetwork(), np.concatenate(weights)
    typical = draw_pool(np.random.default_rng(1), examples, weights, 2000).inputs
    losses = []
    for loss in fit_outlines(network, examples, weights, steps=STEPS, bfloat16=True):
        losses.append(loss)
        if len(losses) % STEPS_BETWEEN_SAVES == 0:
            print(f"step {len(losses)}: {np.mean(losses[-STEPS_BETWEEN_SAVES:]):.4f}", flush=True)
            Outliner(card, network.export(typical)).save(output)


def scorer(images):
    """Give a function that scores a model on the points that cnn finds in some images."""
    pairs = list(zip(images, detected_points(images), strict=True))
    return lambda model: outline_figures([score_outlines(model, *pair) for pair in pairs])


def finish(folder, output):
    score = scorer([image for name in CHOOSING_SETS for image in read_dataset(folder / name)])
    trained = load_model(output)
    models = [trained.with_card(settings={"ray_scale": scale}) for scale in RAY_SCALES]
    qualities = np.array([score(one)["panoptic quality"] for one in models])
    model = models[np.argmax(qualities >= qualities.max() - QUALITY_TOLERANCE)]
    figures = scorer(read_dataset(folder / TEST_SET))(model)
    del figures["detection"], figures["overlap"]
    method = "On cnn's points in MoNuSeg's 14 test images (Kumar et al., 2020), saved as JPEG"
    model = model.with_card(accuracy=(Accuracy(method=method, figures=figures),))
    model.save(output)
    print(model.card.settings, model.card.describe(), sep="\n")


if __name__ == "__main__":
    stage, *paths = sys.argv[1:]
    {"train": train, "finish": finish}[stage](*map(Path, paths))
