"""A model says "benign" only with the strongest evidence."""

from dataclasses import replace

import numpy as np
import pytest
from drawings import draw_kind
from PIL import Image
from scipy.stats import binomtest

from napari_histonuclei import load_model, predict_subtype
from napari_histonuclei.models.subtype.calibration import Calibration
from napari_histonuclei.models.subtype.method import MethodOptions
from napari_histonuclei.models.subtype.reassuring import is_reassuring, reassuring_names
from napari_histonuclei.training.subtype.cases import Case, read_cases
from napari_histonuclei.training.subtype.outcomes import (
    FEWEST_FOR_PROOF,
    Evidence,
    Outcome,
    reassuring_evidence,
)
from napari_histonuclei.training.subtype.train import train_subtype


def test_reassuring_names_are_known_in_any_spelling():
    reassuring = (
        "Benign, BENIGN , 0_benign, bénin, benigno, benign tumour, normal, Normal mucosa, NORM, "
        "negative, Neg, negative for malignancy, node-negative, non-tumour, NonTumor, nontumoral, "
        "no_cancer, not malignant, non-neoplastic, tumour-free, healthy, fibroadenoma"
    )
    others = (
        "malignant, tumour, abnormal, non-benign, not normal, triple-negative, HER2 negative, "
        "normal-like, non-small cell carcinoma, non-invasive carcinoma, stroma, positive"
    )
    assert [name for name in reassuring.split(", ") if not is_reassuring(name)] == []
    assert [name for name in others.split(", ") if is_reassuring(name)] == []


def test_a_class_takes_it_from_its_group_and_a_group_from_all_of_its_classes():
    classes = ("papilloma", "normal", "healthy", "ductal", "negative")
    groups = ("Benign", "A", "A", "B", "B")
    assert reassuring_names(classes, groups) == {*classes, "Benign", "A"} - {"ductal"}


def test_the_interval_is_exact_and_a_small_perfect_record_proves_nothing():
    assert Evidence(200, 197).lower_end == pytest.approx(binomtest(197, 200).proportion_ci().low)
    fewest = FEWEST_FOR_PROOF
    assert Evidence(fewest - 1, fewest - 1).lower_end < 0.95 < Evidence(fewest, fewest).lower_end


def test_evidence_counts_patients_and_one_wrong_call_makes_a_patient_wrong():
    classes, groups = ("papilloma", "cyst", "ductal"), ("benign", "benign", "malignant")
    calls = [(0, 0, "benign")] * 500 + [(1, 1, "papilloma"), (2, 0, "benign"), (2, 2, "benign")]
    outcomes = [Outcome(patient, true, 0, 0, said) for patient, true, said in calls]
    evidence = reassuring_evidence(outcomes, Calibration(groups=groups), classes)
    assert evidence == {"benign": (3, 2), "papilloma": (1, 1), "cyst": (0, 0)}


@pytest.fixture
def train(backbone, monkeypatch):
    monkeypatch.setattr("napari_histonuclei.models.subtype.transfer._STEPS", 150)
    options = MethodOptions(backbone=str(backbone))
    return lambda cases: train_subtype(cases, name="m", options=options, folds=2)


def says(model, kind, side):
    return predict_subtype(draw_kind(kind, side, side, 9999), model, mpp=0.5).iloc[0]


@pytest.mark.parametrize(("label", "group"), [("Non-tumour", ""), ("papilloma", "benign")])
def test_a_few_patients_can_prove_cancer_but_not_its_absence(train, cases, label, group):
    names = {"fibrous": (label, group), "cellular": ("ductal", group and "malignant")}
    renamed = [
        replace(case, label=names[case.label][0], group=names[case.label][1])
        for case in read_cases(cases)
    ]
    model, report, _ = train(renamed)
    assert report.fine.figures["accuracy"] == 1
    assert label not in {outcome.prediction for outcome in report.outcomes}
    assert f"never answers '{label}'" in model.card.describe()
    assert says(model, "cellular", 96).prediction == "ductal"
    withheld = says(model, "fibrous", 96)
    assert (withheld.prediction, "rule out" in withheld.reason) == ("undetermined", True)


@pytest.mark.slow
def test_many_patients_prove_benign_unless_some_cancers_look_the_same(train, tmp_path):
    cases = []
    for number in range(240):
        kind, label = ("fibrous", "benign") if number < 200 else ("cellular", "malignant")
        file = tmp_path / f"{number}.png"
        Image.fromarray(draw_kind(kind, 48, 48, number)).save(file)
        cases.append(Case("drawn", file, label, patient=f"p{number}", mpp=0.5))
    train(cases).model.save(tmp_path / "m.safetensors")
    proven = load_model(tmp_path / "m.safetensors")
    assert says(proven, "fibrous", 48).prediction == "benign"

    misleading = [replace(case, label="malignant") for case in cases[:20]] + cases[20:]
    anonymous = [replace(case, patient="") for case in cases]
    for doubtful in (misleading, anonymous):
        assert "benign" not in train(doubtful).model.settings.calibration.possible_answers


def test_the_bundled_breast_model_cannot_say_benign():
    model = load_model("breast")
    for label in range(len(model.card.classes)):
        certain = np.eye(len(model.card.classes), dtype=np.float32)[[label]]
        assert model.conclude(certain)[0].prediction == "undetermined"
