"""How long patch and subtype models take to train: python benchmarks/learning_speed.py DATA"""

import os
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from PIL import Image, ImageOps
from timing import command

from napari_histonuclei import classify_patches, open_slide, predict_subtype
from napari_histonuclei.study.strokes import Strokes
from napari_histonuclei.training.patches.train import TISSUE_PATCH_UM, train_on_strokes
from napari_histonuclei.training.subtype.cases import read_cases


def strokes(path):
    """What Train does in the widget, the import of PyTorch included."""
    slide = open_slide(path)
    painted = Strokes(slide.width, slide.height, ["epidermis", "dermis"])
    image = painted.image()
    image[1950:2150, 1150:1190], image[1500:1800, 900:940] = 1, 2
    painted.apply(painted.changes(image))
    start = time.perf_counter()
    model = train_on_strokes([(slide, painted)], name="", patch_um=TISSUE_PATCH_UM)
    classify_patches(slide, model=model)
    print(f"From strokes to the overlay: {time.perf_counter() - start:.1f} s", flush=True)


def subtypes(breakhis, folder):
    """On 1,000 images of 700 × 460 pixels: those of BreaKHis, and some of them mirrored."""
    cases, rows = read_cases(breakhis), []
    for number, case in enumerate((2 * cases)[:1000]):
        image = Image.open(case.file)
        (image if number < len(cases) else ImageOps.mirror(image)).save(folder / f"{number}.jpg")
        rows.append((f"{number}.jpg", case.label, case.patient, case.mpp))
    pd.DataFrame(rows, columns=["file", "class", "patient", "mpp"]).to_csv(folder / "index.csv")
    os.environ["HISTONUCLEI_CACHE"] = str(folder)
    for method in ("transfer", "cdbn", "manifold-hash"):
        file = folder / f"{method}.safetensors"
        run = command("train", "subtype", folder, "-o", file, "--method", method)
        print(f"{method}: {run.seconds:.0f} s", flush=True)
    seconds = []
    for case in cases[::30]:
        start = time.perf_counter()
        predict_subtype(case.file, "breast")
        seconds.append(time.perf_counter() - start)
    print(f"One image, once the model is loaded: at worst {max(seconds[1:]):.2f} s")


if __name__ == "__main__":
    strokes(Path(sys.argv[1], "slides/aperio_CMU-1-Small-Region.svs"))
    with tempfile.TemporaryDirectory() as scratch:
        subtypes(Path(sys.argv[1], "subtype/breakhis"), Path(scratch))
