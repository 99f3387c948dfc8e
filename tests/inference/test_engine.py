"""Running tiles on threads and on a cluster."""

import cv2
import pandas as pd
import pytest

from napari_histonuclei import detect_nuclei
from napari_histonuclei.inference.engine import run_tiles


def test_results_come_in_order_and_opencv_keeps_its_threads():
    threads = cv2.getNumThreads()
    results = run_tiles(lambda tile: (tile, cv2.getNumThreads()), range(20), workers=3)
    assert list(results) == [(tile, threads) for tile in range(20)]


@pytest.mark.slow
def test_a_client_works_again_after_a_restart(cluster, slide_file):
    from distributed import Client

    with Client(cluster, set_as_default=False) as client:
        before = detect_nuclei(slide_file, scheduler=client)
        client.restart()
        after = detect_nuclei(slide_file, scheduler=client)
    assert len(before) > 100
    pd.testing.assert_frame_equal(after, before)
