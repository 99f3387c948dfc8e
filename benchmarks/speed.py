"""The whole detect command beside HistomicsTK: python benchmarks/speed.py SLIDE PEER_PYTHON"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from napari_histonuclei import open_slide
from napari_histonuclei.inference.engine import default_workers

RUNS, PEER_TILES = 3, 12
COMMAND = Path(sys.executable).with_name("histonuclei")


def ours(slide, folder, *options):
    """mm² per second from start to exit, and the peak memory in GB."""
    start = time.perf_counter()
    child = subprocess.Popen(
        [COMMAND, "detect", slide, "-o", folder, *options], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    assert status == 0
    summary = pd.read_csv(folder / "summary.csv").iloc[0]
    print(
        f"  {summary.nuclei:,} nuclei in {summary.tissue_mm2:.1f} mm²: {seconds:.1f} s, "
        f"{usage.ru_maxrss / 1e6:.2f} GB"
    )
    return summary.tissue_mm2 / seconds


def peer(python, tiles):
    """mm² per second on one core, with the tiles in memory, times the number of cores."""
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output(
        [python, Path(__file__).with_name("peer.py"), tiles], env=one_core
    )
    return (
        default_workers() * PEER_TILES * 0.512**2 / json.loads(output.splitlines()[-1])["seconds"]
    )


def main():
    path, python = sys.argv[1:]
    slide = open_slide(path)
    scale = 0.5 / slide.mpp
    corners = (
        np.random.default_rng(0).uniform(0.1, 0.8, (PEER_TILES, 2)) * slide.width / scale
    ).astype(int)
    with tempfile.TemporaryDirectory() as scratch:
        folder, tiles = Path(scratch), Path(scratch, "tiles.npy")
        np.save(tiles, [slide.read(x, y, 1024, 1024, scale=scale).rgb for x, y in corners])
        pairs = [(ours(path, folder), peer(python, tiles)) for _ in range(RUNS)]
        for a, b in pairs:
            print(f"cnn {a:.2f} mm²/s, HistomicsTK {b:.3f} mm²/s: {a / b:.1f} times")
        print(f"Median: {median(a / b for a, b in pairs):.1f} times, on {default_workers()} cores")
        print(f"log {ours(path, folder, '--model', 'log'):.2f} mm²/s")


if __name__ == "__main__":
    main()
