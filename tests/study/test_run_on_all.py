import queue
import shutil
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from PIL import Image

from napari_histonuclei import Region, Study
from napari_histonuclei.analyses.detection.job import DetectionJob
from napari_histonuclei.cohort.run_on_all import run_on_all
from napari_histonuclei.core.geometry import pixel_box
from napari_histonuclei.study.edits import points, regions


class Listener:
    def __init__(self, on_progress):
        self.progress = lambda name, done, total: on_progress(done)

    def finished(self, outcome):
        pass


def counts(study):
    return study.results("slide").query("`class` == 'all'").nuclei.tolist()


def test_a_cancelled_run_resumes_without_redoing_slides_or_tiles(study, monkeypatch):
    study.choose_analyses(nuclei={"model": "cnn", "tile_size": 128})
    detect, tiles = DetectionJob.__call__, []
    monkeypatch.setattr(
        DetectionJob, "__call__", lambda job, tile: tiles.append(tile) or detect(job, tile)
    )

    def cancel_in_the_last_slide(done):
        if done > 2.7:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        run_on_all(study, listener=Listener(cancel_in_the_last_slide), workers=1)
    assert study.results().groupby("slide").status.first().tolist() == ["ok", "ok", "not analysed"]
    tiles.clear()
    assert [outcome.analysed for outcome in run_on_all(study)] == [[], [], ["nuclei"]]
    assert 0 < len(tiles) <= 5  # of 16
    assert not any((study.folder.path / "progress").iterdir())


def test_a_slide_that_fails_names_its_cause_and_stops_no_other(study, scans, rgb):
    Image.fromarray(rgb[200:500, 300:600]).save(scans / "photo.png")
    study.add(scans)
    shutil.move(scans / "a.ome.tif", scans.parent)
    failures = [outcome.failure for outcome in run_on_all(study)]
    assert ["missing" in failures[0], failures[1:3], "pixel size" in failures[3]] == [
        True,
        ["", ""],
        True,
    ]


def test_a_region_that_is_added_later_keeps_the_nuclei_of_the_others(analysed, opened):
    before = analysed.nuclei("a.ome.tif")
    with opened(analysed, "a.ome.tif") as document:
        document.apply(regions.delete(document.state, [document.state.regions[0].id]))
        document.apply(regions.add(document.state, [Region(pixel_box(0, 200, 200, 200))]))
    run_on_all(analysed)
    after = analysed.nuclei("a.ome.tif")
    assert set(zip(before.x, before.y, strict=True)) < set(zip(after.x, after.y, strict=True))
    assert not after.duplicated(["x", "y"]).any()


def test_the_user_goes_on_editing_the_slide_that_is_being_run(study, opened):
    calls = queue.Queue()

    def in_this_tests_thread(function):
        calls.put((function, future := Future()))
        return future.result(30)

    shared = Study(study.folder, in_this_tests_thread)
    with opened(study, "b.ome.tif") as document, ThreadPoolExecutor(1) as worker:
        edits = []

        def edit():
            place = [[10 + 20 * len(edits), 10]]
            edits.append(document.apply(points.add(document.state.table, place, "mine")))
            if len(edits) == 1:
                new = Region(pixel_box(200, 200, 200, 200), region_class="Stroma")
                document.apply(regions.add(document.state, [new]))

        listener = Listener(lambda done: 1 < done <= 2 and not edits and in_this_tests_thread(edit))
        running = worker.submit(run_on_all, shared, listener=listener)
        running.add_done_callback(lambda _: calls.put(None))
        for function, future in iter(calls.get, None):
            future.set_result(function())
        assert [outcome.failure for outcome in running.result()] == [""] * 3

        shown = document.state.table.to_frame()
        assert shown.query("source == 'person'")["class"].tolist() == ["mine"]
        assert (shown.x > 200).any()  # the region that was drawn during the run
        assert counts(study)[1] == len(shown)
        assert set(study.results().status) == {"ok"}
        assert document.undo().regions
