"""Time this code beside a release: python benchmarks/beside_release.py RELEASE_SRC

RELEASE_SRC is the src folder of another checkout. Each analysis runs as a command and from Python,
in a new process from start to exit, on a snapshot, on many snapshots and on a slide. The two
versions take turns, and the table gives the best of the rounds. A ratio above 1 means slower.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from napari_histonuclei.slides.synthetic import synthetic_tissue, write_pyramid

MPP = 0.5
SNAPSHOT_SIZE = (700, 460)
COMMAND = "from napari_histonuclei.cli.main import app; app()"
SCRIPT = """
import sys, pathlib, napari_histonuclei as h
given = pathlib.Path(sys.argv[1])
for path in sorted(given.iterdir()) if given.is_dir() else [given]:
    {call}
"""
CALLS = {
    "detect": f"h.detect_nuclei(path, mpp={MPP})",
    "patches": f"h.classify_patches(path, mpp={MPP})",
    "stains": f"h.separate_stains(path, mpp={MPP}).hematoxylin[:1000, :1000].compute()",
}


def write_inputs(folder, snapshots, slide_side):
    """Draw the inputs, and return their paths by name."""
    rgb, _ = synthetic_tissue(1024, 1024, mpp=MPP, glass=False)
    (many := folder / "snapshots").mkdir()
    rng, (width, height) = np.random.default_rng(0), SNAPSHOT_SIZE
    for number in range(snapshots):
        x, y = rng.integers([1024 - width, 1024 - height])
        Image.fromarray(rgb[y : y + height, x : x + width]).save(many / f"{number}.jpg", quality=90)
    repeats = slide_side // 1024
    section = np.tile(rgb, (repeats, repeats, 1))
    on_glass = np.pad(section, [(512, 512), (512, 512), (0, 0)], constant_values=242)
    write_pyramid(folder / "slide.ome.tif", on_glass, mpp=MPP)
    return {"snapshot": many / "0.jpg", "snapshots": many, "slide": folder / "slide.ome.tif"}


def run(source, analysis, interface, path):
    """Return the seconds by the clock, and of the CPU, of one process."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [SCRIPT.format(call=CALLS[analysis]), path]
        if interface == "command":
            arguments = [COMMAND, analysis, path, "-o", Path(scratch, "out"), "--mpp", MPP]
        settings = {"PYTHONPATH": str(source), "HISTONUCLEI_WORKSPACE": scratch}
        start, before = time.perf_counter(), os.times()
        subprocess.run(
            [sys.executable, "-c", *map(str, arguments)],
            env=os.environ | settings,
            check=True,
            capture_output=True,
        )
        after = os.times()
    cpu = after.children_user + after.children_system
    return time.perf_counter() - start, cpu - before.children_user - before.children_system


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release_src", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--snapshots", type=int, default=200)
    parser.add_argument("--slide-side", type=int, default=8192, help="of the tissue, in pixels")
    parser.add_argument("--analyses", nargs="+", choices=CALLS, default=list(CALLS))
    parser.add_argument("--interfaces", nargs="+", default=["command", "python"])
    parser.add_argument("--inputs", nargs="+", default=["snapshot", "snapshots", "slide"])
    options = parser.parse_args()
    sources = {"release": options.release_src, "now": Path(__file__).parents[1] / "src"}

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        inputs = write_inputs(Path(scratch), options.snapshots, options.slide_side)
        for source in sources.values():  # or the first round would pay for it
            subprocess.run([sys.executable, "-m", "compileall", "-q", source], check=False)
        for case in product(options.analyses, options.interfaces, options.inputs):
            analysis, interface, name = case
            times = [
                [run(source, analysis, interface, inputs[name]) for source in sources.values()]
                for _ in range(options.rounds)
            ]
            (old_wall, old_cpu), (wall, cpu) = np.min(times, axis=0)
            rows.append((*case, old_wall, wall, wall / old_wall, old_cpu, cpu, cpu / old_cpu))
            print(*case, f"CPU: {old_cpu:.2f} s then, {cpu:.2f} s now", file=sys.stderr, flush=True)
    columns = ["analysis", "interface", "input", "release_s", "now_s", "ratio"]
    columns += ["release_cpu_s", "now_cpu_s", "cpu_ratio"]
    print(pd.DataFrame(rows, columns=columns).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
