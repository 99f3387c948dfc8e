"""Learning when a subtype model may answer."""

import numpy as np
import pytest

from napari_histonuclei.models.subtype.calibration import Calibration
from napari_histonuclei.training.subtype.calibrate import HeldOutScores, calibrate
from napari_histonuclei.training.subtype.outcomes import Outcome, judge
from napari_histonuclei.training.subtype.report import Report


def test_an_overconfident_method_is_calibrated_and_its_calls_hold_on_new_patients():
    def held_out(seed, count=3000):
        rng = np.random.default_rng(seed)
        labels = rng.integers(2, size=count)
        evidence = rng.normal(labels - 0.5, 1)  # its own log odds
        scores = np.float32(np.column_stack([0 * evidence, 6 * evidence]))
        return HeldOutScores(
            labels, np.arange(count) // 5, np.arange(count), scores, np.ones((count, 2))
        )

    options = {"votes": False, "class_counts": (1, 1)}
    calibration = calibrate(held_out(0), ("a", "b"), (), **options)
    assert calibration.class_temperature == pytest.approx(6, rel=0.15)
    calls = Report(judge(held_out(1), calibration, ("a", "b"), **options), ("a", "b"), (), "").calls
    assert 0.5 < calls["withheld"] < 0.95
    assert calls["accuracy_of_rest"] > 0.8


def test_noise_is_almost_never_trusted():
    named = 0
    for seed in range(40):
        rng, patients = np.random.default_rng(seed), np.arange(200) // 10
        scores = np.float32(rng.normal(0, 3, (20, 2))[patients] + rng.normal(size=(200, 2)))
        held_out = HeldOutScores(patients % 2, patients, np.arange(200), scores, np.ones((200, 2)))
        named += bool(
            calibrate(held_out, ("a", "b"), (), votes=False, class_counts=(1, 1)).class_thresholds
        )
    assert named <= 2


def test_a_name_that_failed_on_other_patients_is_never_given():
    calls = [(0, "a")] * 9 + [(1, "a"), (1, "b"), (0, "b"), (2, "bad"), (0, "bad")]
    outcomes = [Outcome(n, true, 0, 0, said) for n, (true, said) in enumerate(calls)]
    unreliable = Report(outcomes, ("a", "b", "c"), ("good", "bad", "bad"), "").unreliable()
    assert unreliable == {"b": 0.5, "bad": 0.5}
    rules = Calibration(class_thresholds={"a": 0.9, "b": 0.9}, group_thresholds={"bad": 0.9})
    assert rules.never_naming(unreliable) == Calibration(class_thresholds={"a": 0.9})
