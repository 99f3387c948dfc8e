"""From probabilities to an answer, or to none."""

import numpy as np
import pytest

from napari_histonuclei.models.subtype.calibration import Calibration, answer, likeliest


def test_an_unsure_class_falls_back_to_its_group_and_then_to_undetermined():
    calibration = Calibration(
        groups=("benign", "malignant", "malignant"),
        class_thresholds={"ductal": 0.7},
        group_thresholds={"malignant": 0.8},
    )

    def said(*probabilities):
        values = np.float32(probabilities)
        return answer(
            calibration, ("adenosis", "ductal", "lobular"), values.argmax(), values, values[None]
        )

    assert said(0.1, 0.8, 0.1).prediction == "ductal"
    assert said(0.1, 0.5, 0.4)[:2] == ("malignant", pytest.approx(0.9))
    assert said(0.0, 0.0, 1.0).prediction == "malignant"  # lobular has never proved right
    assert said(0.3, 0.4, 0.3).prediction == said(1.0, 0.0, 0.0).prediction == "undetermined"


def test_ten_sub_images_vote_and_a_tie_goes_to_the_commoner_class():
    tiles = np.float32([[0.9, 0.1]] * 5 + [[0.4, 0.6]] * 5 + [[1, 0]] * 9)
    assert likeliest(tiles, votes=True, class_counts=(10, 30))[0] == 1
    assert likeliest(tiles, votes=True, class_counts=(30, 10))[0] == 0
    assert likeliest(tiles, votes=False, class_counts=(10, 30))[0] == 0


def test_a_focus_of_cancer_is_not_averaged_into_benign():
    calibration = Calibration(groups=("Benign", "malignant"), group_thresholds={"Benign": 0.8})
    tiles = np.float32([[0.99, 0.01]] * 30 + [[0.04, 0.96]])

    def said(own):
        return answer(calibration, ("adenosis", "ductal"), 0, own.mean(axis=0), own)

    assert said(tiles[:-1]).prediction == "Benign"
    assert said(tiles) == (
        "undetermined",
        None,
        "most of it looks benign, but 1 of its 31 tiles do not",
    )
