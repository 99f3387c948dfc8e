"""Can twenty right corrections make a model worse? python benchmarks/corrections.py NUCLEI_FOLDER

Makes twenty corrections of each kind on an image from its ground truth, retrains as the widget
does, and scores the parent and the new model on the whole image, without the corrections laid over.
Writes a row for each run to corrections.csv beside this script.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from napari_histonuclei import load_model
from napari_histonuclei.core.classes import NO_CLASS, find_class
from napari_histonuclei.core.geometry import covers
from napari_histonuclei.core.nuclei import Nuclei
from napari_histonuclei.study.class_list import ClassList
from napari_histonuclei.study.corrections import Corrections
from napari_histonuclei.study.history import Edit
from napari_histonuclei.study.marks import Kind, make_points
from napari_histonuclei.training.datasets import read_dataset, select_split
from napari_histonuclei.training.detection.evaluation import predict
from napari_histonuclei.training.detection.fields import field_at, labelled_fields
from napari_histonuclei.training.detection.metrics import MATCH_RADIUS_UM, match_points
from napari_histonuclei.training.detection.retraining import retrain

CORRECTIONS, IMAGES, SEEDS = 20, 6, 2
#: The model, its set, and the stride through that set's test images.
TRIALS = (("cnn", "monuseg_test", 2), ("cnn-breast", "brca_m2c", 5))


class Result:
    """A model's points on an image, paired with the ground truth."""

    def __init__(self, model, image):
        found = predict(model, [image], workers=1)[0].candidates
        self.xy, _, self.label = found.select(found.score >= model.card.threshold)
        self.true_xy = image.xy
        self.true_label = np.array([find_class(model.card.classes, c) for c in image.classes])
        #: For each true nucleus, its point or -1.
        self.point = match_points(image.xy, self.xy, MATCH_RADIUS_UM / image.mpp)
        self.found = self.point >= 0
        self.f1 = 2 * self.found.sum() / (len(self.xy) + len(image.xy))
        self.right_class = self.found & (self.label[self.point] == self.true_label)

    def missed(self):
        return make_points(self.true_xy[~self.found], Kind.PLACED)

    def false(self):
        return make_points(np.delete(self.xy, self.point[self.found], axis=0), Kind.DELETED)

    def wrong_classes(self):
        wrong = self.found & ~self.right_class & (self.true_label != NO_CLASS)
        xy = self.xy[self.point[wrong]]
        return make_points(xy, Kind.CLASSIFIED, label=self.true_label[wrong], class_given=True)

    def moves(self):
        """Move the points that are furthest from their nuclei's centres."""
        old, new = self.xy[self.point[self.found]], self.true_xy[self.found]
        furthest = np.argsort(-np.linalg.norm(old - new, axis=1))[:CORRECTIONS]
        return Nuclei.join(
            [make_points(old[furthest], Kind.DELETED), make_points(new[furthest], Kind.PLACED)]
        )


def check_fields(result, slide, rng, with_classes):
    """Put right and check random fields, until that has taken twenty corrections."""
    mistakes = Nuclei.join([result.missed(), result.false()])
    right = make_points(result.xy[result.point[result.found]], Kind.CONFIRMED)
    if with_classes:
        labels = result.true_label[result.found]
        right = right.with_columns(kind=Kind.CLASSIFIED, label=labels, class_given=True)
    marks, fields, clicks = [], [], 0
    for xy in rng.permutation(result.true_xy):
        field = field_at(slide, *xy)
        if field not in fields and clicks < CORRECTIONS:
            fields.append(field)
            marks += [p[covers(field, p["x"], p["y"])] for p in (mistakes, right)]
            for fixes in [mistakes, result.wrong_classes()][: 1 + with_classes]:
                clicks += covers(field, fixes["x"], fixes["y"]).sum()
    return Edit(added=Nuclei.join(marks), checked=tuple(fields))


def edits_of_each_kind(result, slide, rng):
    def some(*points):
        every = Nuclei.join(list(points))
        return Edit(added=every[rng.permutation(len(every))[:CORRECTIONS]])

    wrong = result.wrong_classes()
    yield "Add missed nuclei", some(result.missed())
    yield "Delete false nuclei", some(result.false())
    yield "Move points", Edit(added=result.moves())
    yield "A mixture", some(result.missed(), result.false(), wrong)
    yield "Check fields", check_fields(result, slide, rng, with_classes=False)
    if len(wrong):
        commonest = np.bincount(wrong["label"]).argmax()
        yield "Fix classes, all to one", some(wrong[wrong["label"] == commonest])
        yield "Fix classes, mixed", some(wrong)
        yield "Check fields and classes", check_fields(result, slide, rng, with_classes=True)


def trials(parent, image, seed, kinds=None):
    slide, before = image.open(), Result(parent, image)
    for kind, edit in edits_of_each_kind(before, slide, np.random.default_rng(seed)):
        if not len(edit.added) or (kinds and kind not in kinds):
            continue
        corrections = Corrections()
        corrections.class_list = ClassList(parent.card.classes)
        corrections.apply(edit)
        fields = list(labelled_fields(slide, corrections))
        outcome = retrain(parent, fields, name="child", seed=seed)
        after = Result(outcome.detector, image)
        row = {"model": parent.card.name, "image": image.id, "seed": seed, "kind": kind}
        row |= {"whole_network": outcome.whole_network, "offered": outcome.no_worse}
        row |= {"f1": before.f1, "f1_change": after.f1 - before.f1}
        if parent.card.classes:
            both = before.found & after.found
            accuracy = before.right_class[both].mean()
            row |= {"classes": accuracy, "class_change": after.right_class[both].mean() - accuracy}
        yield row


def summarise(table):
    table = table.assign(worse=(table.filter(like="_change") < 0).any(axis=1))
    groups = table.groupby(["model", "kind"], sort=False)
    changes = groups[list(table.filter(like="_change"))].agg(["mean", "min"]).round(4)
    counts = groups[["worse", "offered", "whole_network"]].sum().assign(runs=groups.size())
    return f"{changes.to_string()}\n{counts.to_string()}"


def run(model, image, seed):
    torch.set_num_threads(1)
    return list(trials(load_model(model), image, seed))


def main():
    runs = []
    with ProcessPoolExecutor() as pool:
        for model, name, stride in TRIALS:
            _, images = select_split(read_dataset(Path(sys.argv[1], name)), None)
            for image, seed in product(images[::stride][:IMAGES], range(SEEDS)):
                runs.append(pool.submit(run, model, image, seed))
        table = pd.DataFrame(row for one in runs for row in one.result())
    table.round(4).to_csv(Path(__file__).with_suffix(".csv"), index=False)
    print(summarise(table))


if __name__ == "__main__":
    main()
