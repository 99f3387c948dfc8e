import numpy as np
import shapely

from napari_histonuclei.training.detection.metrics import score_points

TRUE = np.array([[0, 0], [10, 0], [100, 0], [200, 0]], float)
DETECTED = np.array([[4.9, 0], [-6, 0], [100, 1], [100, -1], [206.1, 0]])


def test_matching_is_one_to_one_within_three_microns():
    result = score_points(DETECTED, TRUE, mpp=0.5)
    assert (result.precision, result.recall, result.over_detected) == (3 / 5, 3 / 4, 1 / 4)


def test_no_points_on_either_side_score_nothing():
    assert score_points(DETECTED[:0], TRUE, mpp=0.5).f1 == 0
    assert score_points(DETECTED, TRUE[:0], mpp=0.5).f1 == 0


def test_a_pair_may_straddle_the_edge_of_the_scored_area():
    assert score_points(DETECTED, TRUE, mpp=0.5, within=shapely.box(-1, -1, 50, 1)).f1 == 1
