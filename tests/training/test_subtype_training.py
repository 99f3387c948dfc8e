"""Training and measuring a subtype model, honestly."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from drawings import draw_kind
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from napari_histonuclei import HistonucleiError, load_model, predict_subtype
from napari_histonuclei.models.subtype import cdbn_layers
from napari_histonuclei.models.subtype.backbone import Backbone
from napari_histonuclei.training.subtype.breakhis import read_official_folds
from napari_histonuclei.training.subtype.cases import check_cases, read_cases
from napari_histonuclei.training.subtype.confusion_plot import plot_confusion
from napari_histonuclei.training.subtype.outcomes import Outcome
from napari_histonuclei.training.subtype.report import Report
from napari_histonuclei.training.subtype.splits import listed_folds, patient_folds
from napari_histonuclei.training.subtype.train import number_patients


@pytest.fixture
def train(command, tmp_path):
    def run(data, *options, name="m"):
        file = tmp_path / f"{name}.safetensors"
        output = command("train", "subtype", data, "-o", file, "--folds", 2, *options)
        return file, json.loads((tmp_path / f"{name}.report.json").read_text()), output

    return run


@pytest.mark.parametrize(
    "options",
    [
        ("--method", "manifold-hash"),
        ("--method", "cdbn"),
        ("--method", "cdbn", "--kernel", "rbf", "--pyramid"),
    ],
)
def test_the_command_trains_each_published_method_into_a_usable_file(
    train, cases, options, monkeypatch, tmp_path
):
    monkeypatch.setattr(cdbn_layers, "_STEPS", (8, 2, 2))
    file, report, output = train(cases, *options)
    assert report["accuracy"] > 0.9
    assert "12 unseen patients" in load_model(file).card.describe()
    assert "against 50.0% for always choosing" in load_model(file).card.describe()
    assert (report["majority_baseline"], "baseline 50.0%" in output) == (0.5, True)
    assert Image.open(tmp_path / "m.confusion.png").width > 80
    for kind in ("cellular", "fibrous"):
        assert predict_subtype(draw_kind(kind, 192, 192, 7), file, mpp=0.5).likeliest[0] == kind


def test_classes_that_only_patients_explain_score_by_chance_and_are_withheld(
    train, backbone, tmp_path
):
    rng, rows = np.random.default_rng(1), []
    for patient in range(24):
        label = rng.choice(["a", "b", "c"])
        look = draw_kind("cellular", 48, 48, patient) * rng.uniform(0.6, 1, 3)
        for number in range(4):
            file = f"{label}/{patient}-{number}.png"
            (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
            rgb = (look + rng.normal(0, 2, look.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(rgb).save(tmp_path / "data" / file)
            rows.append((file, label, patient))
    file, by_image, _ = train(tmp_path / "data", "--backbone", backbone, name="image")
    assert "By image" in load_model(file).card.describe()
    pd.DataFrame(rows, columns=["file", "class", "patient"]).to_csv(tmp_path / "data/index.csv")
    _, by_patient, _ = train(tmp_path / "data", "--backbone", backbone, name="patient")
    assert by_image["accuracy"] > by_patient["accuracy"] + 0.2
    assert by_patient["withheld"] > 0.8


def test_features_are_cached(train, cases, backbone, monkeypatch):
    _, first, _ = train(cases, "--backbone", backbone, name="first")
    monkeypatch.setattr(Backbone, "features", None)
    assert train(cases, "--backbone", backbone, name="second")[1] == first


def test_faults_in_the_data_are_named(train, cases, backbone, tmp_path):
    data = shutil.copytree(cases, tmp_path / "data")
    shutil.copy(data / "0.png", data / "twin.png")
    Image.open(data / "1.png").save(data / "conflict.bmp")
    (data / "broken.png").write_text("nothing")
    Image.fromarray(draw_kind("fibrous", 96, 96, 5) // 2).save(data / "rare.png")
    with (data / "index.csv").open("a") as index:
        index.write("twin.png,Cellular,p0,0.5\nconflict.bmp,fibrous,p1,0.5\n")
        index.write("broken.png,fibrous,p1,0.5\ngone.png,fibrous,p1,0.5\nrare.png,rare,p99,0.5\n")
    file, report, output = train(data, "--backbone", backbone)
    for words in ("used once", "conflicting labels", "broken.png", "gone.png", "'rare' has one"):
        assert words in output
    assert report["images"] == 48
    assert "rare" not in load_model(file).settings.calibration.class_thresholds


def test_an_index_as_a_spreadsheet_saves_it_reads_the_same(cases, tmp_path):
    table = pd.read_csv(cases / "index.csv").rename(columns=str.title)
    text = "My cases;;;\r\n\r\n" + table.to_csv(sep=";", decimal=",", index=False) + ";;;\r\n"
    (tmp_path / "Index.CSV").write_text(text, encoding="utf-8-sig")

    def facts(folder):
        return [(c.file.name, c.label, c.patient, c.mpp) for c in read_cases(folder)]

    assert facts(tmp_path) == facts(cases)
    (tmp_path / "Index.CSV").write_text("file,class,patient\na.png,x,p1\nb.png,y,\n")
    with pytest.raises(HistonucleiError, match="line 3: the patient is missing"):
        read_cases(tmp_path)


def test_breakhis_names_give_class_group_and_one_patient_across_official_folds(tmp_path):
    names = [
        "B_F-14-22549AB-40-001",
        "B_F-14-22549CD-400-001",
        "M_DC-14-2523-40-001",
        "B_A-15-7-40-002",
    ]
    (tmp_path / "deep/er").mkdir(parents=True)
    for seed, name in enumerate(names):
        Image.fromarray(draw_kind("fibrous", 70, 46, seed)).save(
            tmp_path / f"deep/er/SOB_{name}.png"
        )
    sides = zip(names, ("test", "train", "train", "train"), strict=True)
    (tmp_path / "dsfold1.txt").write_text("".join(f"SOB_{n}.png|40|1|{s}\n" for n, s in sides))
    cases, _ = check_cases(read_cases(tmp_path))
    assert [(c.label, c.group, c.patient, c.mpp) for c in cases] == [
        ("adenosis", "benign", "15-7", 2),
        ("fibroadenoma", "benign", "14-22549", 2),
        ("fibroadenoma", "benign", "14-22549", 0.2),
        ("ductal_carcinoma", "malignant", "14-2523", 2),
    ]
    [(training, test)] = listed_folds(cases, number_patients(cases), read_official_folds(tmp_path))
    assert (training.tolist(), test.tolist()) == ([1, 0, 0, 1], [0, 1, 0, 0])
    assert len(read_cases(tmp_path, magnification=40)) == 3


def test_evaluate_leaves_out_the_patients_that_were_trained_on(
    command, cases, subtype_model, tmp_path
):
    data = shutil.copytree(cases, tmp_path / "data")
    assert json.loads(command("evaluate", subtype_model, data, "--json"))["images"] == 0
    with (data / "index.csv").open("a") as index:
        for seed, (kind, patient) in enumerate(
            [("cellular", "p0"), ("cellular", "x"), ("fibrous", "y")]
        ):
            Image.fromarray(draw_kind(kind, 96, 96, seed)).save(data / f"new{seed}.png")
            index.write(f"new{seed}.png,{kind},{patient},0.5\n")
    result = json.loads(command("evaluate", subtype_model, data, "--json"))
    assert (result["images"], result["accuracy"]) == (2, 1)


@given(
    pairs=st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=2, max_size=40),
    folds=st.integers(2, 12),
)
def test_folds_test_every_image_once_and_never_share_a_patient(pairs, folds):
    labels, names = np.array([*pairs, (0, 10)]).T
    patients = np.unique(names, return_inverse=True)[1]
    splits = patient_folds(labels, patients, folds, seed=0)
    assert (sum(test for _, test in splits) == 1).all()
    assert not any({*patients[training]} & {*patients[test]} for training, test in splits)


def test_the_reports_figures_are_right():
    rows = [(0, 0, 0)] * 6 + [(1, 0, 1)] * 2 + [(2, 1, 1), (2, 1, 0)]
    level = Report([Outcome(*row, 0, "undetermined") for row in rows], ("a", "b"), (), "").fine
    assert level.confusion.tolist() == [[6, 2], [1, 1]]
    expected = {
        "accuracy": 0.7,
        "balanced_accuracy": 0.625,
        "weighted_f": 0.72,
        "patient_rate": 0.5,
    }
    assert {name: level.figures[name] for name in expected} == pytest.approx(expected)
    baselines = {"majority_baseline": 0.8, "balanced_baseline": 0.5, "patient_baseline": 2 / 3}
    assert level.baselines == pytest.approx(baselines)
    assert (level.classes["a"]["sensitivity"], level.classes["a"]["specificity"]) == (0.75, 0.5)
    assert all(low <= level.figures[name] <= high for name, (low, high) in level.intervals.items())


def test_names_are_drawn_as_text_in_the_confusion_plot():
    picture = plot_confusion(np.array([[5, 0], [1, 3]]), [r"$\\notaformula{$", "b"])
    assert np.asarray(picture).std() > 20


def test_test_patients_are_kept_out_and_namesakes_are_noticed(
    train, command, cases, backbone, tmp_path
):
    data, table = shutil.copytree(cases, tmp_path / "data"), pd.read_csv(cases / "index.csv")
    table = table.rename(columns={"patient": "Case_ID"})
    table.assign(split=["train"] * 33 + ["Test"] * 15).to_csv(data / "index.csv")
    file, report, _ = train(data, "--backbone", backbone)
    assert (report["images"], report["method"][:20]) == (32, "On 8 unseen patients")
    result = json.loads(command("evaluate", file, data, "--json"))
    assert (result["images"], "flatter" in result["method"]) == (15, False)
    table[32:].assign(Case_ID=table.Case_ID[:16].tolist()).to_csv(data / "index.csv")
    assert "names of its training patients" in command("evaluate", file, data)
    table.assign(mpp=[None] + [0.5] * 47).to_csv(data / "index.csv")
    assert "0.png" in command("train", "subtype", data, "-o", tmp_path / "n", status=1)


def test_folders_for_training_and_testing_are_splits_and_not_classes(cases, tmp_path):
    for folder in ("Train/a", "Train/b", "test/a"):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(cases / "0.png", tmp_path / folder)
    found = [(case.split, case.label) for case in read_cases(tmp_path)]
    assert found == [("train", "a"), ("train", "b"), ("test", "a")]
    (tmp_path / "index.csv").write_text("file,patient,class\na.png,JB,x\nb.png,SD,y\n")
    assert [case.patient for case in read_cases(tmp_path)] == ["JB", "SD"]
