"""The SDAE paper's experiments: python benchmarks/sdae.py UCSB_FOLDER [benign|malignant]

Each subset writes its own table beside this file. With both tables there, it draws the plot.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from napari_histonuclei.models.dense import dense_logits
from napari_histonuclei.models.patches.sdae import as_inputs
from napari_histonuclei.training.datasets import read_dataset
from napari_histonuclei.training.patches.sets import NUCLEUS_CLASSES, UNLABELLED, nucleus_patches
from napari_histonuclei.training.patches.train import train_patches

HERE = Path(__file__).parent
#: The paper's numbers of other and of nucleus patches.
COUNTS = {"benign": (24_300, 8_700), "malignant": (12_800, 12_200)}
FOLDS, RATIOS, NOISY_PATCHES = 10, (0.1, 0.2, 0.3, 0.4, 0.5), 300
SDAE, MLP = "SDAE, 2 layers", "MLP, no pre-training"
#: L-BFGS is slow, so it gets two folds, and Adam's figure on those two stands beside it.
LBFGS, ADAM = "L-BFGS, two folds", "Adam, two folds"
NETWORKS = {
    "SDAE, 1 layer": {"sizes": (400,)},
    SDAE: {},
    "SDAE, 3 layers": {"sizes": (400, 200, 100)},
    LBFGS: {"optimiser": "lbfgs"},
    MLP: {"pretraining_steps": 0},
}
#: Each with the most patches that it is given.
BASELINES = {
    "Raw pixels, softmax": (lambda: LogisticRegression(max_iter=100, tol=1e-3), None),
    "PCA, softmax": (lambda: make_pipeline(PCA(0.98), LogisticRegression(tol=1e-3)), None),
    "k-NN": (KNeighborsClassifier, None),
    "SVM": (SVC, 4000),
    "Random forest": (lambda: RandomForestClassifier(40, random_state=0), 8000),
}
PLAIN = "SDAE, 2 layers, colours as they are"
#: The paper's accuracy for benign and malignant, with all labels and with a tenth.
PAPER = {
    "SDAE, 1 layer": (95.49, 86.73, None, None),
    SDAE: (98.27, 90.54, 97.98, 88.37),
    "SDAE, 3 layers": (98.28, 90.49, None, None),
    MLP: (96.28, 85.43, 95.78, 80.83),
    "Raw pixels, softmax": (97.05, 82.58, None, None),
    "PCA, softmax": (94.97, 80.01, None, None),
    "k-NN": (93.12, 88.02, 91.15, 82.56),
    "SVM": (96.67, 82.56, 92.35, 81.64),
    "Random forest": (96.42, 84.66, 94.15, 79.65),
}


def sample(folder, diagnosis, standardised):
    """The paper's numbers of patches, drawn evenly from all that qualify."""
    index = pd.read_csv(folder / "index.csv").set_index("id").diagnosis
    images = [image for image in read_dataset(folder) if index[image.id] == diagnosis]
    sets = [nucleus_patches(i, i.mpp, 10**6, standardised=standardised) for i in images]
    labels, rng = np.concatenate([one.labels for one in sets]), np.random.default_rng(0)
    kept = np.zeros(len(labels), bool)
    for label, count in enumerate(COUNTS[diagnosis]):
        kept[rng.choice(np.flatnonzero(labels == label), count, replace=False)] = True
    parts = np.split(kept, np.cumsum([len(one.labels) for one in sets])[:-1])
    return [
        replace(one, pixels=one.pixels[part], labels=one.labels[part])
        for one, part in zip(sets, parts, strict=True)
    ]


def joined(sets):
    labels = np.concatenate([one.labels for one in sets])
    return as_inputs(np.concatenate([one.pixels for one in sets]))[labels >= 0], labels[labels >= 0]


def fit(method, sets, rng):
    """A function from inputs to labels."""
    if method in BASELINES:
        (build, most), (inputs, labels) = BASELINES[method], joined(sets)
        chosen = rng.permutation(len(labels))[:most]
        return build().fit(inputs[chosen], labels[chosen]).predict
    options = {"held_out": 0, "balanced": False, **NETWORKS.get(method, {})}
    model = train_patches(sets, NUCLEUS_CLASSES, name="", mpp=0.35, standardised=True, **options)
    depth = len(model.settings.sizes)
    return lambda inputs: dense_logits(model.weights, inputs, depth, "sigmoid").argmax(axis=1)


def corrupted(inputs, rng):
    for ratio in RATIOS:
        yield (
            "Gaussian noise",
            ratio,
            inputs + ratio * rng.standard_normal(inputs.shape, np.float32),
        )
        pixels = inputs.reshape(len(inputs), 3, -1)
        hit = rng.random(pixels[:, :1].shape) < ratio
        noise = rng.random(pixels.shape, np.float32) * pixels.max(axis=(1, 2), keepdims=True)
        yield "Corrupted pixels", ratio, np.where(hit, noise, pixels).reshape(inputs.shape)


def run(folder, diagnosis):
    standard, plain = (sample(folder, diagnosis, choice) for choice in (True, False))
    rng = np.random.default_rng(0)
    fold_of, rows = rng.permutation(len(standard)) % FOLDS, []
    trials = [(method, "All labels") for method in [*NETWORKS, *BASELINES, PLAIN]]
    trials += [(method, "A tenth") for method, figures in PAPER.items() if figures[2]]
    for fold in range(FOLDS):
        for method, amount in trials:
            if method == LBFGS and fold >= 2:
                continue
            sets = plain if method == PLAIN else standard
            training = [one for one, own in zip(sets, fold_of, strict=True) if own != fold]
            inputs, labels = joined(
                [one for one, own in zip(sets, fold_of, strict=True) if own == fold]
            )
            if amount == "A tenth":
                training = [
                    replace(
                        s, labels=np.where(rng.random(len(s.labels)) < 0.1, s.labels, UNLABELLED)
                    )
                    for s in training
                ]
            start = time.perf_counter()
            predict = fit(method, training, rng)
            seconds = time.perf_counter() - start
            rows.append((method, amount, 0, 100 * np.mean(predict(inputs) == labels), seconds))
            if (method, amount) == (SDAE, "All labels") and fold < 2:
                rows.append((ADAM, *rows[-1][1:]))
            if amount == "All labels" and PAPER.get(method, [0] * 3)[2]:
                few = np.random.default_rng(fold).permutation(len(labels))[:NOISY_PATCHES]
                for kind, ratio, noisy in corrupted(inputs[few], np.random.default_rng(fold)):
                    rows.append(
                        (method, kind, ratio, 100 * np.mean(predict(noisy) == labels[few]), 0)
                    )
        print(f"{diagnosis}: fold {fold + 1} of {FOLDS}", flush=True)
    table = pd.DataFrame(rows, columns=["method", "test", "ratio", "accuracy", "seconds"])
    summary = table.groupby(["method", "test", "ratio"], sort=False).agg(
        accuracy=("accuracy", "mean"), error=("accuracy", "sem"), seconds=("seconds", "mean")
    )
    summary.round(2).to_csv(HERE / f"sdae_{diagnosis}.csv")


def plot():
    figure, axes = plt.subplots(2, 3, figsize=(14, 8), layout="constrained")
    for side, (diagnosis, (bars, *lines)) in enumerate(zip(COUNTS, axes, strict=True)):
        table = pd.read_csv(HERE / f"sdae_{diagnosis}.csv")
        for test, column, colour in (("All labels", side, "C0"), ("A tenth", 2 + side, "C1")):
            ours = table[table.test == test]
            paper = [PAPER.get(method, [None] * 4)[column] for method in ours.method]
            bars.errorbar(
                ours.accuracy, ours.method, xerr=ours.error, fmt="o", c=colour, label=test
            )
            bars.plot(np.array(paper, float), ours.method, "x", c=colour, label=f"{test}, paper")
        bars.set(title=diagnosis.capitalize(), xlabel="Accuracy, %")
        bars.invert_yaxis()
        for axis, kind in zip(lines, ("Gaussian noise", "Corrupted pixels"), strict=True):
            for method, own in table[table.test == kind].groupby("method", sort=False):
                axis.plot(own.ratio, own.accuracy, "o-", label=method)
            axis.set(
                title=f"{diagnosis.capitalize()}: {kind}", xlabel="Ratio", ylabel="Accuracy, %"
            )
    axes[0, 0].legend()
    axes[0, 1].legend()
    figure.savefig(HERE / "sdae.png", dpi=80)


if __name__ == "__main__":
    for subset in sys.argv[2:] or COUNTS:
        run(Path(sys.argv[1]), subset)
    if all((HERE / f"sdae_{subset}.csv").exists() for subset in COUNTS):
        plot()
