import gc
import re
import weakref

import cv2
import numpy as np
import pytest

from napari_histonuclei import find_tissue, open_slide
from napari_histonuclei.analyses.checks.image import check_image
from napari_histonuclei.core.geometry import resolve_region
from napari_histonuclei.models.detection.detector import Candidates
from napari_histonuclei.slides.synthetic import GLASS, synthetic_tissue


@pytest.fixture(scope="module")
def field():
    """A quarter of a square millimetre at 0.5 µm."""
    return synthetic_tissue(1000, 1000, glass=False)[0]


def check(rgb, mpp, region=None, nuclei=None):
    slide = open_slide(rgb, mpp=mpp)
    found = check_image(slide, find_tissue(slide), resolve_region(slide, region), nuclei)
    return {warning.topic: warning for warning in found}


def blurred(rgb):
    return cv2.GaussianBlur(rgb, (0, 0), 4)


@pytest.mark.parametrize("mpp", [0.25, 0.5, 1.0, 4.0])
def test_a_sound_scan_gets_no_warning(mpp):
    assert not check(synthetic_tissue(700, 600, mpp=mpp, seed=1)[0], mpp)


@pytest.mark.parametrize("stated", [0.05, 0.25, 1.0, 5.0])
def test_a_wrong_pixel_size_is_noticed_and_the_right_one_suggested(field, stated):
    found = check(field, stated)
    assert list(found) == ["pixel size"]
    assert found["pixel size"].suggested_mpp == 0.5
    assert ("too small" if stated < 0.5 else "too large") in found["pixel size"].text


def test_a_small_view_borrows_the_slides_evidence_on_pixel_size(field):
    assert not check(field[:100, :100], 1.0)
    assert check(field, 1.0, region=(0, 0, 100, 100))["pixel size"].suggested_mpp == 0.5


@pytest.mark.parametrize("mpp", [None, 16])
def test_nothing_is_said_with_no_pixel_size_or_at_low_power(field, mpp):
    assert not check(blurred(field), mpp)


@pytest.mark.parametrize("side", [16, 400])
def test_nothing_is_said_of_glass(side):
    assert not check(np.full((side, side, 3), GLASS, np.uint8), 0.5)


def fat(side):
    rgb = np.full((side, side, 3), GLASS, np.uint8)
    for x in range(0, side, 150):
        for y in range(0, side, 150):
            cv2.circle(rgb, (x, y), 77, (225, 150, 200), 3, cv2.LINE_AA)
    return rgb


@pytest.mark.parametrize("stated", [0.5, 1.0])
def test_fat_has_too_few_nuclei_to_judge_and_is_not_blurred(stated):
    assert not check(fat(900), stated)


def test_nuclei_that_were_found_show_where_to_look_in_fat(field):
    rgb = fat(4000)
    rgb[:400, :400] = field[:400, :400]
    xy = np.mgrid[50:380:50, 50:380:50].reshape(2, -1).T.astype(float)
    nuclei = Candidates(xy, np.ones(len(xy), np.float32), np.zeros(len(xy), np.int16))
    assert check(rgb, 0.25, nuclei=nuclei)["pixel size"].suggested_mpp == 0.5


@pytest.mark.parametrize("columns", [300, 1000])
def test_blur_is_reported_with_its_area(field, columns):
    found = check(np.hstack([blurred(field)[:, :columns], field[:, columns:]]), 0.5)
    assert list(found) == ["blur"]
    area = float(re.search(r"([\d.]+) mm²", found["blur"].text)[1])
    assert area == pytest.approx(0.25 * columns / 1000, rel=0.3)


def test_blur_counts_only_inside_the_region(field):
    rgb = np.hstack([blurred(field)[:, :300], field[:, 300:]])
    assert not check(rgb, 0.5, region=(400, 0, 600, 1000))
    assert "blur" in check(rgb, 0.5, region=(0, 0, 250, 250))


def test_checking_keeps_no_slide_alive(field):
    slide = open_slide(field, mpp=0.5)
    check_image(slide, find_tissue(slide), resolve_region(slide, None))
    reference = weakref.ref(slide)
    del slide
    gc.collect()
    assert reference() is None
