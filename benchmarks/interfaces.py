"""Small and awkward jobs, start to exit: python benchmarks/interfaces.py DATA BIG_SLIDE"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from napari_histonuclei import export_nuclei, open_slide, read_annotations

COMMAND = Path(sys.executable).with_name("histonuclei")


def timed(label, action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    print(f"{label}: {time.perf_counter() - start:.2f} s", flush=True)


def command(*arguments):
    subprocess.run([COMMAND, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def main(data, big, out):
    slides, snapshots = data / "slides", data / "nuclei/brca_m2c/images"
    timed("--help", command, "--help")
    timed("info", command, "info", big)
    for label, *arguments in [
        ("one 500 px snapshot", min(snapshots.iterdir()), "--mpp", 0.5),
        ("115 snapshots", snapshots, "--mpp", 0.5),
        ("the skin slide", slides / "aperio_CMU-1-Small-Region.svs"),
        ("the skin slide as DICOM", slides / "dicom_CMU-1-Small-Region"),
        ("JPEG 2000, 16 million pixels", next(slides.glob("*jp2k*")), "--mpp", 0.5),
    ]:
        timed(f"detect, {label}", command, "detect", *arguments, "-o", out)
    timed(
        "stains, the skin slide",
        command,
        "stains",
        slides / "aperio_CMU-1-Small-Region.svs",
        "-o",
        out,
    )
    timed("stains, vectors of the large slide", command, "stains", big, "--no-image", "-o", out)
    timed(
        "stains, 4 mm² at 40x",
        command,
        "stains",
        big,
        "--region",
        8000,
        8000,
        8000,
        8000,
        "-o",
        out,
    )
    values = np.random.default_rng(0).random((2_000_000, 3)) * [50_000, 50_000, 1]
    nuclei = pd.DataFrame(values.round(2), columns=["x", "y", "score"])
    for kind in ("csv", "parquet", "geojson"):
        timed(f"export 2 million, {kind}", export_nuclei, nuclei, out / f"n.{kind}")
        timed(f"import 2 million, {kind}", read_annotations, out / f"n.{kind}", open_slide(big))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*map(Path, [*sys.argv[1:], scratch]))
