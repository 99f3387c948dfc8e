import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from napari_histonuclei import HistonucleiError, open_slide
from napari_histonuclei.models.kinds import Task
from napari_histonuclei.study import edits
from napari_histonuclei.study.document import SlideWork
from napari_histonuclei.study.folder import Workspace

EDIT_FOR_EVER = """
import sys
from napari_histonuclei import open_slide
from napari_histonuclei.study import edits
from napari_histonuclei.study.document import SlideWork
from napari_histonuclei.study.folder import Workspace
work = SlideWork(open_slide(sys.argv[1]), Workspace.current())
for n in range(work.table.count() // 3, 20_000):
    x, y = n % 100 * 9, n // 100 * 3
    work.apply(edits.add(work.table, [[x, y], [x + 3, y], [x + 6, y]], -1))
    print(n + 1, flush=True)
"""


def reopened(path):
    return closing(SlideWork(open_slide(path), Workspace.current()))


def test_killing_the_process_loses_at_most_the_edit_in_progress(slide_file):
    for delay in np.random.default_rng(0).uniform(0, 0.2, 4):
        with subprocess.Popen(
            [sys.executable, "-c", EDIT_FOR_EVER, slide_file], stdout=subprocess.PIPE, text=True
        ) as child:
            first = child.stdout.readline()
            time.sleep(delay)
            child.kill()
            finished = int((first + child.stdout.read()).split()[-1])
        with reopened(slide_file) as work:
            assert work.problem is None
            assert work.table.count() in (3 * finished, 3 * finished + 3)


def test_a_second_window_shows_the_work_but_cannot_change_it(work):
    with reopened(work.slide.path) as second:
        assert second.table.count() == work.table.count()
        with pytest.raises(HistonucleiError, match="another window"):
            second.apply(edits.add(second.table, [[5, 5]], -1))
    work.apply(edits.add(work.table, [[5, 5]], -1))


def test_a_full_disk_refuses_the_edit_and_keeps_earlier_work(work):
    work.apply(edits.add(work.table, [[5, 5]], -1))
    count = work.table.count()
    work._saved._database.execute("PRAGMA max_page_count = 1")  # SQLite's own "disk is full"
    with pytest.raises(HistonucleiError, match="disk is full"):
        work.apply(edits.add(work.table, np.mgrid[10:900:10, 10:700:10].reshape(2, -1).T, -1))
    assert work.table.count() == count
    work.close()
    with reopened(work.slide.path) as again:
        assert (again.problem, again.table.count()) == (None, count)


def test_a_full_disk_during_a_run_is_reported(work, detect_into):
    work._saved._database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(HistonucleiError, match="disk is full"):
        detect_into(work, "log")


def make_newer(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (make_newer, "newer version"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: path.write_bytes(b"something else" * 100), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_named_and_never_overwritten(work, detect_into, spoil, cause):
    path = work.workspace.work_file(work.slide)
    work.close()
    spoil(path)
    content = path.read_bytes()
    with reopened(work.slide.path) as again:
        detect_into(again)
        assert again.table.count() > 0
        with pytest.raises(HistonucleiError, match=cause):
            again.apply(edits.add(again.table, [[5, 5]], -1))
    assert path.read_bytes() == content


def test_an_unwritable_workspace_is_named(slide_file):
    assert (
        "Cannot write"
        in SlideWork(open_slide(slide_file), Workspace(slide_file / "inside")).problem
    )


def test_the_chosen_workspace_is_remembered(tmp_path, monkeypatch):
    monkeypatch.delenv("HISTONUCLEI_WORKSPACE")
    Workspace(tmp_path / "étude").make_current()
    assert Workspace.current().path == tmp_path / "étude"


def test_a_new_model_never_takes_a_used_or_unsafe_name():
    workspace = Workspace.current()
    workspace.new_model_file("mine", Task.DETECT).touch()
    assert workspace.new_model_file("Mine", Task.DETECT).stem == "Mine 2"
    assert workspace.new_model_file("cnn", Task.DETECT).stem == "cnn 2"
    assert workspace.new_model_file("../up", Task.DETECT).parent == workspace.path / "models/detect"
