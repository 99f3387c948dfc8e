import subprocess
import sys
import threading
from functools import cache

import dask.array
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_histonuclei import HistonucleiError, LogDetector, detect_nuclei, load_model, open_slide
from napari_histonuclei.analyses.detection.job import Detection, DetectionJob
from napari_histonuclei.analyses.scope import make_scope
from napari_histonuclei.inference.engine import run_tiles
from napari_histonuclei.inference.tiles import Tile
from napari_histonuclei.models.devices import choose_device
from napari_histonuclei.slides.synthetic import synthetic_tissue
from napari_histonuclei.training.detection.metrics import score_points


@pytest.mark.parametrize("model", ["cnn", "log", "cnn-breast"])
def test_the_known_nuclei_are_found(drawn, model):
    found = detect_nuclei(drawn[0], mpp=0.5, model=model)
    score = score_points(found[["x", "y"]].to_numpy(), drawn[1], mpp=0.5)
    assert score.f1 > 0.93
    assert score.over_detected < 0.02


@cache
def untiled(model, mpp):
    # Cut through the section, so that nuclei lie on the image's edges too.
    slide = open_slide(
        synthetic_tissue(int(260 / mpp), int(200 / mpp), mpp=mpp)[0][90:, 130:], mpp=mpp
    )
    return slide, detect_nuclei(slide, model=model, tile_size=4096, workers=1, threshold=0.1)


@settings(max_examples=40)
@given(
    model=st.sampled_from(["cnn", "log"]),
    mpp=st.sampled_from([0.227, 0.25, 0.5, 0.55]),
    tile_size=st.integers(40, 300),
    workers=st.integers(1, 4),
    box=st.none()
    | st.tuples(
        st.integers(-20, 150), st.integers(-20, 150), st.integers(30, 900), st.integers(30, 900)
    ),
)
def test_results_do_not_depend_on_tiles_region_or_workers(model, mpp, tile_size, workers, box):
    slide, expected = untiled(model, mpp)
    found = detect_nuclei(
        slide, model=model, tile_size=tile_size, workers=workers, region=box, threshold=0.1
    )
    if box:
        x, y, width, height = box
        expected = expected[
            (expected.x - x + 0.5).between(0, width, "left")
            & (expected.y - y + 0.5).between(0, height, "left")
        ]
    else:
        assert found.attrs == expected.attrs
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), atol=0.011, rtol=0)


def test_a_shape_holds_its_own_nuclei_and_area(rgb):
    circle = shapely.Point(500, 380).buffer(200)
    everywhere, inside = (
        detect_nuclei(rgb, mpp=0.5, region=region, tile_size=256) for region in (None, circle)
    )
    assert len(inside) == shapely.contains_xy(circle, everywhere.x, everywhere.y).sum()
    assert inside.attrs["tissue_mm2"] == pytest.approx(circle.area * 0.25e-6, rel=0.01)


def test_dask_arrays_and_channel_first_arrays_give_the_same_table(rgb):
    expected = detect_nuclei(rgb, mpp=0.5)
    for image in (dask.array.from_array(rgb, chunks=300), np.moveaxis(rgb, 2, 0), rgb / 255):
        pd.testing.assert_frame_equal(detect_nuclei(image, mpp=0.5), expected)


def test_log_sizes_are_in_microns(drawn):
    rgb, centres = drawn
    enlarged = detect_nuclei(rgb, mpp=1.2, model=LogDetector(11, 20))
    assert score_points(enlarged[["x", "y"]].to_numpy(), centres, mpp=0.5).f1 > 0.93


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"region": (5000, 0, 10, 10)}, "outside"),
        ({"region": (0, 0, -1, 5)}, "positive"),
        ({"threshold": 2}, "threshold"),
        ({"workers": 0}, "workers"),
        ({"model": "stardist"}, "no model"),
        ({"device": "abacus"}, "no device"),
    ],
)
def test_bad_options_name_the_cause(rgb, options, cause):
    with pytest.raises(HistonucleiError, match=cause):
        detect_nuclei(rgb, mpp=0.5, **options)


def test_tiles_in_view_go_first_and_closing_cancels_the_rest():
    tiles = [Tile(i, 0, 0, 0, 8, 8) for i in range(200)]
    started = []
    results = run_tiles(
        lambda t: started.append(t) or t.column,
        tiles,
        workers=2,
        focus=lambda: lambda t: t.column > 196,
    )
    assert [next(results) for _ in range(4)] == [197, 198, 199, 0]
    results.close()
    assert len(started) < 20
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("histonuclei")]


def test_an_interrupted_run_resumes_and_another_job_never_reuses_it(
    slide_file, tmp_path, monkeypatch
):
    scope, checkpoint = make_scope(open_slide(slide_file)), tmp_path / "resume"
    job = Detection(threshold=0.2, tile_size=128).plan(scope)
    expected = job.run().nuclei

    def interrupt(done, total):
        if done == 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job.run(interrupt, checkpoint=checkpoint)
    computed, analyse = [], DetectionJob.__call__
    monkeypatch.setattr(
        DetectionJob, "__call__", lambda self, tile: computed.append(tile) or analyse(self, tile)
    )
    pd.testing.assert_frame_equal(job.run(checkpoint=checkpoint).nuclei, expected)
    assert len(computed) == len(job.tiles) - 30
    computed.clear()
    other = Detection(model="log", tile_size=128).plan(scope)
    other.run(checkpoint=checkpoint)
    assert len(computed) == len(other.tiles)


@pytest.mark.parametrize("real", [False, True], ids=["on the CPU", "on a GPU"])
def test_the_path_that_a_gpu_takes_finds_the_same_points(rgb, real, monkeypatch):
    device = choose_device("auto") if real else "cuda"
    if device == "cpu":
        pytest.skip("there is no GPU")
    if not real:
        monkeypatch.setattr(
            "napari_histonuclei.models.detection.network.choose_device", lambda _: "cpu"
        )
    model, slide = load_model("cnn").with_card(), open_slide(rgb, mpp=0.5)
    there, here = (
        Detection(model=model).plan(make_scope(slide), one).run().nuclei[["x", "y"]].to_numpy()
        for one in (device, "cpu")
    )
    assert score_points(there, here, mpp=3).f1 > 0.98  # within one pixel


def test_imports_stay_light(slide_file):
    script = (
        "import sys, napari_histonuclei as h, napari_histonuclei.cli.main\n"
        "assert 'numpy' not in sys.modules\n"
        "h.detect_nuclei(sys.argv[1])\n"
        "slow = {'torch', 'napari', 'qtpy', 'scipy', 'skimage', 'sklearn', 'matplotlib'}\n"
        "print(slow & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, slide_file], text=True) == "set()\n"
    )
