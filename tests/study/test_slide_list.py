import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from slide_files import write_ome_images

from napari_histonuclei import HistonucleiError, open_study
from napari_histonuclei.study.recent import Recent, note_slide, note_study


def names(study):
    return [slide.name for slide in study.slides]


def test_a_workspace_of_the_release_opens_as_a_study(version_1):
    study = open_study(version_1 / "workspace")
    assert names(study) == ["case.ome.tif"]
    assert "without the slide" in study.results().warnings[0]
    assert study.find_missing(version_1) == 1
    row = study.results().iloc[0]
    expected = pd.read_csv(version_1 / "expected/corrected.csv")
    assert (row.nuclei, row.tissue_mm2) == pytest.approx((len(expected), 0.04414), abs=1e-5)


def test_a_folder_adds_each_scene_once_and_names_what_it_cannot_read(study, scans, rgb):
    write_ome_images(scans / "two.ome.tif", [("one", rgb[:300], 0.5), ("two", rgb[300:], 0.5)])
    (scans / "broken.svs").write_bytes(b"II*\0 and nothing")
    shutil.copy(scans / "a.ome.tif", scans / "copy.ome.tif")
    added = study.add(scans)
    assert [one.name for one in added.slides] == ["two.ome.tif (scene 1)", "two.ome.tif (scene 2)"]
    assert ["broken.svs" in added.notes[0], "copy of a.ome.tif" in added.notes[1]] == [True, True]
    assert names(open_study(study.folder.path)) == names(study)


def test_two_slides_with_one_file_name_are_told_apart(study, scans, tmp_path):
    other = open_study(tmp_path / "other", create=True)
    (scans / "more").mkdir()
    shutil.move(scans / "b.ome.tif", scans / "more/a.ome.tif")
    other.add(scans)
    assert names(other) == ["a.ome.tif", "c.ome.tif", "a.ome.tif (2)"]
    (table := tmp_path / "groups.csv").write_text("slide,group\na,treated\n")
    with pytest.raises(HistonucleiError, match="line 2: 'a' could be"):
        other.assign_from_table(table)


def test_moved_and_renamed_slides_are_found_by_their_content(analysed, scans, tmp_path):
    before = analysed.results()
    moved = shutil.move(scans, tmp_path / "archive")
    shutil.move(moved / "a.ome.tif", moved / "17.ome.tif")
    assert all(status.is_missing for status in analysed.statuses())
    pd.testing.assert_frame_equal(analysed.results(), before)
    assert analysed.find_missing(tmp_path) == 3
    assert not any(status.is_missing for status in open_study(analysed.folder.path).statuses())


def test_a_file_that_now_holds_another_scan_is_not_taken_for_the_slide(study, scans):
    shutil.copy(scans / "b.ome.tif", scans / "a.ome.tif")
    with pytest.raises(HistonucleiError, match="now holds another scan"):
        study.slide_list.open(study.find("a.ome.tif"))


def test_a_study_that_holds_its_slides_can_be_moved_whole(scans, tmp_path):
    study = open_study(scans)
    study.add(scans)
    for slide in study.slides:
        study.slide_list.make_thumbnail(slide)
    moved = open_study(shutil.move(scans, tmp_path / "moved"))
    assert not any(status.is_missing for status in moved.statuses())
    assert moved.add(moved.folder.path) == ([], [])


def test_a_removed_slide_stays_off_the_list_and_comes_back_with_its_work(study, scans):
    study.remove("a.ome.tif")
    assert names(open_study(study.folder.path)) == ["b.ome.tif", "c.ome.tif"]
    study.add(scans / "a.ome.tif")
    assert len(study.regions(scans / "a.ome.tif")) == 3


def test_two_windows_lose_none_of_each_others_changes(study):
    other = open_study(study.folder.path)
    study.assign("a.ome.tif", patient="P1")
    other.assign("a.ome.tif", "b.ome.tif", group="treated")
    assert [(one.patient, one.group) for one in other.slides[:2]] == [
        ("P1", "treated"),
        ("", "treated"),
    ]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_patients_and_groups_come_from_a_table(study, tmp_path, ending):
    rows = [["A", "007", "Treated"], ["D:\\scans\\b.ome.tif", "NA", "Treated"], ["z", "9", "x"]]
    table = pd.DataFrame(rows, columns=["File name", "Patient ID", "Group"])
    write = table.to_excel if ending == "xlsx" else table.to_csv
    write(path := tmp_path / f"cases.{ending}", index=False)
    assert study.assign_from_table(path) == ["Not in the study: z.", "Not in the table: c.ome.tif."]
    assert [one.patient + one.group for one in study.slides] == ["007Treated", "NATreated", ""]


def test_a_group_is_one_group_in_any_letter_case(study):
    study.assign("a.ome.tif", group="treated")
    study.assign("b.ome.tif", group="Treated ")
    assert [one.group for one in study.slides] == ["treated", "treated", ""]
    study.assign("a.ome.tif", "b.ome.tif", group="Treated")
    assert [one.group for one in study.slides] == ["Treated", "Treated", ""]


def test_a_table_knows_a_slide_that_was_found_again_by_either_name(study, scans, tmp_path):
    (scans / "b.ome.tif").rename(scans / "renamed.ome.tif")
    assert study.find_missing(scans) == 1
    for name in ("b", "renamed"):
        (table := tmp_path / "cases.csv").write_text(f"slide,patient\n{name},of {name}\n")
        study.assign_from_table(table)
        assert study.slides[1].patient == f"of {name}"


def test_a_group_named_like_a_total_is_kept(study, tmp_path):
    (table := tmp_path / "cases.csv").write_text("slide,group\na,PR\nb,SD\nc,max\nTotal,3\n")
    assert study.assign_from_table(table) == []
    assert [one.group for one in study.slides] == ["PR", "SD", "max"]


def test_a_table_that_contradicts_itself_changes_nothing(study, tmp_path):
    (table := tmp_path / "cases.csv").write_text("slide;group\nb;one\na;one\na.ome.tif;two\n")
    with pytest.raises(HistonucleiError, match="line 4: an earlier line"):
        study.assign_from_table(table)
    assert {one.group for one in study.slides} == {""}


def test_a_thumbnail_shows_the_scan_and_never_the_label(study, tmp_path, rgb):
    label = np.zeros((300, 300, 3), np.uint8)
    write_ome_images(path := tmp_path / "d.ome.tif", [("label", label, None), ("scan", rgb, 0.5)])
    [slide] = study.add(path).slides
    picture = np.asarray(Image.open(study.slide_list.make_thumbnail(slide)))
    assert picture.shape == (122, 160, 3)
    assert picture.mean() == pytest.approx(rgb.mean(), abs=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(json.dumps({"format_version": 2}), "newer version"), ("{", "damaged"), ("[]", "damaged")],
)
def test_a_damaged_or_newer_list_is_refused_and_left_alone(study, scans, content, cause):
    (file := study.folder.path / "study.json").write_text(content)
    with pytest.raises(HistonucleiError, match=cause):
        study.add(scans)
    assert file.read_text() == content


def test_recent_studies_and_slides_come_latest_first_and_once(tmp_path):
    for name in "aba":
        note_study(tmp_path / name)
        note_slide(tmp_path / name, None)
    recent = Recent.read()
    assert recent.studies == [str(tmp_path / "a"), str(tmp_path / "b")]
    assert [path for path, _ in recent.slides] == recent.studies
