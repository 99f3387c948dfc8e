"""Time a summary of 3 million nuclei over 200 regions: python benchmarks/summaries.py

The slide is 100,000 × 80,000 pixels at 0.25 µm. The regions are lassos of 200 to 1,500 vertices
and 0.1 to 9 mm across, in four classes. Many overlap, and one in ten is excluded. The nuclei are in
random order, which is the worst case.
"""

import time

import numpy as np
import shapely

from napari_histonuclei import Region, TissueMask, summarise
from napari_histonuclei.analyses.summaries.counts import CountedWith, describe_search
from napari_histonuclei.analyses.summaries.searched import SearchedTissue
from napari_histonuclei.core.geometry import covers, from_grid, valid_area
from napari_histonuclei.core.nuclei import Nuclei
from napari_histonuclei.core.raster import rasterise
from napari_histonuclei.core.regions import EXCLUDE, excluded_area, included_regions

SIZE, MPP, MASK_SCALE, SAMPLE_STEP = (100_000, 80_000), 0.25, 32, 8
NUCLEI, REGIONS, ROUNDS = 3_000_000, 200, 2
REGION_CLASSES = ("Tumour", "Stroma", "Margin", "Normal")


def lasso(rng, centre, radius):
    """A lobed outline with the tremor of a hand."""
    vertices = int(np.clip(radius / 10, 200, 1500))
    turn = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    lobes = sum(
        np.sin(n * turn + rng.uniform(0, 7)) * rng.uniform(0, 0.3) / n for n in range(2, 20)
    )
    reach = radius * (1 + lobes + rng.normal(0, 0.003, vertices))
    outline = centre + reach[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])
    return valid_area(shapely.Polygon(outline))


def draw_regions(rng):
    regions = []
    for number in range(REGIONS):
        is_excluded = number % 10 == 0
        radius = np.exp(rng.uniform(np.log(200), np.log(3000 if is_excluded else 18_000)))
        shape = lasso(rng, rng.uniform(0.15, 0.85, 2) * SIZE, radius)
        region_class = EXCLUDE if is_excluded else REGION_CLASSES[number % 4]
        regions.append(Region(shape, f"Region {number}", region_class))
    return regions


def found_in(limit, tissue, regions, rng):
    """Make the table that detect_nuclei would give after a search of the tissue in ``limit``."""
    squares = np.argwhere(tissue.mask & rasterise(limit, MASK_SCALE, (0, 0), tissue.mask.shape))
    squares = squares[rng.integers(len(squares), size=NUCLEI), ::-1]
    xy = from_grid(squares + rng.uniform(-0.5, 0.5, squares.shape), MASK_SCALE)
    nuclei = Nuclei.at(xy.round(2), 0.9, rng.integers(3, size=NUCLEI))
    table = nuclei.to_frame(["tumour", "lymphocyte", "other"], MPP).sample(frac=1, random_state=0)
    searched = SearchedTissue(
        slide_size=SIZE, mpp=MPP, step=SAMPLE_STEP, tissue=tissue, limit=limit
    )
    describe_search(table, searched, regions, CountedWith("slide", "cnn", 0.5, MPP))
    return table


def main():
    rng = np.random.default_rng(0)
    section = lasso(rng, np.divide(SIZE, 2), 36_000)
    mask = rasterise(section, MASK_SCALE, (0, 0), (SIZE[1] // MASK_SCALE, SIZE[0] // MASK_SCALE))
    regions = draw_regions(rng)
    outlined = shapely.union_all([region.shape for region in included_regions(regions)])
    table = found_in(outlined - excluded_area(regions), TissueMask(mask, MASK_SCALE), regions, rng)

    for by in (["region"], ["region", "region_class", "slide"]):
        times = []
        for _ in range(ROUNDS):
            start = time.perf_counter(), time.process_time()
            summary = summarise(table, by=by)
            times.append(np.subtract([time.perf_counter(), time.process_time()], start))
        wall, cpu = np.min(times, axis=0)
        print(f"By {', '.join(by)}: {wall:.2f} s, {cpu:.2f} s of CPU, {len(summary)} rows")

    shape = regions[1].shape - excluded_area(regions)
    assert summary["nuclei"][0] == covers(shape, table["x"].values, table["y"].values).sum()


if __name__ == "__main__":
    main()
