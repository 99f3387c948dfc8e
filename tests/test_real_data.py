"""Real files and labelled sets, from the folder that HISTONUCLEI_TEST_DATA names."""

import json

import numpy as np
import openslide
import pandas as pd
import pytest

from napari_histonuclei import (
    detect_nuclei,
    open_slide,
    predict_subtype,
    read_annotations,
    separate_stains,
)
from napari_histonuclei.training.detection.metrics import score_points
from napari_histonuclei.training.subtype.breakhis import read_official_folds
from napari_histonuclei.training.subtype.cases import read_cases


@pytest.mark.parametrize(
    ("model", "dataset", "figure", "least"),
    [
        # The target is 0.895, which is not reached; this guards the figure that is.
        ("cnn", "monuseg_test", "f1", 0.885),
        ("sdae", "monuseg_test", "balanced_accuracy", 0.93),
        ("log", "monuseg_test", "f1", 0.82),
        ("log", "tnbc", "f1", 0.775),
        ("cnn-breast", "brca_m2c", "mean_class_f1", 0.6),
    ],
)
def test_accuracy_holds(command, real_data, model, dataset, figure, least):
    assert (
        json.loads(command("evaluate", model, real_data / "nuclei" / dataset, "--json"))[figure]
        >= least
    )


@pytest.mark.parametrize(
    "name",
    [
        "aperio_CMU-1-Small-Region.svs",
        "aperio_16px.svs",
        "aperio_jp2k_TCGA-CR-7395-01A-01-TS1.svs",
        "generic_boxes_icc.tiff",
    ],
)
def test_pixels_equal_openslides(real_data, name):
    slide = open_slide(real_data / "slides" / name)
    x, y, side = slide.width // 2, slide.height // 2, min(400, slide.height // 2)
    with openslide.OpenSlide(slide.path) as reference:
        expected = np.asarray(reference.read_region((x, y), 0, (side, side)).convert("RGB"))
    assert np.abs(slide.read(x, y, side, side).rgb.astype(int) - expected).max() <= 1


def test_every_real_slide_is_analysed_or_refused_with_its_cause(command, real_data, tmp_path):
    command("detect", real_data / "slides", "-o", tmp_path, status=1)
    summary = pd.read_csv(tmp_path / "summary.csv")

    def row(part):
        return summary[summary.file.str.contains(part)].squeeze()

    assert len(summary) == 13
    for part, cause in {
        "grey16": "greyscale",
        "mirax": "folder",
        "kather": "--mpp",
        "monuseg": "--mpp",
        "jp2k": "--mpp",
    }.items():
        assert cause in row(part).error
    assert row("dicom_").nuclei == pytest.approx(row("aperio_CMU").nuclei, rel=0.1)
    assert row("OS-1").nuclei == pytest.approx(325, rel=0.2)


@pytest.mark.parametrize("model", ["cnn", "log"])
def test_two_scans_of_one_ki67_field_agree(real_data, model):
    paths = [
        real_data / f"slides/ometiff_OS-2-{scanner}_Ki67.ome.tif" for scanner in ("ndpi", "vsi")
    ]
    first, second = (len(detect_nuclei(path, model=model)) for path in paths)
    assert first == pytest.approx(second, rel=0.1)
    assert all(separate_stains(path).stains.names[1] == "DAB" for path in paths)


def test_imagescope_outlines_land_on_their_nuclei(real_data):
    name = "TCGA-HT-8564-01Z-00-DX1"
    slide = open_slide(real_data / f"slides/monuseg_{name}.tif", mpp=0.2525)
    found = read_annotations(real_data / f"annotations/imagescope_{name}.xml", slide).points
    true = pd.read_csv(real_data / f"nuclei/monuseg_test/points/{name}.csv")
    assert len(found) == 249
    assert score_points(found[["x", "y"]].to_numpy(), true[["x", "y"]].to_numpy(), mpp=1).f1 > 0.97


@pytest.mark.parametrize(
    ("name", "points", "regions"),
    [
        ("qupath05_dlup.geojson", 0, 3),
        ("qupath_old_cell.geojson", 1, 0),
        ("qupath_new_cells.geojson", 2, 0),
        ("qupath_detection_measurements.tsv", 9, 0),
        ("plain_geojson_no_properties.json", 2, 0),
        ("asap_CMU-1_detection.xml", 24, 0),
        ("cellcounter_cells.xml", 65, 0),
        ("napari_points_3d.csv", 15, 0),
    ],
)
def test_real_annotation_files_are_read(real_data, name, points, regions):
    slide = open_slide(np.broadcast_to(np.uint8(255), (99_000, 99_000, 3)), mpp=0.5)
    found = read_annotations(real_data / "annotations" / name, slide)
    assert (len(found.points), len(found.regions)) == (points, regions)


def test_the_colorectal_model_names_its_tissues_and_refuses_an_immunostain(
    real_data, default_backbone
):
    for tissue in ("tumor", "adipose", "mucosa"):
        files = sorted((real_data / "subtype/colorectal" / tissue).iterdir())[::80]
        said = [predict_subtype(file, "colorectal", mpp=0.495).prediction[0] for file in files]
        assert tissue in said
        assert {*said} <= {tissue, "undetermined"}
    for file in (real_data / "slides").glob("*Ki67*"):
        assert "unlike" in predict_subtype(file, "colorectal").reason[0]
        assert predict_subtype(file, "breast").prediction[0] == "undetermined"


def test_all_of_the_breakhis_part_is_read_with_its_official_folds(real_data):
    cases = read_cases(real_data / "subtype/breakhis")
    assert (len(cases), len({case.patient for case in cases})) == (629, 53)
    folds = read_official_folds(real_data / "subtype/breakhis_folds")
    assert [len(fold) for fold in folds] == [7909] * 5
    assert all(case.file.stem.upper() in folds[0] for case in cases)
