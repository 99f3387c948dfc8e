"""Put test figures on a bundled detector's card: python scripts/measure_detector.py NUCLEI FILE

NUCLEI is the folder of labelled sets. The weights and the threshold stay as they are. A detector
with classes is measured on brca_m2c's test split, and any other on monuseg_test.
"""

import sys
from pathlib import Path

import numpy as np

from napari_histonuclei import load_model
from napari_histonuclei.models.card import Accuracy
from napari_histonuclei.training.datasets import read_dataset, select_split
from napari_histonuclei.training.detection.evaluation import class_scores, predict, score
from napari_histonuclei.training.detection.metrics import MATCH_RADIUS_UM, match_points


def detection(model, predictions, test_set):
    result = score(predictions, model.card.threshold)
    images = [prediction.image for prediction in predictions]
    log = load_model("log")
    baseline = score(predict(log, images), log.card.threshold)
    patients = len({image.patient for image in images})
    return Accuracy(
        method=(
            f"Tested on {result.true:,} nuclei of {patients} patients in {test_set}, which played "
            f"no part in making it (centres within {MATCH_RADIUS_UM:g} µm)"
        ),
        figures=result.figures()
        | {
            "count ratio": result.detected / result.true,
            "baseline F1": baseline.f1,
        },
    )


def classes(model, predictions):
    threshold, names = model.card.threshold, np.array(model.card.classes)
    true, called = [], []
    for image, mpp, candidates in predictions:
        found = candidates.select(candidates.score >= threshold)
        partner = match_points(found.xy, image.xy, MATCH_RADIUS_UM / mpp)
        true.extend(image.classes[partner[partner >= 0]])
        called.extend(names[found.label[partner >= 0]])
    yield Accuracy(
        method="Classes of the nuclei that it found there",
        figures={
            "accuracy": np.mean(np.array(true) == np.array(called)),
            "majority baseline": max(map(true.count, names)) / len(true),
        },
    )
    for name, one in class_scores(predictions, threshold, model.card.classes).items():
        bias = one.detected / one.true - 1
        yield Accuracy(
            method=(
                f"{name.capitalize()} there, counted {one.detected:,} for {one.true:,} "
                f"({abs(bias):.0%} too {'many' if bias > 0 else 'few'})"
            ),
            figures=one.figures(),
        )


def main():
    folder, file = map(Path, sys.argv[1:])
    model = load_model(file)
    if model.card.classes:
        predictions = predict(model, select_split(read_dataset(folder / "brca_m2c"), "test")[1])
        tested = detection(model, predictions, "BRCA-M2C's test split")
        accuracy = (tested, *classes(model, predictions))
    else:
        predictions = predict(model, read_dataset(folder / "monuseg_test"))
        # The held-out patients are the harder set, so their figure stays too.
        held_out = model.card.accuracy[-1]
        accuracy = (detection(model, predictions, "the MoNuSeg test set"), held_out)
    model = model.with_card(accuracy=accuracy)
    model.save(file)
    print(model.card.describe())


if __name__ == "__main__":
    main()
