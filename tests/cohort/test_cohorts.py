"""Folders of slides: resuming, records, the page of results, and clusters."""

import base64
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import tifffile
from bs4 import BeautifulSoup
from PIL import Image

from napari_histonuclei import (
    HistonucleiError,
    __version__,
    classify_patches,
    detect_nuclei,
    load_model,
    open_slide,
    predict_subtype,
)
from napari_histonuclei.analyses.detection.job import Detection
from napari_histonuclei.analyses.scope import make_scope
from napari_histonuclei.cohort.reopen import read_result
from napari_histonuclei.models.stored import StoredModel
from napari_histonuclei.slides.synthetic import write_pyramid

#: Windows has no SIGKILL, but there SIGTERM too ends a process at once.
KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
#: Runs the command, and sends itself a signal once it has saved some tiles.
INTERRUPTED = """
import os, signal, sys
from napari_histonuclei.cli.main import app
from napari_histonuclei.inference.checkpoint import Checkpoint

put, saved, number = Checkpoint.put, [], int(sys.argv.pop(1))

def put_then_stop(self, tile, blob):
    if len(saved) == 4 and number == signal.SIGINT:
        signal.raise_signal(number)
    elif len(saved) == 4:
        os.kill(os.getpid(), number)  # on Windows, raising it would unload libraries, and can hang
    saved.append(put(self, tile, blob))

Checkpoint.put = put_then_stop
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
app()
"""


@pytest.fixture(scope="module")
def wide(tmp_path_factory, two_tissues):
    path = tmp_path_factory.mktemp("slides") / "wide.ome.tif"
    write_pyramid(path, np.tile(two_tissues, (1, 7, 1)), mpp=0.5)
    return path


@pytest.fixture
def tiles_run(monkeypatch):
    from napari_histonuclei.analyses.stains import image as stain_image
    from napari_histonuclei.inference import job

    counts, run_tiles = [], job.run_tiles

    def counting(task, tiles, **options):
        counts.append(len(tiles))
        return run_tiles(task, tiles, **options)

    for module in (job, stain_image):
        monkeypatch.setattr(module, "run_tiles", counting)
    return counts


def contents(path):
    return tifffile.imread(path).tobytes() if path.suffix == ".tif" else path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "result", "stop"),
    [
        ("detect", "wide.ome.nuclei.csv", KILL),
        ("detect", "wide.ome.nuclei.csv", signal.SIGINT),
        ("patches", "wide.ome.patches.ome.tif", KILL),
        ("stains", "wide.ome.stains.ome.tif", KILL),
        ("subtype", "subtypes.csv", KILL),
    ],
)
def test_a_stopped_run_resumes_to_the_identical_result(
    command, wide, tmp_path, tiles_run, subtype_model, name, result, stop
):
    arguments = [name, wide, *(["--model", subtype_model] if name == "subtype" else []), "-o"]
    stopped = [sys.executable, "-c", INTERRUPTED, str(int(stop)), *arguments, tmp_path / "resumed"]
    # To a file, since under Wine a pipe stays open in the services that the process starts.
    with (tmp_path / "log").open("wb") as log:
        process = subprocess.run(stopped, stdout=log, stderr=log, timeout=120)
    assert process.returncode not in (0, 1)
    assert b"Traceback" not in (tmp_path / "log").read_bytes()
    assert not list((tmp_path / "resumed").glob("wide*"))
    assert pd.read_csv(tmp_path / "resumed/summary.csv").status.tolist() == ["not finished"]
    for folder in ("resumed", "fresh"):
        command(*arguments, tmp_path / folder)
    assert 0 < tiles_run[0] < tiles_run[1]
    assert contents(tmp_path / "resumed" / result) == contents(tmp_path / "fresh" / result)
    assert not list((tmp_path / "resumed").glob("*.resume"))
    assert not list((tmp_path / "resumed").glob("*.partial"))


def test_finished_slides_are_kept_until_the_slide_model_setting_or_output_changes(
    command, slide_file, rgb, tmp_path, tiles_run
):
    out, mine = tmp_path / "out", tmp_path / "mine.safetensors"

    def redone(*options):
        tiles_run.clear()
        command("detect", slide_file, "-o", out, *options)
        return bool(tiles_run)

    assert redone()
    summary = (out / "summary.csv").read_bytes()
    assert not redone("--workers", 1)
    assert (out / "summary.csv").read_bytes() == summary
    record = json.loads((out / "case.ome.nuclei.run.json").read_text())
    assert (record["version"], record["settings"]["model"]) == (__version__, "cnn")
    (out / "case.ome.nuclei.csv").unlink()
    assert redone()
    write_pyramid(slide_file, rgb[::-1], mpp=0.5)
    assert redone()
    assert redone("--threshold", 0.5)
    assert redone("--threshold", 0.5, "--mpp", 0.4)
    for source in ("cnn", "cnn-breast"):
        load_model(source).with_card(name="mine", threshold=0.3).save(mine)
        assert redone("--model", mine)


def test_many_snapshots_keep_their_order_and_their_own_results(command, rgb, tmp_path):
    (tmp_path / "in").mkdir()
    files = [tmp_path / f"in/{number}.png" for number in range(10)]
    for number, file in enumerate(files):
        Image.fromarray(rgb[250:450, 300 : 400 + 30 * number]).save(file)
    files[4].write_text("nothing")
    command("detect", tmp_path / "in", "-o", tmp_path / "out", "--mpp", 0.5, status=1)
    summary = pd.read_csv(tmp_path / "out/summary.csv")
    assert summary.file.tolist() == list(map(str, files))
    assert summary.status[4] == "failed"
    expected = [len(detect_nuclei(file, mpp=0.5)) for file in files if file != files[4]]
    assert summary.nuclei.dropna().tolist() == expected


def test_another_runs_files_are_set_aside(command, slide_file, tmp_path):
    out = tmp_path / "out"
    command("detect", slide_file, "-o", out)
    first = (out / "case.ome.nuclei.csv").read_bytes()
    command("detect", slide_file, "-o", out, "--format", "geojson", "--threshold", 0.9)
    assert not (out / "case.ome.nuclei.csv").exists()
    assert (out / "case.ome.nuclei.earlier.csv").read_bytes() == first


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege on Windows")
def test_moved_linked_and_oddly_named_slides_each_get_one_row(
    command, slide_file, tmp_path, tiles_run
):
    share, out = tmp_path / "share", tmp_path / "out"
    for folder in (share, tmp_path / "elsewhere"):
        folder.mkdir()
    odd = os.fsdecode(b"b\xe9.tif") if sys.platform == "linux" else "b.tif"
    shutil.copy(slide_file, tmp_path / "elsewhere" / odd)
    shutil.copy(slide_file, share)
    (share / "linked").symlink_to(tmp_path / "elsewhere")
    (share / "loop").symlink_to(".")
    command("detect", share, "-o", out)
    command("detect", share.rename(tmp_path / "moved"), "-o", out)
    assert pd.read_csv(out / "summary.csv").status.tolist() == ["ok", "ok"]
    assert len(tiles_run) == 2
    assert read_result(out / "case.ome.nuclei.csv").slide.path.parent.name == "moved"
    [linked] = out.glob("b*.nuclei.run.json")
    assert "moved" in Path(json.loads(linked.read_bytes())["slide"]).parts


def test_the_page_is_self_contained_and_names_stay_text(command, slide_file, tmp_path):
    # Windows allows no angle brackets in a name.
    hostile = "a&amp;b.svs" if sys.platform == "win32" else "<img src=x onerror=alert(1)>.svs"
    (tmp_path / hostile).write_text("not a slide")
    out = tmp_path / "out"
    for name in ("detect", "patches", "stains"):
        command(name, slide_file, tmp_path / hostile, "-o", out, status=1)
    page = BeautifulSoup((out / "report.html").read_bytes(), "html.parser")
    assert [title.text for title in page("h2")] == ["Nuclei", "Stains", "Patches"]
    assert hostile in page.text
    assert f"{len(detect_nuclei(slide_file)):,} nuclei" in page.text
    assert not page(["script", "link"])
    assert len(page("img")) == 3
    for picture in page("img"):
        encoded = picture["src"].removeprefix("data:image/jpeg;base64,")
        assert Image.open(io.BytesIO(base64.b64decode(encoded))).width > 900


def test_unread_tissue_is_marked_on_the_overview_and_tried_again(
    command, slide_file, tmp_path, tiles_run
):
    with tifffile.TiffFile(slide_file) as tiff:
        offset = tiff.pages[0].dataoffsets[5]  # the tile from 256, 256
    with slide_file.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(400))
    for _ in range(2):
        command("detect", slide_file, "-o", tmp_path / "out", status=3)
    assert len(tiles_run) == 2
    command("detect", slide_file, tmp_path / "absent.svs", "-o", tmp_path / "out", status=1)
    assert pd.read_csv(tmp_path / "out/summary.csv").status[0] == "partly unread"
    picture = np.asarray(Image.open(tmp_path / "out/case.ome.nuclei.overview.jpg"))
    assert np.allclose(picture[184, 184], [0, 0, 0], atol=12)
    assert picture[184, 300, 1] > 60


@pytest.mark.parametrize("kind", ["csv", "geojson", "parquet"])
def test_a_batch_result_reopens_with_its_slide(command, slide_file, tmp_path, kind):
    command("detect", slide_file, "-o", tmp_path / "out", "--model", "cnn-breast", "--format", kind)
    batch = read_result(tmp_path / f"out/case.ome.nuclei.{kind}")
    expected, detections = detect_nuclei(slide_file, model="cnn-breast"), batch.run.detections
    table = detections.select(batch.run.threshold).to_frame(batch.run.card.classes, 0.5)
    assert np.allclose(table[["x", "y", "score"]], expected[["x", "y", "score"]])
    assert table["class"].tolist() == expected["class"].tolist()
    assert detections.areas_mm2() == (expected.attrs["tissue_mm2"], 0)
    batch.slide.close()
    slide_file.rename(tmp_path / "elsewhere.tif")
    with pytest.raises(HistonucleiError, match="has moved"):
        read_result(tmp_path / f"out/case.ome.nuclei.{kind}")


@pytest.mark.slow
def test_a_cluster_gives_the_same_results_for_every_analysis(
    cluster, command, slide_file, subtype_model, two_tissues, tmp_path
):
    address = cluster.scheduler_address
    assert np.array_equal(
        classify_patches(slide_file, scheduler=address), classify_patches(slide_file)
    )
    write_pyramid(tmp_path / "two.ome.tif", two_tissues, mpp=0.5)
    pd.testing.assert_frame_equal(
        *(
            predict_subtype(tmp_path / "two.ome.tif", subtype_model, scheduler=s)
            for s in (address, None)
        )
    )
    for folder, options in {"there": ("--scheduler", address), "here": ()}.items():
        command("stains", slide_file, "-o", tmp_path / folder, *options)
    there, here = (contents(tmp_path / f"{f}/case.ome.stains.ome.tif") for f in ("there", "here"))
    assert there == here


@pytest.mark.slow
def test_a_model_is_sent_once_for_a_whole_cohort(
    cluster, command, slide_file, tmp_path, monkeypatch
):
    shutil.copy(slide_file, tmp_path / "second.tif")
    packed, reduce = [], StoredModel.__reduce__
    monkeypatch.setattr(StoredModel, "__reduce__", lambda model: packed.append(1) or reduce(model))
    command("detect", tmp_path, "-o", tmp_path / "out", "--scheduler", cluster.scheduler_address)
    assert pd.read_csv(tmp_path / "out/summary.csv").status.tolist() == ["ok", "ok"]
    assert len(packed) == 1


@pytest.mark.slow
def test_a_worker_killed_in_mid_run_changes_nothing(cluster, wide, tmp_path, caplog):
    caplog.set_level("CRITICAL", "distributed")  # pytest trips over its report of the loss
    load_model("cnn").save(tmp_path / "mine.safetensors")
    detection = Detection(model=tmp_path / "mine.safetensors", threshold=0.1, tile_size=256)
    job = detection.plan(make_scope(open_slide(wide)))
    Path(tmp_path / "mine.safetensors").unlink()  # workers get the model, not its path
    victim = next(iter(cluster.workers.values())).pid

    def kill(done, total):
        if done == total // 3:
            os.kill(victim, KILL)

    found = job.run(kill, scheduler=cluster.scheduler_address).nuclei
    pd.testing.assert_frame_equal(found, job.run().nuclei)
    assert not psutil.pid_exists(victim)
