"""A simulated user corrects one field a round: python benchmarks/simulated_user.py SET OUT_FOLDER

The first images of SET are tiled into one slide, which the user corrects from the ground truth.
After each round the bundled detector is retrained on all corrections so far, and scored on the
images of the other patients. Writes simulated_user.csv and simulated_user.png.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

from napari_histonuclei import load_model, open_slide
from napari_histonuclei.analyses.detection.job import Detection
from napari_histonuclei.core.geometry import covers
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.edits import points
from napari_histonuclei.study.folder import StudyFolder
from napari_histonuclei.study.receiving import run_into
from napari_histonuclei.training.datasets import read_dataset
from napari_histonuclei.training.detection.evaluation import predict, score
from napari_histonuclei.training.detection.fields import field_at, labelled_fields
from napari_histonuclei.training.detection.learning import learn
from napari_histonuclei.training.detection.metrics import MATCH_RADIUS_UM, match_points
from napari_histonuclei.training.detection.next_field import next_field

IMAGES, SIDE, ROUNDS, SEEDS = 5, 1024, 5, 3
ARMS = {
    "Next field, bootstrapping": (True, True),
    "Random fields, bootstrapping": (False, True),
    "Next field, no bootstrapping": (True, False),
}


def correct(document, field, truth):
    """Make the field right, check it, and return the number of clicks."""
    table = document.state.table
    shown = table.select()
    partner = match_points(shown.xy, truth, MATCH_RADIUS_UM / table.mpp)
    false = shown[(partner < 0) & covers(field, shown["x"], shown["y"])]
    missed = np.delete(truth, partner[partner >= 0], axis=0)
    missed = missed[covers(field, *missed.T)]
    document.apply(points.delete(table, false))
    document.apply(points.add(table, missed, ""))
    document.apply(points.check(table, field))
    return len(false) + len(missed) + 1


def simulate(folder, arm, seed):
    torch.set_num_threads(1)
    guided, bootstrap = ARMS[arm]
    images = read_dataset(folder)
    own = images[:IMAGES]
    others = [image for image in images if image.patient not in {i.patient for i in own}]
    slide = open_slide(
        np.hstack([i.open().read(0, 0, SIDE, SIDE).rgb for i in own]), mpp=own[0].mpp
    )
    truth = np.concatenate(
        [i.xy[(i.xy < SIDE - 0.5).all(axis=1)] + [SIDE * n, 0] for n, i in enumerate(own)]
    )
    rng, rows, clicks = np.random.default_rng(seed), [], 0
    model = parent = load_model("cnn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(SlideDocument(slide, StudyFolder(Path(scratch)))) as document,
    ):
        for fields in range(ROUNDS + 1):
            f1 = score(predict(model, others, workers=1), model.card.threshold).f1
            rows.append(
                {"arm": arm, "seed": seed, "fields": fields, "clicks": clicks, "f1": round(f1, 4)}
            )
            if fields == ROUNDS:
                return rows
            scope = document.state.scope(slide, in_regions=False)
            run_into(document, Detection(model=model).plan(scope), workers=1)
            field = next_field(slide, document.state.table) if guided else None
            while field is None or points.is_checked(document.state.table, field):
                field = field_at(slide, *rng.uniform(0, [slide.width, slide.height]))
            clicks += correct(document, field, truth)
            corrections = list(labelled_fields(slide, document.state.corrections))
            model = learn(
                parent, corrections, name="child", bootstrap=bootstrap, seed=seed
            ).detector
    return rows


def main():
    folder, out = map(Path, sys.argv[1:])
    with ProcessPoolExecutor() as pool:
        runs = [
            pool.submit(simulate, folder, arm, seed) for arm, seed in product(ARMS, range(SEEDS))
        ]
        table = pd.DataFrame(row for run in runs for row in run.result())
    table.to_csv(out / "simulated_user.csv", index=False)
    figure = Figure((6.5, 4), layout="constrained")
    axes = figure.subplots()
    for colour, (arm, rows) in enumerate(table.groupby("arm", sort=False)):
        for _, run in rows.groupby("seed"):
            axes.plot(run.clicks, run.f1, color=f"C{colour}", alpha=0.25, linewidth=1)
        mean = rows.groupby("fields")[["clicks", "f1"]].mean()
        axes.plot(mean.clicks, mean.f1, "o-", color=f"C{colour}", label=arm)
    axes.set(xlabel="Clicks (one field a round)", ylabel="F1 on other patients")
    axes.legend()
    figure.savefig(out / "simulated_user.png", dpi=100)
    print(table.groupby(["arm", "fields"])[["clicks", "f1"]].mean().round(3))


if __name__ == "__main__":
    main()
