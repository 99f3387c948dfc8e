import cv2
import numpy as np
import pytest

from napari_histonuclei import detect_nuclei, find_tissue, open_slide
from napari_histonuclei.slides.synthetic import GLASS, synthetic_tissue


def glass(height=700, width=900):
    return np.clip(np.random.default_rng(0).normal(GLASS, 1.5, (height, width, 3)), 0, 255).astype(
        np.uint8
    )


def survey(rgb):
    slide = open_slide(rgb, mpp=0.5)
    return slide.overview.white, find_tissue(slide).mask


def test_white_fill_beside_grey_glass_is_neither_the_white_point_nor_tissue(rgb):
    white, mask = survey(np.pad(rgb, ((0, 800), (0, 800), (0, 0)), constant_values=255))
    assert np.allclose(white, GLASS, atol=2)
    assert mask.sum() == pytest.approx(survey(rgb)[1].sum(), rel=0.02)


def test_a_dark_tinted_camera_image_gives_the_same_tissue_and_nuclei(rgb):
    lamp = np.array([0.62, 0.58, 0.5])
    dark = (rgb * lamp).astype(np.uint8)
    white, mask = survey(dark)
    assert np.allclose(white, GLASS * lamp, atol=3)
    assert (mask == survey(rgb)[1]).mean() > 0.98
    assert len(detect_nuclei(dark, mpp=0.5)) == pytest.approx(
        len(detect_nuclei(rgb, mpp=0.5)), rel=0.03
    )


def test_an_image_that_is_all_tissue_has_a_neutral_white_and_a_full_mask():
    white, mask = survey(synthetic_tissue(500, 400, glass=False)[0])
    assert len(set(white)) == 1
    assert white[0] == pytest.approx(GLASS[0], rel=0.05)
    assert mask.all()


def test_pale_tissue_and_fat_stay_in(rgb):
    pale = (GLASS - (np.subtract(GLASS, rgb)) * 0.15).astype(np.uint8)
    assert (survey(pale)[1] == survey(rgb)[1]).mean() > 0.97
    fat = glass(1000, 1000)
    for x in range(200, 801, 150):
        for y in range(200, 801, 150):
            cv2.circle(fat, (x, y), 77, (225, 150, 200), 3)
    assert survey(fat)[1][50:200, 50:200].all()


@pytest.mark.parametrize(
    "ink", [(20, 120, 70), (30, 60, 170), (0, 0, 200), (110, 150, 220), (25, 25, 28), (200, 30, 40)]
)
@pytest.mark.parametrize("model", ["cnn", "log"])
def test_pen_marks_hold_no_tissue_and_no_nuclei(ink, model):
    marked = cv2.line(glass(), (100, 100), (800, 550), ink, 120)
    found = detect_nuclei(cv2.GaussianBlur(marked, (0, 0), 3), mpp=0.5, model=model)
    assert (len(found), found.attrs["tissue_mm2"]) == (0, 0)


def test_a_blue_counterstain_full_of_nuclei_is_not_ink():
    field = np.full((600, 600, 3), (185, 205, 228), np.uint8)
    for x, y in np.random.default_rng(0).integers(0, 600, (2600, 2)).tolist():
        cv2.circle(field, (x, y), 6, (75, 120, 180), -1)
    assert survey(np.hstack([field, glass(600, 300)]))[1][:, :150].mean() > 0.99


def test_glass_with_dust_is_no_tissue_but_a_speck_of_tissue_is_found(rgb):
    slide = cv2.circle(glass(), (700, 100), 7, (90, 60, 130), -1)
    assert detect_nuclei(slide, mpp=0.5).attrs["nuclei_per_mm2"] is None
    slide[300:400, 200:300] = rgb[330:430, 450:550]
    found = detect_nuclei(slide, mpp=0.5)
    assert len(found) > 0
    assert found.x.between(198, 302).all()
    assert found.attrs["tissue_mm2"] == pytest.approx(0.0025, rel=0.1)
