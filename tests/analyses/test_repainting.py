import cv2
import numpy as np
import pytest

from napari_histonuclei import find_tissue, open_slide
from napari_histonuclei.analyses.checks.image import check_image
from napari_histonuclei.analyses.checks.repainting import RepaintedSlide, repaint
from napari_histonuclei.analyses.checks.scale import is_h_and_e
from napari_histonuclei.core.geometry import resolve_region
from napari_histonuclei.slides.synthetic import synthetic_tissue


@pytest.fixture(scope="module")
def immunostain():
    """Blue nuclei at 0.5 µm, with dark DAB on one in ten."""
    rgb, xy = synthetic_tissue(800, 800, glass=False)
    counterstain = -0.6 * np.log(rgb[..., :1] / 255)
    positive = np.zeros(rgb.shape[:2], np.float32)
    for centre in xy[::10].astype(int).tolist():
        cv2.circle(positive, centre, 7, 1, -1)
    dab = cv2.GaussianBlur(positive, (0, 0), 1)[..., None]
    density = counterstain * [1, 0.6, 0.2] + dab * [1.5, 2, 2.5]
    return (250 * np.exp(-density)).astype(np.uint8)


@pytest.mark.parametrize(("stated", "suggested"), [(0.25, [0.5]), (0.5, []), (1.0, [0.5])])
def test_an_immunostain_is_warned_of_only_at_a_wrong_pixel_size(immunostain, stated, suggested):
    slide = open_slide(immunostain, mpp=stated)
    found = check_image(slide, find_tissue(slide), resolve_region(slide, None))
    assert [warning.suggested_mpp for warning in found] == suggested


def test_a_repainted_immunostain_passes_for_h_and_e(immunostain):
    slides = [open_slide(rgb, mpp=0.5) for rgb in (immunostain, repaint(immunostain))]
    assert [is_h_and_e(slide, find_tissue(slide)) for slide in slides] == [False, True]


def test_dark_dab_does_not_drown_a_pale_counterstain():
    glass_blue_brown = np.array([[[255, 255, 255], [170, 200, 235], [10, 5, 0]]], np.uint8)
    glass, blue, brown = -np.log(repaint(glass_blue_brown)[0, :, 0] / 255)
    assert 1 < (brown - glass) / (blue - glass) < 3


def test_reading_repainted_pixels_leaves_the_slide_as_it_was(immunostain):
    slide = open_slide(immunostain.copy(), mpp=0.5)
    corner = immunostain[:40, :60]
    assert np.array_equal(RepaintedSlide(slide).read(0, 0, 60, 40).rgb, repaint(corner))
    assert np.array_equal(slide.read(0, 0, 60, 40).rgb, corner)
