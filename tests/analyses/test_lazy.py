"""With lazy=True, a result equals the eager one, and only what is sliced is computed."""

import subprocess
import sys

import dask
import numpy as np
import pandas as pd
import pytest
import shapely

from napari_histonuclei import classify_patches, detect_nuclei, predict_subtype, separate_stains
from napari_histonuclei.analyses.detection.job import DetectionJob
from napari_histonuclei.analyses.patches.job import PatchJob
from napari_histonuclei.analyses.subtype.job import SubtypeJob

DISC = {"disc": shapely.Point(520, 400).buffer(230)}
CORES = {"left": (0, 0, 380, 500), "right": (420, 0, 380, 500), "speck": (10, 10, 20, 20)}


@pytest.fixture
def computed(monkeypatch):
    tiles = []
    for job in (DetectionJob, PatchJob, SubtypeJob):

        def counting(self, tile, work=job.__call__):
            tiles.append(tile)
            return work(self, tile)

        monkeypatch.setattr(job, "__call__", counting)
    return tiles


def in_order(nuclei):
    return nuclei.sort_values(["y", "x"], ignore_index=True)


def test_nuclei_are_computed_tile_by_tile(rgb, computed):
    options = {"mpp": 0.5, "regions": DISC, "tile_size": 256, "model": "cnn-breast"}
    lazy = detect_nuclei(rgb, lazy=True, **options)
    assert not computed
    lazy.partitions[1].compute()
    assert len(computed) == 1 < lazy.npartitions
    pd.testing.assert_frame_equal(in_order(lazy.compute()), detect_nuclei(rgb, **options))


def test_glass_gives_an_empty_table():
    found = detect_nuclei(np.full((99, 99, 3), 240, np.uint8), mpp=0.5, lazy=True).compute()
    assert (len(found), list(found)[:2]) == (0, ["x", "y"])


def test_a_map_is_computed_block_by_block(rgb, computed):
    options = {"mpp": 0.5, "regions": DISC, "tile_size": 200, "stride": 9}
    lazy = classify_patches(rgb, lazy=True, **options)
    assert not computed
    one_square = lazy[25, 25].compute()
    assert len(computed) == 1 < lazy.npartitions
    eager = classify_patches(rgb, **options).labels
    assert np.array_equal(lazy.compute(), eager)
    assert one_square == eager[25, 25] > 0


def test_the_maps_of_two_images_can_be_computed_together(rgb):
    images = [rgb[300:400, 400:500], rgb[400:500, 400:500]]
    together = dask.compute(*(classify_patches(one, mpp=0.5, lazy=True) for one in images))
    assert not np.array_equal(*together)


def test_subtypes_are_computed_region_by_region(two_tissues, subtype_model, computed):
    options = {"model": subtype_model, "mpp": 0.5, "regions": CORES}
    lazy = predict_subtype(two_tissues, lazy=True, **options)
    assert lazy.partitions[2].compute().prediction.tolist() == ["undetermined"]
    assert not computed
    eager = predict_subtype(two_tissues, **options)
    pd.testing.assert_frame_equal(lazy.compute(), eager, check_dtype=False, atol=1e-3)


def test_stains_are_the_same_either_way(rgb):
    lazy, eager = (separate_stains(rgb, mpp=0.5, lazy=choice) for choice in (True, False))
    assert isinstance(eager.hematoxylin, np.ndarray)
    assert np.array_equal(lazy.hematoxylin[300:340].compute(), eager.hematoxylin[300:340])


@pytest.mark.slow
def test_separating_stains_does_not_wait_for_pandas():
    script = "from napari_histonuclei import separate_stains; import sys; print(*sys.modules)"
    assert (
        "pandas" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )


@pytest.mark.slow
def test_lazy_results_can_be_computed_on_a_cluster(cluster, slide_file):
    from distributed import Client

    with Client(cluster, set_as_default=False) as client:
        nuclei = detect_nuclei(slide_file, lazy=True, tile_size=512).compute(scheduler=client)
        labels = classify_patches(slide_file, lazy=True, stride=15).compute(scheduler=client)
    pd.testing.assert_frame_equal(in_order(nuclei), detect_nuclei(slide_file))
    assert np.array_equal(labels, classify_patches(slide_file, stride=15))
