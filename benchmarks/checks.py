"""Tissue masks and image checks. python benchmarks/checks.py tissue|warnings LABELLED_FOLDER...

``tissue`` counts the labelled nuclei inside the mask. ``warnings`` checks each image as it is,
under wrong pixel sizes, and blurred.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from napari_histonuclei import find_tissue, open_slide
from napari_histonuclei.analyses.checks.image import check_image
from napari_histonuclei.core.geometry import resolve_region
from napari_histonuclei.training.datasets import read_dataset

WRONG_BY = {"half": 0.5, "twice": 2, "a tenth": 0.1, "ten times": 10}
BLUR_UM = 2


def warnings_of(rgb, mpp):
    slide = open_slide(rgb, mpp=mpp)
    tissue = find_tissue(slide)
    found = (*tissue.warnings, *check_image(slide, tissue, resolve_region(slide, None)))
    return {warning.topic: warning for warning in found}


def try_warnings(image):
    rgb, mpp = cv2.imread(image.picture, cv2.IMREAD_COLOR_RGB), image.mpp
    sound = warnings_of(rgb, mpp)
    row = {"images": 1, "sound, warned": bool(sound), "sound, of size": "pixel size" in sound}
    for name, factor in WRONG_BY.items():
        warning = warnings_of(rgb, mpp * factor).get("pixel size")
        row[name] = warning is not None
        row[f"{name}, right"] = row[name] and np.isclose(warning.suggested_mpp, mpp, rtol=0.15)
    blurred = cv2.GaussianBlur(rgb, (0, 0), BLUR_UM / mpp)
    of_blurred = warnings_of(blurred, mpp)
    row["blurred"] = "blur" in of_blurred
    row["blurred, of size"] = "pixel size" in of_blurred
    third = rgb.shape[1] // 3
    partly = np.hstack([blurred[:, :third], rgb[:, third:]])
    row["a third blurred"] = "blur" in warnings_of(partly, mpp)
    at_10x = cv2.resize(rgb, None, fx=mpp, fy=mpp, interpolation=cv2.INTER_AREA)
    row["10x, warned"] = bool(warnings_of(at_10x, 1.0))
    return row


def try_tissue(image):
    inside = find_tissue(image.open()).contains(image.xy)
    return {"images": 1, "nuclei": len(inside), "outside the mask": (~inside).sum()}


def main():
    trial = {"tissue": try_tissue, "warnings": try_warnings}[sys.argv[1]]
    totals = {
        folder.name: pd.DataFrame(map(trial, read_dataset(folder))).sum()
        for folder in map(Path, sys.argv[2:])
    }
    print(pd.DataFrame(totals).assign(all=lambda table: table.sum(axis=1)).to_string())


if __name__ == "__main__":
    main()
