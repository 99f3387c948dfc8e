"""Model files and stain files that the release wrote give the same results today."""

import json

import pytest
from drawings import draw_kind

from napari_histonuclei import Stains, classify_patches, detect_nuclei, predict_subtype


@pytest.fixture
def facts(version_1):
    return json.loads((version_1 / "expected/facts.json").read_text())


def test_a_retrained_detector_finds_the_same_nuclei(version_1, facts):
    model = version_1 / "models/detector.safetensors"
    nuclei = detect_nuclei(version_1 / "case.ome.tif", model=model)
    assert len(nuclei) == facts["detector_nuclei"]
    assert "class" in nuclei


def test_a_patch_classifier_gives_the_same_shares(version_1, facts):
    model = version_1 / "models/patches.safetensors"
    patches = classify_patches(version_1 / "case.ome.tif", model=model, stride=8)
    assert patches.areas()["share"].tolist() == pytest.approx(facts["patch_shares"], abs=0.01)


def test_a_subtype_model_gives_the_same_answer(version_1, facts):
    model = version_1 / "models/subtype.safetensors"
    row = predict_subtype(draw_kind("cellular", 96, 96, 99), model, mpp=0.5).iloc[0]
    assert row.prediction == facts["subtype"]["prediction"]
    assert row.p_cellular == pytest.approx(facts["subtype"]["p_cellular"], abs=0.005)


def test_a_stain_file_loads_unchanged(version_1):
    path = version_1 / "results/case.ome.stains.json"
    written = json.loads(path.read_text())["vectors"]
    assert [list(vector) for vector in Stains.load(path).vectors] == written
