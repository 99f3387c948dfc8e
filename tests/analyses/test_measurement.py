import json
import pickle
import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import shapely
import tifffile
from skimage.draw import ellipse
from skimage.measure import regionprops_table

import napari_histonuclei as hn
from napari_histonuclei.analyses.measurement.given_points import Measurement
from napari_histonuclei.analyses.measurement.job import MeasuredDetection
from napari_histonuclei.analyses.measurement.measurer import Measurer
from napari_histonuclei.analyses.measurement.shape import measure_shapes
from napari_histonuclei.analyses.scope import make_scope
from napari_histonuclei.core.nuclei import Nuclei
from napari_histonuclei.core.rays import RAY_UNIT_UM, outline_vertices
from napari_histonuclei.slides.synthetic import synthetic_tissue, write_pyramid
from napari_histonuclei.stains.deconvolution import stain_channel
from napari_histonuclei.stains.vectors import H_AND_E, H_DAB


@pytest.fixture(scope="module")
def slide(rgb):
    return hn.open_slide(rgb, mpp=0.5)


@pytest.fixture(scope="module")
def measured(slide):
    return hn.measure_nuclei(slide)


@pytest.fixture(scope="module")
def crowded(measured):
    """The nuclei's points, and as many again close beside them."""
    xy = measured[["x", "y"]].to_numpy()
    beside = xy + np.random.default_rng(0).uniform(-12, 12, xy.shape)
    return pd.DataFrame(np.vstack([xy, beside]), columns=["x", "y"])


def labels_of(table, slide, folder):
    hn.export_labels(table, folder / "labels.ome.tif", slide)
    return tifffile.imread(folder / "labels.ome.tif")


@pytest.mark.parametrize("model", ["cnn", "log"])
def test_measuring_keeps_the_points_and_areas_of_detection(slide, model):
    detected = hn.detect_nuclei(slide, model=model)
    measured = hn.measure_nuclei(slide, model=model, tile_size=400)
    pd.testing.assert_frame_equal(measured[detected.columns], detected, check_exact=True)
    assert measured.attrs["tissue_mm2"] == detected.attrs["tissue_mm2"]


@pytest.mark.parametrize("mpp", [0.5, 0.37])
def test_results_depend_neither_on_tiling_nor_on_who_found_the_points(rgb, mpp):
    slide = hn.open_slide(rgb, mpp=mpp)
    whole = hn.measure_nuclei(slide)
    tiled = hn.measure_nuclei(slide, tile_size=200)
    given = hn.measure_nuclei(slide, hn.detect_nuclei(slide), tile_size=150)
    pd.testing.assert_frame_equal(tiled, whole, check_exact=True)
    pd.testing.assert_frame_equal(given, whole, check_exact=True)


def test_a_view_gets_exactly_what_the_whole_slide_gets(slide, crowded):
    whole = hn.measure_nuclei(slide, crowded)
    points = Nuclei.at(crowded).with_columns(row=np.arange(len(crowded)))
    measurer = Measurer(slide)
    view = measurer.in_view(points, (400, 300, 610, 450))
    shown = measurer.as_columns(view).set_index("row")
    assert len(shown) > 20
    assert shown.equals(whole.loc[shown.index, shown.columns])
    assert len(measurer.in_view(points, (0, 0, 5, 5))) == 0


def test_the_nearest_neighbour_is_found_however_far_it_is(slide):
    points = Nuclei.at([[100, 100], [900, 700]])
    measurer = Measurer(slide)
    assert measurer.in_view(points, (0, 0, 200, 200))["nearest_neighbour_um"] == [500]
    assert np.isnan(measurer.in_view(points[:1], (0, 0, 200, 200))["nearest_neighbour_um"]).all()


def test_outlines_are_valid_hold_their_points_and_never_overlap(slide, crowded):
    polygons = hn.outline_polygons(hn.measure_nuclei(slide, crowded, tile_size=200))
    assert shapely.is_valid(polygons).all()
    assert shapely.contains_xy(polygons, crowded["x"], crowded["y"]).all()
    first, second = shapely.STRtree(polygons).query(polygons, predicate="intersects")
    assert (first == second).all()


def test_points_that_coincide_are_all_measured(slide, measured):
    table = hn.measure_nuclei(slide, measured.iloc[[5, 5, 5, 6]][["x", "y"]])
    assert list(table.index) == [5, 5, 5, 6]
    assert shapely.is_valid(hn.outline_polygons(table)).all()
    assert list(table["nearest_neighbour_um"] == 0) == [True, True, True, False]


@pytest.mark.parametrize("radii_um", [(2.5, 2.5), (6, 2), (11, 8)])
def test_small_long_and_large_nuclei_are_outlined_at_their_size(radii_um):
    mpp, rng = 0.25, np.random.default_rng(0)
    nucleus = np.zeros((400, 400), np.float32)
    nucleus[ellipse(200, 200, *np.divide(radii_um[::-1], mpp), rotation=np.radians(30))] = 1
    nucleus = cv2.GaussianBlur(nucleus, (0, 0), 1)[..., None]
    hematoxylin, eosin = np.array(H_AND_E.vectors)
    density = nucleus * 0.8 * hematoxylin + 0.25 * eosin + rng.normal(0, 0.02, (400, 400, 1))
    slide = hn.open_slide((250 * 10**-density).clip(0, 255).astype(np.uint8), mpp=mpp)
    point = Nuclei.at([202, 199])
    found = Measurer(slide, stains=H_AND_E).measure(point, point)
    assert found["area_um2"][0] == pytest.approx(np.pi * np.prod(radii_um), rel=0.35)
    if radii_um[0] > radii_um[1]:
        assert found["orientation_deg"][0] == pytest.approx(30, abs=5)


def test_a_speck_of_carbon_is_not_detected_and_scores_low_if_it_is_given(rgb, measured):
    rng, sooty = np.random.default_rng(0), rgb.copy()
    xy = measured[["x", "y"]].to_numpy()
    places = rng.uniform((300, 250), (700, 500), (400, 2))
    specks = places[np.linalg.norm(places[:, None] - xy, axis=2).min(axis=1) > 22][:10]
    for grain in np.repeat(specks, 12, axis=0) + rng.normal(0, 2, (120, 2)):
        cv2.circle(sooty, grain.round().astype(int).tolist(), 1, (25, 25, 25), -1)
    slide = hn.open_slide(cv2.GaussianBlur(sooty, (3, 3), 0.5), mpp=0.5)

    def specks_found(model):
        found = hn.detect_nuclei(slide, model=model)[["x", "y"]].to_numpy()
        return (np.linalg.norm(specks[:, None] - found, axis=2).min(axis=1) < 6).sum()

    assert specks_found("cnn") <= 1
    assert specks_found(hn.load_model("cnn").with_card(name="mine")) >= 7
    assert hn.detect_nuclei(slide, tile_size=96).equals(hn.detect_nuclei(slide))
    given = pd.DataFrame(np.vstack([specks, xy]), columns=["x", "y"])
    scores = hn.measure_nuclei(slide, given)["nucleus_score"]
    assert scores[:10].median() < 0.1 < 0.9 < scores[10:].median()


def test_shapes_agree_with_regionprops(measured):
    rays = np.frombuffer(b"".join(one[:32] for one in measured["outline"][:25]), np.uint8)
    rays, mpp, side = rays.reshape(-1, 32), 0.05, 400
    x, y = outline_vertices(np.full((1, 2), side / 2), rays, mpp)
    rows, columns = np.mgrid[:side, :side]
    masks = [shapely.contains_xy(one, columns, rows) for one in shapely.polygons(np.dstack([x, y]))]
    labels = np.vstack([mask * number for number, mask in enumerate(masks, 1)])
    names = ["area", "axis_major_length", "axis_minor_length", "eccentricity", "orientation"]
    theirs, ours = (
        regionprops_table(labels, properties=[*names, "perimeter_crofton"]),
        measured[:25],
    )

    assert ours["area_um2"].tolist() == pytest.approx(theirs["area"] * mpp**2, rel=0.005)
    assert ours["length_um"].tolist() == pytest.approx(theirs["axis_major_length"] * mpp, rel=0.005)
    assert ours["width_um"].tolist() == pytest.approx(theirs["axis_minor_length"] * mpp, rel=0.005)
    assert ours["eccentricity"].tolist() == pytest.approx(theirs["eccentricity"], abs=0.01)
    circularity = 4 * np.pi * theirs["area"] / theirs["perimeter_crofton"] ** 2
    assert ours["circularity"].tolist() == pytest.approx(circularity, abs=0.04)
    # regionprops counts from the vertical.
    turn = np.radians(ours["orientation_deg"]) - theirs["orientation"] - np.pi / 2
    assert np.abs(np.sin(turn))[ours["eccentricity"] > 0.4].max() < 0.02


def test_a_circle_has_its_area_and_no_eccentricity():
    shape = measure_shapes(np.full((1, 32), 5 / RAY_UNIT_UM, np.uint8))
    assert shape["area_um2"] == pytest.approx([np.pi * 25], rel=0.01)
    assert shape["circularity"] == pytest.approx([1], abs=0.005)
    assert shape["eccentricity"] == pytest.approx([0], abs=1e-4)


def test_stains_agree_with_regionprops_on_the_label_image(slide, rgb, measured, tmp_path):
    labels, stains = labels_of(measured, slide, tmp_path), Measurer(slide).stains
    for channel, name in enumerate(stains.names):
        properties = ["label", "intensity_mean", "intensity_std"]
        theirs = regionprops_table(labels, stain_channel(rgb, stains, channel), properties)
        assert list(theirs["label"]) == list(measured.index + 1)
        assert list(measured[f"{name}_mean"]) == pytest.approx(theirs["intensity_mean"], abs=1e-3)
        assert list(measured[f"{name}_sd"]) == pytest.approx(theirs["intensity_std"], abs=1e-3)


def test_the_ring_is_the_cytoplasm_within_two_microns(slide, rgb, measured, tmp_path):
    labels = labels_of(measured, slide, tmp_path)
    eosin = stain_channel(rgb, Measurer(slide).stains, 1)
    rows, columns = np.nonzero(labels == 0)
    rings = shapely.buffer(hn.outline_polygons(measured[:10]), 2 / slide.mpp)
    inside = [shapely.contains_xy(ring, columns, rows) for ring in rings]
    expected = [eosin[rows[one], columns[one]].mean() for one in inside]
    assert list(measured["eosin_ring_mean"][:10]) == pytest.approx(expected, abs=0.01)


def test_columns_are_named_after_the_stains(slide, measured):
    table = hn.measure_nuclei(slide, measured[["x", "y"]], stains=H_DAB)
    assert {"dab_mean", "dab_sd", "dab_ring_mean", "hematoxylin_mean"} <= set(table)


def test_measuring_again_replaces_every_earlier_measurement(slide, measured):
    again = hn.measure_nuclei(slide, measured.assign(note="kept"), stains=H_DAB)
    assert (again["note"] == "kept").all()
    assert "eosin_mean" not in again
    assert again.columns.is_unique


def test_nuclei_cut_by_an_edge_are_marked_and_left_out_of_statistics():
    rgb, centres = synthetic_tissue(400, 400, glass=False)
    cut = centres[np.abs(centres - 200).sum(axis=1).argmin()]
    slide = hn.open_slide(rgb[:, : round(cut[0]) + 2], mpp=0.5)
    points = pd.DataFrame(centres[centres[:, 0] <= cut[0]], columns=["x", "y"])
    table = hn.measure_nuclei(slide, points)
    assert table["on_edge"][table["x"] == cut[0]].all()
    inland = table["x"].between(25, cut[0] - 25) & table["y"].between(25, 375)
    assert not table["on_edge"][inland].any()

    whole, (row,) = table["area_um2"][~table["on_edge"]], hn.summarise(table).to_dict("records")
    assert (row["nuclei"], row["nuclei_measured"]) == (len(table), len(whole))
    assert row["pleomorphism"] == pytest.approx(whole.std() / whole.mean(), abs=1e-4)
    assert row["p90_area_um2"] == pytest.approx(whole.quantile(0.9), abs=1e-3)


def test_nuclei_cut_by_an_eyepiece_are_marked():
    rgb, centres = synthetic_tissue(700, 700, glass=False)
    y, x = np.ogrid[-350:350, -350:350]
    rgb[np.hypot(x, y) > 300] = 5
    radius = np.hypot(*(centres - 350).T)
    points = pd.DataFrame(centres, columns=["x", "y"]).assign(radius=radius)[radius < 300]
    table = hn.measure_nuclei(rgb, points, mpp=0.5)
    assert set(table["on_edge"][table["radius"] > 296]) == {True}
    assert set(table["on_edge"][table["radius"] < 280]) == {False}


def test_nuclei_on_damaged_pixels_are_marked_and_warned_of(slide_file, measured):
    with tifffile.TiffFile(slide_file) as file:
        start, size = file.pages.first.dataoffsets[5], file.pages.first.databytecounts[5]
    with slide_file.open("r+b") as file:
        file.seek(start)
        file.write(bytes(size))
    for given in (None, measured[["x", "y"]]):
        with pytest.warns(hn.HistonucleiWarning, match="could not be read"):
            table = hn.measure_nuclei(slide_file, given, tile_size=200)
        damage = shapely.box(255.5, 255.5, 511.5, 511.5)
        distance = shapely.distance(hn.outline_polygons(table), damage)
        assert table["on_edge"].any()
        assert table["on_edge"][distance == 0].all()
        assert not table["on_edge"][distance > 4].any()


def test_each_region_and_class_has_statistics_of_its_own(measured):
    table = measured.assign(**{"class": np.where(measured["area_um2"] > 30, "large", "small")})
    summary = hn.summarise(table, {"left": (0, 0, 500, 760), "glass": (0, 0, 9, 9)})
    summary = summary.set_index(["region", "class"])
    chosen = table[(table["x"] < 499.5) & (table["class"] == "large")]
    row = summary.loc["left", "large"]
    assert row["mean_hematoxylin_mean"] == pytest.approx(
        chosen["hematoxylin_mean"].mean(), abs=1e-4
    )
    assert row["median_length_um"] == pytest.approx(chosen["length_um"].median(), abs=1e-3)
    assert summary.loc["glass", "nuclei_measured"].eq(0).all()
    assert summary.loc["glass", "mean_area_um2"].isna().all()


def test_a_region_limits_given_points_without_changing_their_outlines(slide, measured):
    table = hn.measure_nuclei(slide, measured, regions={"left": (0, 0, 500, 760)})
    assert table["outline"].equals(measured["outline"][measured["x"] < 499.5])
    assert set(table["region"]) == {"left"}


def test_no_nuclei_give_an_empty_table_with_every_column(slide, measured, tmp_path):
    for table in (hn.measure_nuclei(slide, threshold=1), hn.measure_nuclei(slide, measured[:0])):
        assert table.dtypes.equals(measured.dtypes)
        assert table.empty
    for ending in ("csv", "parquet", "geojson"):
        hn.export_nuclei(table, tmp_path / f"none.{ending}")
    assert not labels_of(table, slide, tmp_path).any()


@pytest.mark.parametrize(
    ("points", "words"),
    [
        (pd.DataFrame({"x": [5000], "y": [1]}), "outside"),
        (pd.DataFrame({"x": [np.nan], "y": [1]}), "not a number"),
        (pd.DataFrame({"X": [1]}), "columns x and y"),
        ([(1, 2)], "DataFrame"),
    ],
)
def test_unusable_points_are_refused(slide, points, words):
    with pytest.raises(hn.HistonucleiError, match=words):
        hn.measure_nuclei(slide, points)


def test_a_run_resumes_from_its_checkpoint(slide, measured, tmp_path):
    job = MeasuredDetection(tile_size=256).plan(make_scope(slide))
    parts = job.stream(checkpoint=tmp_path / "resume")
    next(parts), next(parts), next(parts), parts.close()
    assert job.run(checkpoint=tmp_path / "resume").nuclei.equals(measured)


def test_a_result_may_be_taken_while_tiles_still_come(slide, measured):
    job = MeasuredDetection(tile_size=400).plan(make_scope(slide))
    counts = []
    result = job.run(on_part=lambda _, so_far: counts.append(len(job.result(so_far).nuclei)))
    assert counts[0] < counts[-1]
    assert result.nuclei.equals(measured)


def test_jobs_can_be_sent_to_a_cluster(slide, measured):
    for analysis in (MeasuredDetection(), Measurement(points=measured)):
        job = analysis.plan(make_scope(slide))
        assert pickle.loads(pickle.dumps(job)).run().nuclei.equals(measured)


def test_the_command_writes_polygons_labels_and_statistics(command, slide_file, tmp_path):
    out, regions = tmp_path / "out", tmp_path / "regions.geojson"
    hn.export_regions([hn.Region(shapely.box(200, 200, 700, 600), "tumour")], regions)
    options = ("--measure", "--labels", "--format", "geojson", "--regions", regions)
    command("detect", slide_file, "-o", out, *options)
    table = hn.measure_nuclei(slide_file, regions=regions)

    features = json.loads((out / "case.ome.nuclei.geojson").read_text())["features"]
    polygons = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    expected = shapely.transform(hn.outline_polygons(table), lambda xy: xy + 0.5)
    assert shapely.equals_exact(polygons, expected, 0.01).all()
    assert features[0]["properties"]["measurements"]["area_um2"] == float(str(table["area_um2"][0]))
    labels = tifffile.imread(out / "case.ome.nuclei.labels.ome.tif")
    column, row = table[["x", "y"]].round().astype(int).to_numpy().T
    assert list(labels[row, column]) == list(table.index + 1)
    median = pytest.approx([table["area_um2"].median()], abs=1e-3)
    assert list(pd.read_csv(out / "regions.csv")["median_area_um2"]) == median
    assert list(pd.read_csv(out / "summary.csv")["median_area_um2"]) == median


def test_asking_for_measurements_redoes_a_finished_detection(command, slide_file, tmp_path):
    command("detect", slide_file, "-o", tmp_path / "out")
    command("detect", slide_file, "-o", tmp_path / "out", "--measure")
    columns = pd.read_csv(tmp_path / "out/case.ome.nuclei.csv").columns
    assert "area_um2" in columns
    assert "outline" not in columns


def test_parquet_is_geoparquet(measured, tmp_path):
    some = measured.iloc[::-3]
    hn.export_nuclei(some, tmp_path / "nuclei.parquet")
    geo = json.loads(pq.read_schema(tmp_path / "nuclei.parquet").metadata[b"geo"])
    table = pd.read_parquet(tmp_path / "nuclei.parquet")
    polygons = shapely.from_wkb(table[geo["primary_column"]])
    assert shapely.equals_exact(polygons, hn.outline_polygons(some), 0.01).all()
    assert hn.summarise(table).equals(hn.summarise(some))


@pytest.mark.parametrize("ending", ["csv", "geojson", "parquet"])
def test_an_export_can_be_measured_again(slide, measured, tmp_path, ending):
    hn.export_nuclei(measured, tmp_path / f"nuclei.{ending}")
    again = hn.measure_nuclei(slide, tmp_path / f"nuclei.{ending}")
    assert list(again["area_um2"]) == pytest.approx(list(measured["area_um2"]), rel=0.1)


def test_a_large_label_image_is_a_pyramid(rgb, measured, tmp_path):
    large = hn.open_slide(np.broadcast_to(rgb[:1, :1], (760, 4200, 3)), mpp=0.5)
    hn.export_labels(measured, tmp_path / "labels.ome.tif", large)
    with tifffile.TiffFile(tmp_path / "labels.ome.tif") as file:
        fine, coarse = (level.asarray() for level in file.series[0].levels)
    assert (fine.shape, coarse.shape) == ((760, 4200), (190, 1050))
    assert np.count_nonzero(fine) == pytest.approx(16 * np.count_nonzero(coarse), rel=0.05)


def test_measuring_does_not_import_torch(rgb, tmp_path):
    write_pyramid(tmp_path / "case.ome.tif", rgb, mpp=0.5)
    code = (
        "import sys, napari_histonuclei as hn; hn.measure_nuclei(sys.argv[1], device='cpu'); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "case.ome.tif"], check=True)
