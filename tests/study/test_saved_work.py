import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import tifffile

from napari_histonuclei import Annotations, HistonucleiError, Region, open_slide
from napari_histonuclei.core.geometry import pixel_box
from napari_histonuclei.models.kinds import Task
from napari_histonuclei.study import reports
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.edits import classes, imports, points, regions
from napari_histonuclei.study.folder import StudyFolder

EDIT_FOR_EVER = """
import sys
from napari_histonuclei import open_slide
from napari_histonuclei.study.edits import points
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.folder import StudyFolder
document = SlideDocument(open_slide(sys.argv[1]), StudyFolder.current())
for n in range(document.state.table.count() // 3, 20_000):
    x, y = n % 100 * 9, n // 100 * 3
    document.apply(points.add(document.state.table, [[x, y], [x + 3, y], [x + 6, y]]))
    print(n + 1, flush=True)
"""


def reopened(path):
    return closing(SlideDocument(open_slide(path), StudyFolder.current()))


@pytest.mark.slow
def test_killing_the_process_loses_at_most_the_edit_in_progress(slide_file):
    for delay in np.random.default_rng(0).uniform(0, 0.2, 2):
        with subprocess.Popen(
            [sys.executable, "-c", EDIT_FOR_EVER, slide_file], stdout=subprocess.PIPE, text=True
        ) as child:
            first = child.stdout.readline()
            time.sleep(delay)
            child.kill()
            finished = int((first + child.stdout.read()).split()[-1])
        with reopened(slide_file) as document:
            assert document.problem is None
            assert document.state.table.count() in (3 * finished, 3 * finished + 3)


def test_a_second_window_shows_the_work_but_cannot_change_it(document):
    with reopened(document.slide.path) as second:
        assert second.state.table.count() == document.state.table.count()
        with pytest.raises(HistonucleiError, match="another window"):
            second.apply(points.add(second.state.table, [[5, 5]]))
    document.apply(points.add(document.state.table, [[5, 5]]))


def test_a_full_disk_refuses_the_edit_and_keeps_earlier_work(document):
    document.apply(points.add(document.state.table, [[5, 5]]))
    count = document.state.table.count()
    document._database._connection.execute(
        "PRAGMA max_page_count = 1"
    )  # SQLite's own "disk is full"
    with pytest.raises(HistonucleiError, match="disk is full"):
        document.apply(
            points.add(document.state.table, np.mgrid[10:900:10, 10:700:10].reshape(2, -1).T)
        )
    assert document.state.table.count() == count
    document.close()
    with reopened(document.slide.path) as again:
        assert (again.problem, again.state.table.count()) == (None, count)


def test_a_full_disk_during_a_run_is_reported(document, detect_into):
    document._database._connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(HistonucleiError, match="disk is full"):
        detect_into(document, "log")


def make_newer(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (make_newer, "newer version"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: path.write_bytes(b"something else" * 100), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_named_and_never_overwritten(
    document, detect_into, spoil, cause
):
    path = document.work_file
    document.close()
    spoil(path)
    content = path.read_bytes()
    with reopened(document.slide.path) as again:
        detect_into(again)
        assert again.state.table.count() > 0
        with pytest.raises(HistonucleiError, match=cause):
            again.apply(points.add(again.state.table, [[5, 5]]))
    assert path.read_bytes() == content


def test_an_unwritable_workspace_is_named(slide_file):
    assert (
        "Cannot write"
        in SlideDocument(open_slide(slide_file), StudyFolder(slide_file / "inside")).problem
    )


def test_the_chosen_workspace_is_remembered(tmp_path, monkeypatch):
    monkeypatch.delenv("HISTONUCLEI_WORKSPACE")
    StudyFolder(tmp_path / "étude").make_current()
    assert StudyFolder.current().path == tmp_path / "étude"


def test_a_new_model_never_takes_a_used_or_unsafe_name():
    workspace = StudyFolder.current()
    workspace.new_model_file("mine", Task.DETECT).touch()
    assert workspace.new_model_file("Mine", Task.DETECT).stem == "Mine 2"
    assert workspace.new_model_file("cnn", Task.DETECT).stem == "cnn 2"
    assert workspace.new_model_file("../up", Task.DETECT).parent == workspace.path / "models/detect"


def everything(document):
    state = document.state
    return (
        state.table.to_frame().to_csv(),
        state.corrections.class_list,
        state.corrections.fields,
        state.regions,
        list(state.runs),
        state.shown_method,
        state.tissue.digest,
        state.facts,
    )


def file_with(names, source="model"):
    table = pd.DataFrame({"x": 300.0 + 5 * np.arange(len(names)), "y": 300.0, "class": names})
    table = table.assign(score=0.9, source=source, class_source=source)
    return Annotations(table, [Region(pixel_box(0, 0, 50, 50))], [], {})


def import_into(document, annotations):
    document.apply(*imports.plan_import(document.state, annotations, "theirs.csv"))


OPERATIONS = {
    "import": lambda one: import_into(one, file_with(["a", "b"])),
    "exclude": lambda one: one.apply(
        regions.add(one.state, [Region(pixel_box(0, 0, 500, 500), region_class="Exclude")])
    ),
    "rename": lambda one: one.apply(classes.rename(one.state.corrections, "mine", "yours")),
    "undo": lambda one: one.undo(),
    "paint": lambda one: one.paint_tissue(~one.state.tissue.latest.mask),
    "pixel size": lambda one: one.set_mpp(0.25),
    "remove the run": lambda one: one.remove_run(one.state.shown_method),
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_an_operation_that_cannot_be_saved_changes_nothing(document, operation):
    document.apply(points.add(document.state.table, [[300, 200]], "mine"))
    before, announced = everything(document), []
    document.changed.connect(announced.append)
    document._database._connection.execute("PRAGMA query_only = ON")
    with pytest.raises(HistonucleiError, match="could not be saved"):
        OPERATIONS[operation](document)
    assert (everything(document), announced, len(document.history.done)) == (before, [], 1)
    document.close()
    with reopened(document.slide.path) as again:
        assert everything(again) == before


def test_a_file_with_too_many_classes_changes_nothing(document):
    before = everything(document)
    with pytest.raises(HistonucleiError, match="at most 64 classes"):
        import_into(document, file_with([f"class {number}" for number in range(65)]))
    assert everything(document) == before


def test_an_edit_that_was_planned_before_another_is_refused(document):
    late = imports.plan_import(document.snapshot(), file_with(["a"], "person"), "theirs.csv")
    document.apply(points.add(document.state.table, [[300, 200]], "mine"))
    before = everything(document)
    with pytest.raises(HistonucleiError, match="changed meanwhile"):
        document.apply(*late)
    assert everything(document) == before


def test_any_number_of_imports_drops_no_run(document):
    count = document.state.table.count()
    for _ in range(12):
        import_into(document, file_with(["a"]))
    document.close()
    with reopened(document.slide.path) as again:
        assert len(again.state.runs) == 13
        again.show_latest_run_of("cnn")
        assert again.state.table.count() == count


def test_work_that_another_program_has_locked_is_busy_and_then_opens(document, monkeypatch):
    monkeypatch.setattr("napari_histonuclei.study.database._BUSY_SECONDS", 0.01)
    before = everything(document)
    document.close()
    with closing(sqlite3.connect(document.work_file, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with reopened(document.slide.path) as again:
            assert "busy" in again.problem
            assert "damaged" not in again.problem
    with reopened(document.slide.path) as again:
        assert (again.problem, everything(again)) == (None, before)


def test_work_is_found_again_after_the_slide_is_anonymised(rgb, tmp_path):
    path = tmp_path / "named.tif"
    tifffile.imwrite(path, rgb, tile=(256, 256), description="A patient's name", metadata=None)
    with reopened(path) as document:
        document.set_mpp(0.5)
        document.apply(points.add(document.state.table, [[300, 200]]))
        fingerprint = document.slide.fingerprint
    document.slide.close()
    tifffile.tiffcomment(path, "")
    with reopened(shutil.move(path, tmp_path / "17.tif")) as again:
        assert again.slide.fingerprint != fingerprint
        assert again.state.table.select().xy.tolist() == [[300, 200]]


def test_version_1_opens_whole_though_the_bundled_model_has_changed(version_1, monkeypatch):
    monkeypatch.setattr("napari_histonuclei.models.registry._bundled", None)
    expected = pd.read_csv(version_1 / "expected/corrected.csv")
    folder = StudyFolder(version_1 / "workspace")
    for _ in ("as the release left it", "once it is migrated"):
        with closing(SlideDocument(open_slide(version_1 / "case.ome.tif"), folder)) as document:
            state = document.state
            assert (document.problem, document.slide.mpp, state.run.threshold) == (None, 0.49, 0.4)
            assert state.table.to_frame().to_csv(index=False) == expected.to_csv(index=False)
            assert state.table.summary().tissue_mm2 == pytest.approx(0.04414, abs=1e-5)
            assert (len(state.corrections.fields), state.strokes.used_classes()) == (
                1,
                ["nest", "stroma"],
            )
            assert "another version" in reports.out_of_date(state, state.run.provenance, "changed")
            for model in ("log", "cnn-breast", "cnn"):
                document.show_latest_run_of(model)
                assert state.run.card.name == model
                assert len(state.run.detections.select(0)) > 40
