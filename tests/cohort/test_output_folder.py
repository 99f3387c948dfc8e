"""An output folder stays true, and loses nothing, whatever happens between two runs."""

import errno
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from bs4 import BeautifulSoup
from PIL import Image

from napari_histonuclei import HistonucleiError
from napari_histonuclei.cohort import scenes
from napari_histonuclei.cohort.records import Outcome, Record
from napari_histonuclei.cohort.run import run_cohort
from napari_histonuclei.core import locks
from napari_histonuclei.core.warnings import ResultWarning


class Width:
    """A quick analysis, whose result is the slide's width."""

    columns = ("status", "width")

    def __init__(self, kind="nuclei"):
        self.kind, self.settings = kind, {}
        self.analysed, self.regions, self.warnings = [], {}, ()

    def settings_for(self, path, scene):
        return {"regions": self.regions.get(path.name)}

    def __call__(self, slide, target, context):
        self.analysed.append(slide.path.name)
        context.progress(1, 2)
        file = target.file("csv")
        file.write_text(f"width\n{slide.width}\n")
        regions = [{"region": name} for name in self.regions.get(slide.path.name, [])]
        return Outcome(
            rows=[{"status": "ok", "width": np.int64(slide.width)}],
            message="Done.",
            files=[file],
            picture=np.zeros((8, 8, 3), np.uint8),
            warnings=self.warnings,
            tables={"regions": regions} if regions else {},
        )


class Study:
    """A folder of two slides, a and b, its output folder, and what the last run reported."""

    def __init__(self, root):
        self.slides, self.out, self.analysis = root / "slides", root / "out", Width()
        self.slides.mkdir()
        self.notes = []
        self.add("a.png", 40)
        self.add("b.png", 50)

    def add(self, name, width):
        Image.new("RGB", (width, 30), (200, 120, 180)).save(self.slides / name)

    def run(self, *names, analysis=None, **options):
        self.notes.clear()
        self.analysis.analysed.clear()
        paths = [self.slides / name for name in names] or [self.slides]
        return run_cohort(analysis or self.analysis, paths, self.out, self, **options)

    def table(self, *columns, name="summary.csv"):
        """Each row's file name, and then its values in ``columns``."""
        rows = json.loads(pd.read_csv(self.out / name).to_json(orient="records"))
        return [(Path(row["file"]).name, *(row[column] for column in columns)) for row in rows]

    def files(self, pattern):
        return sorted(path.name for path in self.out.glob(pattern))

    def progress(self, name, done, total):
        pass

    def note(self, text):
        self.notes.append(text)

    def finished(self, entry):
        pass


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


@contextmanager
def open_in_excel(path):
    """Keep a file from being replaced or renamed, as opening it does on Windows."""
    replace = os.replace

    def refuse(source, destination):
        if path in (Path(source), Path(destination)):
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, destination)

    with path.open("rb"), pytest.MonkeyPatch.context() as patch:
        if sys.platform != "win32":
            patch.setattr(os, "replace", refuse)
        yield


def test_warnings_reach_the_tables_the_record_and_the_page_and_outlast_a_rerun(study):
    subtypes = Width("subtype")
    study.run(analysis=subtypes)
    assert study.table("warnings", name="subtypes.csv") == [("a.png", None), ("b.png", None)]
    study.add("a.png", 41)
    subtypes.warnings = (ResultWarning("pixel size", "It may be <0.25>.", 0.25),)
    for _ in range(2):
        result = study.run(analysis=subtypes)
        assert [entry.warnings for entry in result.entries] == [["It may be <0.25>."], []]
    for name in ("summary.csv", "subtypes.csv"):
        assert study.table("warnings", name=name)[0] == ("a.png", "It may be <0.25>.")
    assert Record.load(study.out / "a.subtype.run.json").warnings == subtypes.warnings
    page = BeautifulSoup(result.report.read_bytes(), "html.parser")
    assert "Warning: It may be <0.25>." in page.figure.text


def test_regions_csv_follows_each_slides_own_regions(study):
    study.analysis.regions = {"a.png": ["core 1", "core 2"], "b.png": ["margin"]}
    study.run()
    study.analysis.regions["a.png"] = ["core 3"]
    study.run()
    assert study.analysis.analysed == ["a.png"]
    assert study.table("region", name="regions.csv") == [("a.png", "core 3"), ("b.png", "margin")]
    (study.slides / "b.png").write_text("damaged")
    study.run()
    assert study.table("region", name="regions.csv") == [("a.png", "core 3")]
    study.analysis.regions = {}
    study.run()
    assert not study.files("regions*")


def test_a_slide_whose_own_settings_cannot_be_read_fails_alone(study, monkeypatch):
    def settings_for(path, scene):
        if path.name == "a.png":
            raise HistonucleiError("Its regions are damaged.")
        return {}

    study.run()
    monkeypatch.setattr(study.analysis, "settings_for", settings_for)
    assert study.run().failures == 1
    assert study.table("error") == [("a.png", "Its regions are damaged."), ("b.png", None)]


@pytest.mark.parametrize(
    "name", ["a.subtype.csv", "summary.csv", "subtypes.csv", "regions.csv", "report.html"]
)
def test_an_edited_file_is_set_aside_each_time(study, name):
    study.analysis.kind, study.analysis.regions = "subtype", {"a.png": ["core"]}
    study.run()
    path, written = study.out / name, (study.out / name).read_bytes()
    for label in ("edited", "edited-2"):
        path.write_bytes(written + label.encode())
        study.run()
        kept = path.with_stem(f"{path.stem}.{label}")
        assert kept.read_bytes() == written + label.encode()
        assert kept.name in " ".join(study.notes)
        assert path.read_bytes() == written
    assert len(study.files("*edited*")) == 2


def test_a_file_with_no_record_is_not_overwritten(study):
    study.run()
    (study.out / "a.nuclei.run.json").unlink()
    (study.out / "a.nuclei.csv").write_text("mine")
    study.run()
    assert (study.out / "a.nuclei.edited.csv").read_text() == "mine"


def test_a_copied_folder_is_neither_redone_nor_taken_for_edited(study, tmp_path):
    study.run()
    study.out = shutil.copytree(study.out, tmp_path / "copy", copy_function=shutil.copyfile)
    study.run()
    assert (study.analysis.analysed, study.notes) == ([], [])


@pytest.mark.parametrize("names", [(), ("b.png", "c.png")], ids=["folder", "files"])
def test_a_renamed_slide_is_counted_once_and_all_its_results_follow_it(study, names):
    study.run()
    study.run(analysis=Width("patches"))
    (study.slides / "a.png").rename(study.slides / "c.png")
    study.run(*names)
    assert not study.analysis.analysed
    assert sorted(study.table("output")) == [
        ("b.png", "b.nuclei.csv"),
        ("b.png", "b.patches.csv"),
        ("c.png", "c.nuclei.csv"),
        ("c.png", "c.patches.csv"),
    ]
    assert len(study.files("c.*")) == 6
    assert not study.files("a.*")
    assert Path(Record.load(study.out / "c.patches.run.json").slide).name == "c.png"


def test_a_moved_folder_keeps_one_row_for_a_slide_that_failed(study, tmp_path):
    (study.slides / "b.png").write_text("damaged")
    study.run()
    study.slides = study.slides.rename(tmp_path / "moved")
    study.run()
    assert sorted(study.table("status")) == [("a.png", "ok"), ("b.png", "failed")]


def test_a_slide_removed_from_a_folder_leaves_the_tables_and_may_return(study, tmp_path):
    study.run()
    (study.slides / "a.png").rename(tmp_path / "a.png")
    study.run()
    assert study.table() == [("b.png",)]
    assert study.files("a.*.csv") == ["a.nuclei.earlier.csv"]
    assert "a.png is gone" in study.notes[0]
    (tmp_path / "a.png").rename(study.slides / "a.png")
    study.run()
    assert study.table("output") == [("b.png", "b.nuclei.csv"), ("a.png", "a.nuclei.csv")]


def test_a_job_that_deletes_each_slide_after_use_keeps_its_numbers(study, tmp_path):
    study.run("a.png")
    (study.slides / "a.png").rename(tmp_path / "a.png")
    study.run("b.png")
    assert study.table("status", "width") == [("a.png", "slide missing", 40), ("b.png", "ok", 50)]
    (tmp_path / "a.png").rename(study.slides / "a.png")
    study.run("a.png")
    assert not study.analysis.analysed
    assert sorted(study.table("status")) == [("a.png", "ok"), ("b.png", "ok")]


def test_slides_on_a_drive_that_is_not_there_keep_their_rows(study, tmp_path):
    study.run()
    study.slides.rename(tmp_path / "unplugged")
    study.slides = tmp_path / "others"
    study.slides.mkdir()
    study.add("a.png", 60)
    study.run()
    assert study.table("status", "width") == [
        ("a.png", "ok", 40),
        ("b.png", "ok", 50),
        ("a.png", "ok", 60),
    ]


def test_a_changed_slide_leaves_no_old_result_looking_current(study):
    study.run()
    study.run(analysis=Width("patches"))
    (study.slides / "a.png").write_text("damaged")
    study.add("b.png", 51)
    study.run()
    assert study.table("analysis", "status", "width") == [
        ("a.png", "nuclei", "failed", None),
        ("b.png", "nuclei", "ok", 51),
        ("a.png", "patches", "not finished", None),
        ("b.png", "patches", "not finished", None),
    ]
    current = [name for name in study.files("[ab].*") if ".earlier." not in name]
    assert current == ["b.nuclei.csv", "b.nuclei.overview.jpg", "b.nuclei.run.json"]
    assert (study.out / "a.nuclei.earlier.csv").read_text() == "width\n40\n"


def test_filling_in_a_pixel_size_redoes_only_the_slides_that_lack_one(study, slide_file):
    shutil.copy(slide_file, study.slides)
    study.run()
    study.run(mpp=0.25)
    assert study.analysis.analysed == ["a.png", "b.png"]
    study.run()
    assert not study.analysis.analysed
    assert study.table("mpp") == [("a.png", 0.25), ("b.png", 0.25), ("case.ome.tif", 0.5)]
    study.run("case.ome.tif", mpp=0.25)
    assert study.table("mpp")[2] == ("case.ome.tif", 0.25)


def write_scenes(path, rgb, widths):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for number, width in enumerate(widths):
            pixels = rgb[100 * number : 100 * number + 300, 200 : 200 + width]
            tiff.write(pixels, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})


def test_every_scene_gets_its_own_row_and_files(study, rgb):
    write_scenes(study.slides / "c.ome.tif", rgb, [320, 400, 360])
    study.run("c.ome.tif")
    assert study.table("scene", "width", "output") == [
        ("c.ome.tif", 1, 320, "c.ome.nuclei.csv"),
        ("c.ome.tif", 2, 400, "c.ome.scene2.nuclei.csv"),
        ("c.ome.tif", 3, 360, "c.ome.scene3.nuclei.csv"),
    ]
    assert Record.load(study.out / "c.ome.scene3.nuclei.run.json").scene == 3
    write_scenes(study.slides / "c.ome.tif", rgb, [320, 400])
    study.run("c.ome.tif")
    assert study.table("scene") == [("c.ome.tif", 1), ("c.ome.tif", 2)]


def test_a_passing_fault_does_not_hide_a_files_later_scenes(study, rgb, monkeypatch):
    def time_out(*arguments, **options):
        raise OSError(errno.EIO, "Input/output error")

    write_scenes(study.slides / "c.ome.tif", rgb, [320, 400])
    with monkeypatch.context() as patch:
        patch.setattr(scenes, "open_slide", time_out)
        assert study.run("c.ome.tif").failures == 1
    study.run("c.ome.tif")
    assert study.table("status") == [("c.ome.tif", "ok")] * 2


def test_an_overview_says_who_wrote_it(study):
    study.run()
    with Image.open(study.out / "a.nuclei.overview.jpg") as overview:
        assert overview.info["comment"] == b"napari-histonuclei"


def test_a_summary_that_is_open_in_excel_is_written_beside_it_until_it_is_closed(study):
    study.run("a.png")
    with open_in_excel(study.out / "summary.csv"):
        result = study.run()
    assert result.summary.name == "summary.latest.csv"
    [note] = study.notes
    assert str(result.summary) in note
    assert study.table("status", name=result.summary.name) == [("a.png", "ok"), ("b.png", "ok")]
    assert study.run().summary.name == "summary.csv"
    assert study.files("summary*") == ["summary.csv"]
    assert len(study.table()) == 2


def test_a_result_that_is_open_in_excel_fails_that_slide_alone(study):
    study.run()
    study.analysis.settings = {"threshold": 0.5}
    with open_in_excel(study.out / "a.nuclei.csv"):
        study.run()
    assert study.table("status") == [("a.png", "failed"), ("b.png", "ok")]
    assert "open in another program" in study.table("error")[0][1]
    assert study.run().failures == 0
    assert not study.files("*edited*")


@pytest.mark.parametrize("mount_has_locks", [True, False])
def test_jobs_that_share_a_folder_all_reach_the_summary(study, monkeypatch, mount_has_locks):
    def refuse(descriptor):
        raise OSError(errno.ENOLCK, "No locks available")

    if not mount_has_locks:
        monkeypatch.setattr(locks, "_lock", refuse)
    study.add("c.png", 60)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(study.run, ["a.png", "b.png", "c.png"]))
    assert sorted(study.table("width")) == [("a.png", 40), ("b.png", 50), ("c.png", 60)]


def test_raising_from_progress_cancels_and_keeps_what_is_finished(study, monkeypatch):
    def stop(name, done, total):
        if done == 1.5:
            raise RuntimeError("Stopped")

    with monkeypatch.context() as patch:
        patch.setattr(study, "progress", stop)
        with pytest.raises(RuntimeError, match="Stopped"):
            study.run()
    assert study.table("status") == [("a.png", "ok"), ("b.png", "not finished")]
    study.run()
    assert study.analysis.analysed == ["b.png"]


@pytest.mark.parametrize("edited", [False, True])
def test_a_folder_that_the_release_wrote_goes_on_working(command, version_1, edited):
    out = version_1 / "results"
    before = pd.read_csv(out / "summary.csv")
    if edited:
        before.assign(nuclei=90).to_csv(out / "summary.csv", index=False)
    command("detect", version_1 / "case.ome.tif", "-o", out)
    after = pd.read_csv(out / "summary.csv").set_index("analysis")
    assert after.status.to_dict() == {"nuclei": "ok", "stains": "ok", "patches": "ok"}
    assert after.output.to_dict() == before.set_index("analysis").output.to_dict()
    assert after.share_nucleus["patches"] == 0.076
    assert (out / "summary.edited.csv").exists() == edited
    assert not list(out.glob("*earlier*"))
    assert len(BeautifulSoup((out / "report.html").read_bytes(), "html.parser")("img")) == 3


@pytest.mark.parametrize(
    ("content", "cause"), [({"format_version": 99}, "newer version"), ([1], "damaged")]
)
def test_a_newer_or_damaged_index_is_refused_and_left_as_it_is(study, content, cause):
    study.out.mkdir()
    (study.out / ".histonuclei.json").write_text(json.dumps(content))
    with pytest.raises(HistonucleiError, match=cause):
        study.run()
    assert json.loads((study.out / ".histonuclei.json").read_text()) == content
