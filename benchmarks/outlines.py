"""Outlines: python benchmarks/outlines.py NUCLEI_FOLDER [SLIDE]

Scores the outlines on each set that has labels. With a slide, it also counts the CPU time of
detecting, of measuring, and of a view.
"""

import sys
import time
from pathlib import Path
from statistics import median

import numpy as np

from napari_histonuclei import detect_nuclei, load_model, measure_nuclei, open_slide
from napari_histonuclei.analyses.measurement.measurer import Measurer
from napari_histonuclei.core.nuclei import Nuclei
from napari_histonuclei.training.datasets import read_dataset, select_split
from napari_histonuclei.training.outlines.evaluation import (
    detected_points,
    outline_figures,
    score_outlines,
)

SETS = {"monuseg_test": "all", "cpm15": "all", "cpm17": "all", "consep": "test"}
LARGE_UM2 = 80
#: A full-HD window at 20x, in µm.
VIEW_UM = np.array([960, 540])


def accuracy(folder):
    outliner = load_model("outlines")
    for name, split in SETS.items():
        _, images = select_split(read_dataset(folder / name), split)
        points = {"cnn": detected_points(images), "true centres": [one.xy for one in images]}
        for source, xy in points.items():
            scores = [score_outlines(outliner, *pair) for pair in zip(images, xy, strict=True)]
            figures = ", ".join(f"{k} {v:.3f}" for k, v in outline_figures(scores).items())
            areas = np.vstack([score.areas for score in scores])
            large = areas[areas[:, 1] > LARGE_UM2]
            bias = large[:, 0].sum() / large[:, 1].sum() - 1
            print(f"{name}, {source}: {figures}; {len(large)} large, bias {bias:.3f}")


def cpu_seconds(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def speed(path):
    for function in (detect_nuclei, measure_nuclei):
        function(path, region=(0, 0, 2000, 2000))  # loads the libraries
        seconds, table = cpu_seconds(function, path)
        print(
            f"{function.__name__}: {seconds / len(table) * 1e6:.0f} µs for each of {len(table):,}"
        )
    slide, nuclei = open_slide(path), Nuclei.at(table[["x", "y"]])
    measurer, size = Measurer(slide), VIEW_UM / slide.mpp
    centres = np.random.default_rng(0).choice(nuclei.xy, 9)
    for name, half in (("A view", size / 2), ("An edit", 50 / slide.mpp)):
        runs = [cpu_seconds(measurer.in_view, nuclei, (*c - half, *c + half)) for c in centres]
        seconds, count = median(run[0] for run in runs), median(len(run[1]) for run in runs)
        print(
            f"{name}: {seconds:.3f} s for {count:,} nuclei; at most {max(r[0] for r in runs):.3f}"
        )


if __name__ == "__main__":
    accuracy(Path(sys.argv[1]))
    if sys.argv[2:]:
        speed(sys.argv[2])
