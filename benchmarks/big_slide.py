"""Build a 40x JPEG pyramid from real images: python benchmarks/big_slide.py NUCLEI_FOLDER OUT.svs

Every 250 µm square is one of the 40x images of consep and monuseg_test, turned at random. It is
laid out as Aperio's scanners do it: 240-pixel tiles, and levels at 1, 4 and 20.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image

SQUARE, TILE, GLASS = 1000, 240, 243


def build(folder, path, squares=48, margin=2):
    files = sorted(
        file for name in ("consep", "monuseg_test") for file in (folder / name / "images").iterdir()
    )
    images = [np.asarray(Image.open(file)) for file in files]
    rng = np.random.default_rng(0)
    chosen, turns = (
        rng.integers(len(images), size=(squares, squares)),
        rng.integers(4, size=(squares, squares)),
    )
    side = (squares + 2 * margin) * SQUARE

    def tiles(shrink):
        small = [
            cv2.resize(i, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
            for i in images
        ]
        step, width = SQUARE // shrink, side // shrink
        pending = np.empty((0, width, 3), np.uint8)
        for row in range(-margin, squares + margin):
            band = np.full((step, width, 3), GLASS, np.uint8)
            for column in range(squares * (0 <= row < squares)):
                left = (column + margin) * step
                band[:, left : left + step] = np.rot90(
                    small[chosen[row, column]], turns[row, column]
                )
            pending = np.concatenate([pending, band])
            while len(pending) >= TILE or (len(pending) and row == squares + margin - 1):
                yield from (pending[:TILE, x : x + TILE] for x in range(0, width, TILE))
                pending = pending[TILE:]

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for shrink in (1, 4, 20):
            header = "Aperio Image Library\n|AppMag = 40|MPP = 0.25"
            tiff.write(
                tiles(shrink),
                shape=(side // shrink, side // shrink, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                compressionargs={"level": 80},
                description=header,
                metadata=None,
            )
            if shrink == 1:
                tiff.write(np.full((64, 64, 3), GLASS, np.uint8), description=header, metadata=None)


if __name__ == "__main__":
    build(Path(sys.argv[1]), Path(sys.argv[2]))
