"""Build a 40x JPEG pyramid of 144 mm²: python benchmarks/big_slide.py NUCLEI_FOLDER OUT.svs

Every 240 µm square of tissue is one of the 40x images of consep and monuseg_test, turned at
random. It is laid out as Aperio's scanners do it: 240-pixel tiles, and levels at 1, 4 and 16.
"""

import sys
from functools import cache
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import Image

TILE, SQUARE, GLASS = 240, 960, 243
HEADER = "Aperio Image Library\n|AppMag = 40|MPP = 0.25"


def build(folder, path, squares=54, tissue=(50, 50)):
    """A slide ``squares`` across, with rows by columns of ``tissue`` in its middle."""
    sets = ("consep", "monuseg_test")
    files = sorted(file for name in sets for file in (folder / name / "images").iterdir())
    images = [np.asarray(Image.open(file))[:SQUARE, :SQUARE] for file in files]
    choices = [np.full_like(images[0], GLASS), *(np.rot90(i, n) for i in images for n in range(4))]
    chosen = np.random.default_rng(0).integers(1, len(choices), tissue)
    chosen = np.pad(chosen, [((squares - n) // 2, (squares - n + 1) // 2) for n in tissue])

    @cache
    def reduced(choice, shrink):
        side = SQUARE // shrink
        return cv2.resize(choices[choice], (side, side), interpolation=cv2.INTER_AREA)

    @cache
    def encoded(choice, shrink, row, column):
        tile = reduced(choice, shrink)[TILE * row :, TILE * column :][:TILE, :TILE]
        return bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(tile), 80, subsampling="420"))

    def tiles(shrink):
        across = 4 // shrink
        for y, x in np.ndindex(squares * across, squares * across):
            yield encoded(chosen[y // across, x // across], shrink, y % across, x % across)

    options = {"description": HEADER, "metadata": None}
    tiled = {"tile": (TILE, TILE), "compression": "jpeg", "dtype": np.uint8, **options}
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for shrink in (1, 4):
            side = squares * SQUARE // shrink
            tiff.write(tiles(shrink), shape=(side, side, 3), **tiled)
            if shrink == 1:
                tiff.write(np.full((64, 64, 3), GLASS, np.uint8), **options)
        tiff.write(np.vstack([np.hstack([reduced(c, 16) for c in row]) for row in chosen]), **tiled)


if __name__ == "__main__":
    build(Path(sys.argv[1]), Path(sys.argv[2]))
