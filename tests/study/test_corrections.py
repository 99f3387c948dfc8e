import shutil
from contextlib import closing

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_histonuclei import HistonucleiError, find_tissue, open_slide
from napari_histonuclei.study import edits
from napari_histonuclei.study.class_counts import class_counts
from napari_histonuclei.study.document import SlideWork
from napari_histonuclei.study.folder import Workspace
from napari_histonuclei.study.marks import Kind, make_points, positions
from napari_histonuclei.training.detection.fields import field_at, is_ready_to_check
from napari_histonuclei.training.detection.next_field import next_field


def state(work):
    return work.table.to_frame().to_csv(), sorted(field.wkt for field in work.corrections.fields)


def near(work, xy, radius=6):
    return work.table.near(make_points(xy, Kind.PLACED), radius)


STEP = st.tuples(
    st.sampled_from(["add", "move", "delete", "classify", "check"]),
    st.integers(0, 5),
    st.integers(1, 3),
    st.sampled_from([0, 1, 5, 14, 30]),
)


@given(steps=st.lists(STEP, min_size=1, max_size=8))
def test_any_edits_count_rightly_undo_redo_and_reopen(work, steps):
    history = [state(work)]
    for action, index, many, shift in steps:
        table, count = work.table, work.table.count()
        chosen = near(work, [500, 380], 120)[index : index + many]
        target = positions(chosen) + shift
        replaced = len(
            np.setdiff1d(near(work, target, 2), chosen if action == "move" else chosen[:0])
        )
        field = field_at(work.slide, *target[0])
        edit, change = {
            "add": lambda: (edits.add(table, target, -1), many - replaced),  # noqa: B023
            "move": lambda: (edits.move(table, chosen, target), -replaced),  # noqa: B023
            "delete": lambda: (edits.delete(table, chosen), -many),  # noqa: B023
            "classify": lambda: (edits.classify(table, chosen, work.label("tumour")), 0),  # noqa: B023
            "check": lambda: (edits.check(table, field), 0),  # noqa: B023
        }[action]()
        if action == "check" and edits.is_checked(table, field):
            continue
        work.apply(edit)
        assert table.count() == count + change
        history.append(state(work))
    other_window = SlideWork(work.slide, work.workspace)
    assert state(other_window) == history[-1]
    other_window.close()
    for _ in history[1:]:
        work.undo()
    for expected in history[1:]:
        work.redo()
        assert state(work) == expected
    for expected in reversed(history[:-1]):
        work.undo()
        assert state(work) == expected


@pytest.mark.parametrize(
    ("model", "threshold"), [("cnn", 0.1), ("log", 0.1), ("log", 0.9), ("cnn-breast", 0.2)]
)
def test_detecting_again_keeps_every_edit_and_checked_field(work, detect_into, model, threshold):
    table = work.table
    field = field_at(work.slide, 600, 400)
    gone, moved, renamed, *_ = table.select((250, 100, 480, 600))[::8, None]
    work.apply(edits.delete(table, gone))
    work.apply(edits.move(table, moved, positions(moved) + 3))
    work.apply(edits.classify(table, renamed, work.label("plasma cell")))
    work.apply(edits.delete(table, table.in_region(field)[:3]))
    work.apply(edits.check(table, field))
    in_field = table.in_region(field)

    detect_into(work, model)
    work.set_threshold(threshold)
    assert len(near(work, positions(gone))) == 0
    assert near(work, positions(moved))["kind"].tolist() == [Kind.PLACED]
    assert near(work, positions(renamed))["label"].tolist() == [work.label("Plasma Cell")]
    assert table.in_region(field).tobytes() == in_field.tobytes()
    assert table.to_frame().source.value_counts()["person"] == 1


def test_a_point_added_beside_a_detection_does_not_hide_it(work):
    neighbour = positions(work.table.select()[100:101])
    work.apply(edits.add(work.table, neighbour + 4, -1))
    assert len(near(work, neighbour, 7)) == 2


def test_unmarking_a_field_hands_it_back_but_keeps_the_edits(work):
    table, field = work.table, field_at(work.slide, 600, 400)
    work.apply(edits.delete(table, table.in_region(field)[:2]))
    before = state(work)
    work.apply(edits.check(table, field))
    work.apply(edits.uncheck(table, field))
    assert state(work) == before


def test_a_point_off_the_slide_is_refused(work):
    with pytest.raises(HistonucleiError, match="outside"):
        edits.add(work.table, [[-5, 10]], -1)


def test_detecting_a_region_again_replaces_only_that_region(work, detect_into):
    before = work.table.summary()
    detect_into(work, region=shapely.Point(400, 400).buffer(150))
    assert work.table.summary() == before


def test_counts_shares_and_densities_by_class_and_region(work):
    table, box = work.table, shapely.box(399.5, 299.5, 599.5, 499.5)
    inside = table.in_region(box)
    work.apply(edits.classify(table, inside[:5], work.label("tumour")))
    work.apply(edits.add(table, [[5, 5]], work.label("tumour")))  # on the glass
    counts = class_counts(table, {"core": box}).set_index(["region", "class"])
    assert counts.loc["core", "tumour"].tolist() == pytest.approx(
        [5, 5 / len(inside), 500, 0.01], abs=1e-4
    )
    slide = counts.loc["Whole slide", "tumour"]
    assert (slide.nuclei, slide.nuclei_per_mm2) == pytest.approx((6, 5 / slide.tissue_mm2), abs=0.1)


def test_a_moved_and_renamed_slide_gets_its_work_and_typed_pixel_size_back(
    work, detect_into, tmp_path
):
    work.set_mpp(0.46)
    detect_into(work)
    work.set_threshold(0.4)
    work.apply(edits.add(work.table, [[300, 200]], work.label("=A1 <b>")))
    work.apply(edits.check(work.table, field_at(work.slide, 600, 400)))
    before = state(work)
    work.close()
    moved = shutil.move(work.slide.path, tmp_path / "other name.tiff")
    again = SlideWork(open_slide(moved), Workspace.current())
    assert (again.slide.mpp, again.table.threshold, again.problem) == (0.46, 0.4, None)
    assert state(again) == before
    again.close()


def test_a_partly_searched_field_is_not_ready_to_check(slide_file, detect_into):
    with closing(SlideWork(open_slide(slide_file), Workspace.current())) as work:
        field, tissue = field_at(work.slide, 600, 400), find_tissue(work.slide)
        detect_into(work, region=(512, 256, 100, 256))
        assert not is_ready_to_check(work.table, field, tissue)
        assert next_field(work.slide, work.table) is None
        detect_into(work, region=(600, 256, 168, 256))
        assert next_field(work.slide, work.table) == field
        assert work.searched[work.method].equals(field)


def test_a_models_classes_join_the_users_in_any_letter_case(work, detect_into):
    work.label("Tumour")
    detect_into(work, "cnn-breast")
    assert work.corrections.classes == ["Tumour", "lymphocyte", "stroma"]


def test_going_back_to_a_pixel_size_brings_back_its_detections(work):
    count = work.table.count()
    work.set_mpp(0.25)
    assert work.table.count() == 0
    work.set_mpp(0.5)
    assert work.table.count() == count
