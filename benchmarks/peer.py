"""Time HistomicsTK on one core. speed.py runs this in the peer's own environment."""

import json
import sys
import time
from argparse import Namespace

import numpy as np
from histomicstk.preprocessing.color_conversion import lab_mean_std
from histomicstk.segmentation.nuclear import detect_tile_nuclei

# The defaults of its NucleiDetection command.
DEFAULTS = Namespace(
    reference_mu_lab=[8.63234435, -0.11501964, 0.03868433],
    reference_std_lab=[0.57506023, 0.10403329, 0.01364062],
    stain_1="hematoxylin",
    stain_2="eosin",
    stain_3="null",
    stain_1_vector=[-1, -1, -1],
    stain_2_vector=[-1, -1, -1],
    stain_3_vector=[-1, -1, -1],
    foreground_threshold=60,
    min_radius=6,
    max_radius=20,
    local_max_search_radius=10,
    min_nucleus_area=80,
    ignore_border_nuclei=False,
    nuclei_annotation_format="boundary",
    remove_overlapping_nuclei_segmentation=True,
)

tiles = np.load(sys.argv[1])
mean, deviation = lab_mean_std(np.concatenate(tiles[:, ::8, ::8]))


def detect(tile):
    height, width = tile.shape[:2]
    place = {"gx": 0, "gy": 0, "gwidth": width, "gheight": height, "width": width, "height": height}
    overlap = dict.fromkeys(("left", "top", "right", "bottom"), 0)
    return detect_tile_nuclei(
        {"tile": tile, "tile_overlap": overlap, **place}, DEFAULTS, mean, deviation
    )


detect(tiles[0])  # warm up
start = time.perf_counter()
nuclei = sum(len(detect(tile)) for tile in tiles)
print(json.dumps({"seconds": time.perf_counter() - start, "nuclei": nuclei}))
