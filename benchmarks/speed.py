"""The whole detect command beside HistomicsTK: python benchmarks/speed.py SLIDE PEER_PYTHON"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from timing import command

from napari_histonuclei import open_slide
from napari_histonuclei.inference.engine import default_workers

RUNS, PEER_TILES = 3, 12


def ours(slide, name, *options):
    """mm² of tissue per second, from start to exit."""
    with tempfile.TemporaryDirectory() as folder:
        run = command(name, slide, "-o", folder, *options)
        summary = pd.read_csv(Path(folder, "summary.csv")).iloc[0]
    print(
        f"  {name} {' '.join(options)}: {summary.tissue_mm2:.1f} mm² in {run.seconds:.1f} s, "
        f"{run.peak_gb:.2f} GB, {summary.get('nuclei', 0):,} nuclei"
    )
    return summary.tissue_mm2 / run.seconds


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
        tiles = Path(scratch, "tiles.npy")
        np.save(tiles, [slide.read(x, y, 1024, 1024, scale=scale).rgb for x, y in corners])
        pairs = [(ours(path, "detect"), peer(python, tiles)) for _ in range(RUNS)]
        for a, b in pairs:
            print(f"cnn {a:.2f} mm²/s, HistomicsTK {b:.3f} mm²/s: {a / b:.1f} times")
        print(f"Median: {median(a / b for a, b in pairs):.1f} times, on {default_workers()} cores")
        print(f"log {ours(path, 'detect', '--model', 'log'):.2f} mm²/s")
        print(f"patches {ours(path, 'patches'):.2f} mm²/s")


if __name__ == "__main__":
    main()
