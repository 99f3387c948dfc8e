import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from napari_histonuclei import detect_nuclei, load_model


def test_info_gives_size_levels_and_a_null_for_an_unknown_pixel_size(
    command, slide_file, tmp_path, rgb
):
    facts = json.loads(command("info", slide_file, "--json"))
    assert (facts["width"], facts["height"], facts["mpp"], len(facts["levels"])) == (
        1000,
        760,
        0.5,
        3,
    )
    assert "OME metadata" in command("info", slide_file)
    Image.fromarray(rgb).save(tmp_path / "snap.jpg", dpi=(72, 72))
    assert json.loads(command("info", tmp_path / "snap.jpg", "--json"))["mpp"] is None


def test_detect_writes_what_the_api_returns_in_each_format(command, slide_file, tmp_path):
    expected, out = detect_nuclei(slide_file), tmp_path / "out"
    for kind in ("csv", "parquet", "geojson"):
        command("detect", slide_file, "-o", out, "--format", kind)
    pd.testing.assert_frame_equal(pd.read_csv(out / "case.ome.nuclei.csv"), expected)
    pd.testing.assert_frame_equal(pd.read_parquet(out / "case.ome.nuclei.parquet"), expected)
    features = json.loads((out / "case.ome.nuclei.geojson").read_text())["features"]
    assert np.allclose([f["geometry"]["coordinates"] for f in features], expected[["x", "y"]] + 0.5)
    assert pd.read_csv(out / "summary.csv").nuclei.tolist() == [len(expected)]


def test_slides_with_one_stem_never_overwrite_each_other_or_other_files(command, rgb, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for name in ("x.nuclei.csv", "summary.csv"):
        (out / name).write_text("mine")
    for folder, width in (("a", 400), ("b", 600), ("c", 800)):
        (tmp_path / folder).mkdir()
        Image.fromarray(rgb[:, :width]).save(tmp_path / folder / "x.PNG")
    for folders in ("ab", "c", "a"):
        command("detect", *(tmp_path / folder for folder in folders), "-o", out, "--mpp", 0.5)
    summary = pd.read_csv(out / "summary-2.csv")
    assert summary.output.tolist() == ["x-2.nuclei.csv", "x-3.nuclei.csv", "x-4.nuclei.csv"]
    assert summary.nuclei.tolist() == [len(pd.read_csv(out / name)) for name in summary.output]
    assert summary.nuclei.is_monotonic_increasing
    assert (out / "x.nuclei.csv").read_text() == (out / "summary.csv").read_text() == "mine"


def test_a_bad_slide_is_reported_and_the_rest_go_on(command, slide_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.svs").write_text("not a slide")
    Image.new("RGB", (300, 200), (240, 240, 240)).save("=glass.png")
    output = command(
        "detect", "broken.svs", "=glass.png", slide_file, "-o", "out", "--mpp", 0.5, status=1
    )
    summary = pd.read_csv("out/summary.csv")
    assert summary.status.tolist() == ["failed", "no tissue found", "ok"]
    assert summary.file[1] == "'=glass.png"
    assert "broken.svs is not a slide" in output
    assert pd.read_csv("out/=glass.nuclei.csv").empty


def test_an_unknown_pixel_size_names_the_option(command, rgb, tmp_path):
    Image.fromarray(rgb).save(tmp_path / "a.png")
    assert "--mpp" in command("detect", tmp_path / "a.png", "-o", tmp_path / "out", status=1)


def test_the_destination_is_checked_before_any_work(command, slide_file):
    assert "Cannot write" in command("detect", slide_file, "-o", slide_file / "out", status=1)


def test_nothing_is_written_beside_the_slides(command, slide_file, tmp_path):
    share = tmp_path / "read-only share é"
    share.mkdir()
    shutil.copy(slide_file, share)
    share.chmod(0o555)
    command("detect", share, "-o", tmp_path / "out")
    assert [path.name for path in share.iterdir()] == [slide_file.name]


def test_models_lists_each_card(command):
    assert [card["name"] for card in json.loads(command("models", "--json"))] == [
        "cnn",
        "cnn-breast",
        "log",
        "log-cnn",
        "outlines",
        "sdae",
        "colorectal",
        "breast",
    ]
    assert "Naylor" in command("models")


def test_with_several_slides_mpp_only_fills_in_and_overriding_is_its_own_option(
    command, slide_file, rgb, tmp_path
):
    Image.fromarray(rgb[250:450, 300:500]).save(tmp_path / "snapshot.png")
    out = tmp_path / "out"

    def run(*options, status=0):
        said = command("detect", tmp_path, "-o", out, *options, status=status)
        return pd.read_csv(out / "summary.csv").mpp.fillna(0).tolist(), said

    assert run(status=1)[0] == [0.5, 0]
    sizes, said = run("--mpp", 0.25)
    assert sizes == [0.5, 0.25]
    assert "--override-mpp" in said
    assert run("--override-mpp", 0.25)[0] == [0.25, 0.25]
    assert "not both" in run("--mpp", 0.5, "--override-mpp", 0.5, status=1)[1]
    sizes, said = run("--override-mpp", 0, status=1)
    assert sizes == [0.25, 0.25]
    assert "not possible" in said


def test_view_opens_the_study_that_it_is_given(command, tmp_path, monkeypatch):
    from napari_histonuclei.study.folder import StudyFolder

    opened = []
    window = SimpleNamespace(run=lambda *_, **__: opened.append(StudyFolder.current().path))
    monkeypatch.setitem(sys.modules, "napari_histonuclei.viewer.launch", window)
    monkeypatch.setenv("DISPLAY", "unused")
    command("view", "--study", tmp_path / "liver")
    assert opened == [tmp_path / "liver"]


def test_a_studys_own_model_is_known_by_its_name(command, slide_file, tmp_path):
    from napari_histonuclei.models.kinds import Task
    from napari_histonuclei.study.folder import StudyFolder

    study, out = tmp_path / "study", tmp_path / "out"
    file = StudyFolder(study).new_model_file("My liver", Task.DETECT)
    load_model("cnn").with_card(name="My liver", threshold=0.6).save(file)
    file.with_stem("broken").write_text("nothing")
    listed = command("models", "--study", study)
    assert "\nMy liver\n" in listed
    assert "Warning: broken" in listed
    detect = ("detect", slide_file, "-o", out, "--model", "my liver")
    assert "no model 'my liver'" in command(*detect, status=1)
    command(*detect, "--study", study)
    summary = pd.read_csv(out / "summary.csv")
    assert (summary.model[0], summary.threshold[0]) == ("My liver", 0.6)


@pytest.mark.slow
def test_redirected_output_survives_text_outside_the_code_page(slide_file, tmp_path):
    slide = slide_file.rename(tmp_path / "Łódź.ome.tif")
    program = [sys.executable, "-c", "from napari_histonuclei.cli.main import app; app()"]
    japanese = os.environ | {"PYTHONIOENCODING": "cp932"}  # which has none of Ł, ² and µ
    for arguments, expected in [
        (["detect", "--help"], b"--override-mpp"),
        (["detect", slide, "-o", tmp_path / "out"], b"nuclei in"),
    ]:
        with (tmp_path / "log").open("wb") as log:
            subprocess.run([*program, *arguments], env=japanese, stdout=log, stderr=log, check=True)
        assert expected in (tmp_path / "log").read_bytes()
    assert pd.read_csv(tmp_path / "out/summary.csv").file[0] == str(slide)
