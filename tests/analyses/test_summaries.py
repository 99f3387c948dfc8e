import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_histonuclei import (
    HistonucleiError,
    Region,
    detect_nuclei,
    export_nuclei,
    export_regions,
    open_slide,
    summarise,
)
from napari_histonuclei.core.geometry import pixel_box
from napari_histonuclei.slides.synthetic import synthetic_tissue

SLIDE = pixel_box(0, 0, 600, 400)
LEVELS = ["region", "region_class", "slide"]


@pytest.fixture(scope="module")
def slide():
    """Tissue from edge to edge, so that an area of tissue is the area of a shape."""
    return open_slide(synthetic_tissue(600, 400, glass=False)[0], mpp=0.5)


@pytest.fixture(scope="module")
def nuclei(slide):
    return detect_nuclei(slide, model="cnn-breast")


discs = st.builds(
    lambda x, y, radius: shapely.Point(x + 0.123, y + 0.456).buffer(radius),
    *(st.integers(0, 600), st.integers(0, 400), st.integers(30, 250)),
)
regions = st.builds(
    lambda one, other, hole, name: Region((one | other) - hole.centroid.buffer(25), "", name),
    *(discs, discs, discs),
    st.sampled_from(["Tumour", "Tumour", "Stroma", "", "Exclude", "Ignore*"]),
)


@given(drawn_regions=st.lists(regions, min_size=1, max_size=5))
def test_a_summary_agrees_with_an_independent_count(nuclei, drawn_regions):
    kept = [one for one in drawn_regions if one.region_class not in ("Exclude", "Ignore*")]
    allowed = SLIDE - shapely.union_all(
        [SLIDE - SLIDE, *(r.shape for r in drawn_regions if r not in kept)]
    )
    classes = dict.fromkeys(one.region_class for one in kept)
    shapes = [one.shape for one in kept]
    shapes += [shapely.union_all([r.shape for r in kept if r.region_class == c]) for c in classes]
    summary = summarise(nuclei, drawn_regions, by=LEVELS)
    areas = summary.groupby(["level", "region"], sort=False)
    for shape, (_, rows) in zip([*shapes, SLIDE], areas, strict=True):
        inside = nuclei[shapely.contains_xy(shape & allowed, nuclei.x, nuclei.y)]
        expected = {"all": len(inside)} | inside["class"].value_counts().to_dict()
        assert dict(zip(rows["class"], rows.nuclei, strict=True)) == expected
        tissue_mm2 = rows.tissue_mm2.iloc[0]
        assert tissue_mm2 == pytest.approx((shape & allowed).area / 4e6, rel=0.01, abs=1e-4)
        if tissue_mm2:
            assert np.allclose(rows.nuclei_per_mm2, rows.nuclei / tissue_mm2, rtol=0.01)


def test_a_partial_search_says_its_share_and_keeps_its_density(slide):
    left = detect_nuclei(slide, region=(0, 0, 152, 400))
    [row] = summarise(left).itertuples()
    assert (row.region, row.nuclei, row.model, row.mpp) == ("Whole slide", len(left), "cnn", 0.5)
    assert row.share_searched == pytest.approx(0.25, abs=0.01)
    assert row.nuclei_per_mm2 == pytest.approx(left.attrs["nuclei_per_mm2"], abs=0.1)
    [row] = summarise(left, {"right": (300, 0, 300, 400)}).itertuples()
    assert (row.share_searched, np.isnan(row.nuclei_per_mm2)) == (0, True)


def test_a_parquet_file_gives_the_same_summary_and_names_no_folder(slide_file, tmp_path):
    ring = shapely.Point(500, 380).buffer(200) - shapely.Point(500, 380).buffer(60)
    outlined = [Region(ring, "ring"), Region(pixel_box(450, 0, 60, 760), "fold", "Exclude")]
    export_regions(outlined, tmp_path / "r.geojson")
    found = detect_nuclei(slide_file, regions=tmp_path / "r.geojson")
    assert set(found.region) == {"ring"}
    export_nuclei(found, tmp_path / "n.parquet")
    expected, read = summarise(found), pd.read_parquet(tmp_path / "n.parquet")
    assert expected.nuclei.tolist() == [len(found)]
    assert expected.tissue_mm2[0] == pytest.approx(found.attrs["tissue_mm2"], abs=1e-6)
    assert tmp_path.name not in str(read.attrs)
    pd.testing.assert_frame_equal(summarise(read), expected)
    pd.testing.assert_frame_equal(summarise(found, tmp_path / "r.geojson"), expected)
    pd.testing.assert_frame_equal(
        summarise(read, tmp_path / "r.geojson", slide=slide_file), expected
    )


def test_a_table_from_elsewhere_needs_its_slide(nuclei, slide):
    foreign = pd.DataFrame(nuclei[["x", "y"]].to_numpy(), columns=["x", "y"])
    with pytest.raises(HistonucleiError, match="Give its slide"):
        summarise(foreign)
    assert summarise(foreign, slide=slide).nuclei_per_mm2[0] == pytest.approx(
        len(nuclei) / 0.06, 0.01
    )
    with pytest.raises(HistonucleiError, match="not a number"):
        summarise(foreign.assign(x="left"), slide=slide)


def test_an_outline_that_crosses_itself_is_mended_and_bare_numbers_are_refused(nuclei):
    bow_tie = shapely.Polygon([(0, 0), (400, 300), (400, 0), (0, 300)])
    fold = Region(pixel_box(0, 0, 1, 1), region_class="Exclude")
    for given_regions in ([Region(bow_tie), fold], bow_tie):
        assert summarise(nuclei, given_regions).tissue_mm2[0] == pytest.approx(0.015, rel=0.02)
    with pytest.raises(HistonucleiError, match="x, y, width and height"):
        summarise(nuclei, (0, 0, 100, 100))
