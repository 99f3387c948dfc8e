import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pandas as pd
import pytest

from napari_histonuclei import HistonucleiError, Region, open_study
from napari_histonuclei.cohort.run_on_all import run_on_all
from napari_histonuclei.core.geometry import pixel_box
from napari_histonuclei.models.kinds import Task
from napari_histonuclei.study import take_over
from napari_histonuclei.study.edits import points, regions


@pytest.fixture
def sent(study, opened, version_1, tmp_path):
    """The file of a corrected study, whose model lies outside it."""
    study.choose_analyses(nuclei={"model": str(version_1 / "models/detector.safetensors")})
    study.assign("a.ome.tif", patient="P1", group="treated")
    run_on_all(study)
    with opened(study, "a.ome.tif") as document:
        table = document.state.table
        document.apply(points.delete(table, table.select()[:3]))
        document.apply(points.add(table, [[50, 50]], "plasma cell"))
        document.apply(points.check(table, pixel_box(200, 0, 100, 100)))
        excluded = Region(pixel_box(300, 300, 100, 100), region_class="Exclude")
        document.apply(regions.add(document.state, [excluded]))
        study.hand_over(file := tmp_path / "for you.histonuclei")
    return file


@pytest.fixture
def colleague(tmp_path):
    return open_study(tmp_path / "colleague", create=True)


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: path.read_bytes() for path in files}


def test_a_colleague_gets_everything_but_the_slides_and_the_paths(
    study, sent, colleague, scans, opened, tmp_path
):
    with zipfile.ZipFile(sent) as archive:
        assert not any(tmp_path.name.encode() in archive.read(name) for name in archive.namelist())
    assert colleague.take_over(sent).clashes == []
    pd.testing.assert_frame_equal(colleague.results("region"), study.results("region"))
    assert colleague.methods() == study.methods()
    assert colleague.folder.model_names(Task.DETECT)[-1] == "detector"

    assert colleague.find_missing(shutil.copytree(scans, tmp_path / "their scans")) == 3
    assert [outcome.analysed for outcome in run_on_all(colleague)] == [[], [], []]
    with opened(study, "a.ome.tif") as ours, opened(colleague, "a.ome.tif") as theirs:
        assert theirs.state.corrections.marks().equals(ours.state.corrections.marks())
        assert theirs.state.corrections.fields == ours.state.corrections.fields
        assert theirs.state.regions == ours.state.regions


def test_one_slide_joins_a_study_that_has_work_on_others(analysed, colleague, scans, opened):
    colleague.add(scans)
    with opened(colleague, "a.ome.tif") as document:
        document.choose("nuclei", model="log")  # as merely opening it may
    with opened(colleague, "b.ome.tif") as document:
        document.apply(points.add(document.state.table, [[5, 5]]))
    analysed.hand_over(file := scans / "a.histonuclei", ["a.ome.tif"])
    assert colleague.take_over(file).folder is colleague.folder
    assert [len(colleague.regions(one)) for one in colleague.slides] == [3, 0, 0]


def test_it_never_overwrites_the_colleagues_own_work(study, sent, colleague, scans, opened):
    colleague.add(scans)
    with opened(colleague, "b.ome.tif") as document:
        document.apply(points.add(document.state.table, [[5, 5]]))
    before = files_in(colleague.folder.path)
    taken = colleague.take_over(sent)
    assert (taken.clashes, taken.folder.path.name) == (["b.ome.tif"], "for you")
    assert before.items() < files_in(colleague.folder.path).items()
    apart = open_study(taken.folder.path)
    pd.testing.assert_frame_equal(apart.results(), study.results())
    assert not any(status.is_missing for status in apart.statuses())


def rewritten(change):
    def spoil(file):
        with zipfile.ZipFile(file) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        contents = json.loads(members["contents.json"])
        change(members, contents, file.parent)
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in (members | {"contents.json": json.dumps(contents)}).items():
                archive.writestr(name, content)

    return spoil


def spoil_a_tile(members, contents, folder):
    name = f"slides/{contents['with_work'][-1]}.sqlite"
    (file := folder / "work.sqlite").write_bytes(members[name])
    with closing(sqlite3.connect(file, isolation_level=None)) as work:
        work.execute("UPDATE tiles SET result = x'00'")
    members[name] = file.read_bytes()
    file.unlink()


def other_zip(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("notes.txt", "something else")


SPOILT = {
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:-2000]),
    "another zip": other_zip,
    "a tile": rewritten(spoil_a_tile),
    "a model": rewritten(lambda members, *_: members.update({"models/0.safetensors": b"no"})),
    "newer": rewritten(lambda _, contents, __: contents.update(format_version=2)),
    "a path for an id": rewritten(lambda _, contents, __: contents["with_work"].append("../../x")),
}


def test_a_damaged_or_foreign_file_is_refused_and_nothing_is_written(sent, colleague, tmp_path):
    sound = sent.read_bytes()
    for spoil in SPOILT.values():
        sent.write_bytes(sound)
        spoil(sent)
        before = files_in(tmp_path)
        with pytest.raises(HistonucleiError, match="Nothing was taken"):
            colleague.take_over(sent)
        assert files_in(tmp_path) == before


def test_a_failure_halfway_leaves_nothing_half_taken(sent, colleague, monkeypatch):
    move, moved, before = take_over.move, [], files_in(colleague.folder.path)

    def fail_at_the_third(source, destination):
        if len(moved) == 2:
            raise HistonucleiError("The drive has gone.")
        moved.append(move(source, destination))

    monkeypatch.setattr(take_over, "move", fail_at_the_third)
    with pytest.raises(HistonucleiError, match="has gone"):
        colleague.take_over(sent)
    assert files_in(colleague.folder.path) == before
