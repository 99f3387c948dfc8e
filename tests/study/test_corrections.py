import shutil
from contextlib import closing

import numpy as np
import pytest
import shapely

from napari_histonuclei import HistonucleiError, Region, find_tissue, open_slide
from napari_histonuclei.core.geometry import pixel_box
from napari_histonuclei.study import reports
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.edits import classes, points, regions
from napari_histonuclei.study.folder import StudyFolder
from napari_histonuclei.study.marks import Kind, make_points
from napari_histonuclei.training.detection.fields import field_at, is_ready_to_check
from napari_histonuclei.training.detection.next_field import next_field


def state(document):
    return document.state.table.to_frame().to_csv(), sorted(
        field.wkt for field in document.state.corrections.fields
    )


def near(document, xy, radius=6):
    return document.state.table.near(make_points(xy, Kind.PLACED), radius)


@pytest.mark.parametrize(
    ("model", "threshold"), [("cnn", 0.1), ("log", 0.1), ("log", 0.9), ("cnn-breast", 0.2)]
)
def test_detecting_again_keeps_every_edit_and_checked_field(
    document, detect_into, model, threshold
):
    table = document.state.table
    field = field_at(document.slide, 600, 400)
    some = table.select((250, 100, 480, 600))
    gone, moved, renamed = some[[0]], some[[8]], some[[16]]
    document.apply(points.delete(table, gone))
    document.apply(points.move(table, moved, moved.xy + 3))
    document.apply(points.classify(table, renamed, "plasma cell"))
    document.apply(points.delete(table, table.in_region(field)[:3]))
    document.apply(points.check(table, field))
    in_field = table.in_region(field)

    detect_into(document, model)
    document.set_threshold(threshold)
    table, labels = document.state.table, document.state.corrections.class_list.label
    assert len(near(document, gone.xy)) == 0
    assert near(document, moved.xy)["kind"].tolist() == [Kind.PLACED]
    assert near(document, renamed.xy)["label"].tolist() == [labels("Plasma Cell")]
    assert table.in_region(field).equals(in_field)
    assert table.to_frame().source.value_counts()["person"] == 1


def test_a_point_added_beside_a_detection_does_not_hide_it(document):
    neighbour = document.state.table.select()[100:101].xy
    document.apply(points.add(document.state.table, neighbour + 4))
    assert len(near(document, neighbour, 7)) == 2


def test_unmarking_a_field_hands_it_back_but_keeps_the_edits(document):
    table, field = document.state.table, field_at(document.slide, 600, 400)
    document.apply(points.delete(table, table.in_region(field)[:2]))
    before = state(document)
    document.apply(points.check(table, field))
    document.apply(points.uncheck(table, field))
    assert state(document) == before


def test_a_point_off_the_slide_is_refused(document):
    with pytest.raises(HistonucleiError, match="outside"):
        points.add(document.state.table, [[-5, 10]])


def test_detecting_a_region_again_replaces_only_that_region(document, detect_into):
    before = document.state.table.summary()
    detect_into(document, region=shapely.Point(400, 400).buffer(150))
    assert document.state.table.summary() == before


def test_counts_shares_and_densities_by_class_and_region(document):
    table, box = document.state.table, shapely.box(399.5, 299.5, 599.5, 499.5)
    inside = table.in_region(box)
    document.apply(regions.add(document.state, [Region(box, "core")]))
    document.apply(points.classify(table, inside[:5], "tumour"))
    document.apply(points.add(table, [[5, 5]], "tumour"))  # on the glass
    counts = reports.nucleus_counts(document.state).set_index(["region", "class"])
    assert counts.loc["core", "tumour"][
        ["nuclei", "share", "nuclei_per_mm2", "tissue_mm2"]
    ].tolist() == pytest.approx([5, 5 / len(inside), 500, 0.01], abs=1e-4)
    slide = counts.loc["Whole slide", "tumour"]
    assert (slide.nuclei, slide.nuclei_per_mm2) == pytest.approx((6, 5 / slide.tissue_mm2), abs=0.1)


def test_a_moved_and_renamed_slide_gets_its_work_and_typed_pixel_size_back(
    document, detect_into, tmp_path
):
    document.set_mpp(0.46)
    detect_into(document)
    document.set_threshold(0.4)
    document.apply(points.add(document.state.table, [[300, 200]], "=A1 <b>"))
    document.apply(points.check(document.state.table, field_at(document.slide, 600, 400)))
    before = state(document)
    document.close()
    document.slide.close()  # Windows moves no open file
    moved = shutil.move(document.slide.path, tmp_path / "other name.tiff")
    again = SlideDocument(open_slide(moved), StudyFolder.current())
    assert (again.slide.mpp, again.state.table.threshold, again.problem) == (0.46, 0.4, None)
    assert state(again) == before
    again.close()


def test_a_partly_searched_field_is_not_ready_to_check(slide_file, detect_into):
    with closing(SlideDocument(open_slide(slide_file), StudyFolder.current())) as document:
        field, tissue = field_at(document.slide, 600, 400), find_tissue(document.slide)
        detect_into(document, region=(512, 256, 100, 256))
        assert not is_ready_to_check(document.state.table, field, tissue)
        assert next_field(document.slide, document.state.table) is None
        detect_into(document, region=(600, 256, 168, 256))
        assert next_field(document.slide, document.state.table) == field
        assert document.state.run.asked.equals(field)


def test_a_models_classes_join_the_users_in_any_letter_case(document, detect_into):
    document.apply(classes.add(document.state.corrections, "Tumour"))
    detect_into(document, "cnn-breast")
    assert document.state.corrections.classes == ("Tumour", "lymphocyte", "stroma")


def test_going_back_to_a_pixel_size_brings_back_its_detections(document):
    count = document.state.table.count()
    document.set_mpp(0.25)
    assert document.state.table.count() == 0
    document.set_mpp(0.5)
    assert document.state.table.count() == count


def test_a_class_that_the_model_never_looks_for_has_no_count_of_zero(document, detect_into):
    state = document.state
    detect_into(document, "cnn-breast")
    assert {"tumour", "lymphocyte", "stroma"} < set(reports.nucleus_counts(state)["class"])
    document.show_latest_run_of("cnn")
    document.apply(points.add(state.table, [[300, 200]], "tumour"))
    counts = reports.nucleus_counts(state)
    assert counts["class"].tolist() == ["all", "unclassified", "tumour"]
    assert "does not look for tumour" in reports.doubts(state, counts)[-1]


def test_density_is_per_area_searched_so_an_exclusion_is_no_cold_spot(document):
    table, box = document.state.table, shapely.box(399.5, 299.5, 599.5, 499.5)
    every_8_um = np.mgrid[8:1000:16, 8:760:16].reshape(2, -1).T
    lattice = make_points(every_8_um, Kind.PLACED)
    document.apply(points.adopt(table, lattice, complete_in=shapely.box(0, 0, 999, 759)))
    before = table.summary()
    document.apply(regions.add(document.state, [Region(box, region_class="Exclude")]))
    density = table.density().values
    assert table.summary().tissue_mm2 == pytest.approx(before.tissue_mm2 - 0.01)
    assert np.isnan(density[5:7, 7:9]).all()
    beside = density[4:8, 6:10]
    assert beside[np.isfinite(beside)] == pytest.approx(1 / 0.008**2, rel=0.1)


def test_tissue_that_is_erased_while_an_analysis_is_planned_stays_erased(document):
    planned_with = document.state.tissue.latest
    mask = planned_with.mask.copy()
    for rows in (slice(60, 80), slice(80, 100)):  # the layer paints on one array
        mask[rows] = False
        document.paint_tissue(mask)
    document.note_tissue(planned_with)
    assert not document.state.tissue.latest.mask[60:100].any()


def test_a_neighbour_of_an_edit_loses_a_class_that_the_next_model_does_not_know(
    document, detect_into
):
    detect_into(document, "cnn-breast")
    beside_one = document.state.table.select().xy[0] + 5
    document.apply(points.add(document.state.table, [beside_one]))
    assert (document.state.table.select().label < 0).sum() == 1
    document.show_latest_run_of("cnn")
    assert set(document.state.table.select().label) == {-1}


@pytest.mark.parametrize(
    ("left", "other_class", "is_said"),
    [(150, "Stroma", True), (199, "Stroma", False), (150, "tumour", False), (150, "Margin", False)],
)
def test_regions_of_two_classes_that_overlap_are_named(document, left, other_class, is_said):
    drawn = [
        Region(pixel_box(0, 0, 200, 200), "A", "Tumour"),
        Region(pixel_box(left, 0, 200, 200), "B", other_class),
    ]
    document.apply(regions.add(document.state, drawn))
    said = reports.doubts(document.state, reports.nucleus_counts(document.state))
    assert any("B and A overlap" in text for text in said) == is_said
