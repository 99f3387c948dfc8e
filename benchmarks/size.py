"""Time and memory on 10 billion pixels, and on a tenth: python benchmarks/size.py NUCLEI_FOLDER DIR

The slides are built in DIR, and kept for viewer.py.
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

from big_slide import build
from timing import command

SLIDES = {"whole.svs": (105, (80, 80)), "tenth.svs": (33, (25, 26))}
JOBS = [("detect",), ("patches",), ("subtype", "--model", "colorectal"), ("stains", "--no-image")]


def main(nuclei, folder):
    for name, size in SLIDES.items():
        if not (folder / name).exists():
            # In a process of its own, since a child's peak memory starts from its parent's.
            builder = multiprocessing.Process(target=build, args=(nuclei, folder / name, *size))
            builder.start()
            builder.join()
        for job in JOBS + [("stains",)] * (name == "tenth.svs"):
            with tempfile.TemporaryDirectory(dir=folder) as out:
                seconds, first, peak = command(*job, folder / name, "-o", out)
                row = Path(out, "summary.csv").read_text().splitlines()[1].split(",")[1:4]
            print(name, *job, f"{seconds:.1f} s (first line {first:.1f}), {peak:.2f} GB", *row)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
