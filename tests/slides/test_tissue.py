import cv2
import numpy as np
import pytest

from napari_histonuclei import detect_nuclei, find_tissue, open_slide
from napari_histonuclei.slides.retouch import plan_retouch
from napari_histonuclei.slides.synthetic import GLASS, synthetic_tissue, write_pyramid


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
@pytest.mark.filterwarnings("ignore:.*taken for pen")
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


@pytest.fixture(scope="module")
def field():
    return synthetic_tissue(600, 600, glass=False, seed=3)[0]


def on_glass(field):
    """The field in the left 600 columns of 1,200, which are 150 and 300 in the mask."""
    return np.hstack([field, glass(600, 600)])


def with_pen(rgb, colour, start, end, width=240):
    """Ink absorbs light on top of whatever is under it, and its edge is out of focus."""
    stroke = cv2.line(np.zeros(rgb.shape[:2], np.float32), start, end, 1, width)
    thickness = cv2.GaussianBlur(stroke, (0, 0), 8)[..., None]
    return (rgb * np.divide(colour, 255, dtype=np.float32) ** thickness).astype(np.uint8)


def restained(rgb, vector, background=0.0):
    amount = background - np.log10(np.clip(rgb[..., :1] / GLASS[0], 0.01, 1))
    return (GLASS * 10 ** (-amount * vector)).astype(np.uint8)


PENS = {
    "brownish black": (35, 30, 18),
    "red": (210, 60, 90),
    "purple": (110, 50, 150),
    "orange": (245, 140, 30),
    "yellow": (250, 230, 60),
    "pale green": (120, 210, 170),
}


@pytest.mark.parametrize("pen", PENS)
def test_a_pen_of_any_colour_goes_and_the_tissue_beside_it_stays(field, pen):
    marked = with_pen(on_glass(field), PENS[pen], (900, 0), (920, 600))
    tissue = find_tissue(open_slide(marked, mpp=0.5))
    assert tissue.mask[:, :150].all()
    assert not tissue.mask[:, 152:].any()
    assert not tissue.warnings
    kept = find_tissue(open_slide(marked, mpp=0.5), exclude_ink=False)
    assert kept.mask[:, 200:250].all() or pen == "brownish black"  # also a dark surround


@pytest.mark.parametrize("pen", ["brownish black", "red", "orange", "pale green"])
def test_a_stroke_is_followed_from_the_glass_over_the_tissue(field, pen):
    mask = survey(with_pen(on_glass(field), PENS[pen], (250, 300), (1000, 300)))[1]
    assert mask[55:95, 65:].mean() < 0.05
    assert mask[:35, :150].all()


def test_a_clear_green_dot_on_the_tissue_goes(field):
    mask = survey(with_pen(field, (50, 180, 130), (300, 300), (300, 301), 300))[1]
    assert not mask[55:95, 55:95].any()
    assert mask[:25].all()


def test_there_is_a_warning_if_much_of_the_tissue_or_all_that_is_coloured_was_taken_for_pen(field):
    covered = with_pen(on_glass(field), PENS["orange"], (0, 100), (1200, 100), 220)
    covered = with_pen(covered, PENS["pale green"], (0, 500), (1200, 500), 220)
    for rgb in (covered, with_pen(glass(), PENS["purple"], (400, 0), (400, 700))):
        slide = open_slide(rgb, mpp=0.5)
        assert [warning.topic for warning in find_tissue(slide).warnings] == ["pen"]
        assert not find_tissue(slide, exclude_ink=False).warnings


@pytest.mark.parametrize(
    ("vector", "background"),
    [
        pytest.param((0.15, 0.8, 0.6), 0.5, id="blood"),
        pytest.param((0.54, 1.14, 1.56), 0.3, id="dark DAB"),
        pytest.param((0.9, 1.0, 1.1), 0.4, id="melanin"),
        pytest.param((0.98, 0.14, 0.13), 0.1, id="methyl green"),
        pytest.param((0.85, 0.5, 0.13), 0.3, id="aniline blue"),
    ],
)
def test_tissue_with_the_colour_of_a_pen_stays(field, vector, background):
    cells = cv2.resize(np.random.default_rng(0).uniform(0.7, 1.3, (60, 60)), (600, 600))
    coloured = restained(field, vector, background * cells[..., None])
    assert survey(on_glass(coloured))[1][:, :150].mean() > 0.99
    assert survey(on_glass(np.hstack([field, coloured])))[1][:, :300].mean() > 0.99


def test_blurred_tissue_and_colloid_are_smooth_but_stay(field):
    assert survey(on_glass(cv2.GaussianBlur(field, (0, 0), 6)))[1][:, :150].all()
    follicle = cv2.circle(on_glass(field), (300, 300), 200, (235, 150, 200), -1)
    assert survey(follicle)[1][:, :150].all()


def test_tissue_that_is_smooth_only_at_low_power_is_told_from_ink_by_a_closer_look():
    # Over 16 million pixels, so that the overview is at 8 µm and cannot show the red cells.
    slide = np.full((4100, 4100, 3), GLASS, np.uint8)
    cells = np.indices((1000, 1000)).sum(axis=0)[..., None] // 2 % 2
    slide[500:1500, 500:1500] = np.where(cells, (190, 30, 60), (230, 110, 130))
    slide[2500:3500, 500:1500] = (210, 70, 95)
    tissue = find_tissue(open_slide(slide, mpp=2))
    assert tissue.contains(np.array([[1000, 1000], [1000, 3000]])).tolist() == [True, False]


@pytest.mark.parametrize("fill", [(0, 0, 0), (22, 16, 10), (128, 128, 128), (60, 90, 220)])
def test_a_fill_is_left_out_and_the_tissue_reaches_it(field, fill):
    image = np.full((900, 900, 3), fill, np.uint8)
    image[:600, :600] = field
    assert survey(image)[1].sum() == pytest.approx(150**2, rel=0.03)


def test_an_eyepieces_surround_is_left_out_even_with_ink_kept_and_repainted_as_glass(field):
    inside = cv2.circle(np.zeros((600, 600), np.uint8), (300, 300), 280, 1, -1) > 0
    noise = np.random.default_rng(0).integers(0, 6, field.shape, np.uint8)
    slide = open_slide(np.where(inside[..., None], field, noise + np.uint8([30, 20, 10])), mpp=0.5)
    tissue = find_tissue(slide, exclude_ink=False)
    assert tissue.mask.mean() == pytest.approx(inside.mean(), rel=0.03)
    tile = plan_retouch(slide, tissue).apply(slide.read(0, 0, 600, 600).rgb, 0, 0, 1)
    assert (tile[~inside] == slide.overview.white).mean() > 0.98
    assert (tile[inside] == field[inside]).mean() > 0.99


def test_only_a_green_counterstain_is_repainted_as_hematoxylin(field):
    def retouched(rgb):
        slide = open_slide(on_glass(rgb), mpp=0.5)
        return plan_retouch(slide, find_tissue(slide)).apply(rgb, 0, 0, 1).astype(int)

    assert (retouched(field) == field).all()
    expected = restained(field, np.array([0.651, 0.701, 0.290]) / 0.651)
    assert np.abs(retouched(restained(field, (1, 0.14, 0.13))) - expected).max() <= 3


def test_tissue_is_found_from_a_path(field, tmp_path):
    write_pyramid(tmp_path / "field.ome.tif", on_glass(field), mpp=0.5)
    assert find_tissue(tmp_path / "field.ome.tif").mask.mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("colour", ["black", "green", "red"])
@pytest.mark.parametrize("mpp", [8, 32])
def test_real_pens_are_left_out(real_data, colour, mpp):
    folder = real_data.parent / "cases/tissue"
    pen = cv2.imread(folder / f"real_pen_{colour}_mask.png", cv2.IMREAD_GRAYSCALE) > 127
    mask = find_tissue(open_slide(folder / f"real_pen_{colour}.png", mpp=mpp)).mask
    assert mask[pen].mean() < 0.1
    assert mask.mean() >= {"black": 0, "green": 0.2, "red": 0.43}[colour]
