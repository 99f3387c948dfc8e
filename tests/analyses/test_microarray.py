import warnings
from contextlib import suppress

import cv2
import numpy as np
import pytest
import shapely
from drawn_arrays import MPP, draw_array, draw_hard_array
from scipy.spatial import KDTree

from napari_histonuclei import (
    HistonucleiError,
    HistonucleiWarning,
    Region,
    TissueMask,
    find_cores,
    open_slide,
)
from napari_histonuclei.analyses.microarray.api import grid_of
from napari_histonuclei.analyses.microarray.discs import find_discs
from napari_histonuclei.analyses.microarray.doubts import grid_doubts
from napari_histonuclei.analyses.microarray.grid import CORNERS, CoreGrid, Naming, core_name
from napari_histonuclei.core.geometry import covers
from napari_histonuclei.core.warnings import join_warnings
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.edits import regions as region_edits
from napari_histonuclei.study.edits.cores import set_grid
from napari_histonuclei.study.folder import StudyFolder


def grid_in(mask):
    return grid_of(find_discs(TissueMask(mask > 0, 1), MPP), "array")


def given_names(grid, array):
    """For each drawn core's true name, the name that it was given."""
    nearest = KDTree(list(array.cores.values())).query(grid.centres)[1]
    return {list(array.cores)[i]: core.name for i, core in zip(nearest, grid.cores, strict=True)}


def is_right(grid, array):
    return given_names(grid, array) == {name: name for name in array.cores}


def doubts(grid):
    return join_warnings(grid_doubts(grid))


def id_of(grid, name):
    return next(core.id for core in grid.regions if core.name == name)


@pytest.mark.parametrize("seed", range(25))
def test_cores_keep_their_names_on_a_turned_sheared_bent_and_damaged_array(seed):
    array = draw_hard_array(seed)
    assert is_right(grid_in(array.mask), array)


@pytest.mark.parametrize("seed", range(25))
def test_no_name_is_wrong_without_a_doubt_on_a_ruined_array(seed):
    array = draw_array(seed, 5, 6, missing=0.4, broken=0.4, jitter=0.09, shifted=0.2, turn=seed)
    with suppress(HistonucleiError):  # a refusal is no wrong name
        grid = grid_in(array.mask)
        wrong = [true for true, given in given_names(grid, array).items() if true != given]
        assert doubts(grid) or not wrong


@pytest.mark.parametrize("pitch", [38, 40, 56])
def test_each_piece_of_tissue_belongs_to_one_core_even_where_they_touch(pitch):
    array = draw_array(pitch=(pitch, pitch), turn=4)
    grid = grid_in(array.mask)
    y, x = np.nonzero(array.mask)
    assert is_right(grid, array)
    assert not doubts(grid)
    assert (sum(covers(core.shape, x, y) for core in grid.cores) == 1).all()


def test_an_empty_row_is_counted_and_can_be_taken_out_and_put_back():
    array = draw_array(absent=[f"C{n}" for n in range(1, 8)])
    grid = grid_in(array.mask)
    assert is_right(grid, array)
    assert "rows B and D is counted as 1 empty row" in doubts(grid)
    closed = grid.without_empty_line("row", id_of(grid, "D2"))
    assert given_names(closed, array)["E7"] == "D7"
    assert "not counted" in doubts(closed)
    assert is_right(closed.with_empty_line("row", id_of(grid, "D5")), array)
    with pytest.raises(HistonucleiError, match="no empty column just before B2"):
        grid.without_empty_line("column", id_of(grid, "B2"))


@pytest.mark.parametrize("seed", range(4))
def test_gaps_between_blocks_are_no_rows_and_are_pointed_out(seed):
    array = draw_array(
        seed, 6, 8, gap_after_row=(2, 0.5), gap_after_column=(3, 0.6), turn=7, missing=0.1
    )
    grid = grid_in(array.mask)
    assert is_right(grid, array)
    assert "Out of line" not in doubts(grid)
    assert "rows C and D is not counted" in doubts(grid)
    assert "columns 4 and 5" in doubts(grid)


@pytest.mark.parametrize("stray", [(-1, 0), (0, -2), (-1.5, -1.4), (7, 4), (3.5, -1.2)])
def test_an_orientation_core_shifts_no_name(stray):
    array = draw_array(strays=[stray], turn=-5)
    grid = grid_in(array.mask)
    assert is_right(grid, array)
    assert len(grid.strays) == 1
    assert "no place" in doubts(grid)
    assert not doubts(grid.without_core(grid.strays[0].id))


def test_a_stray_that_is_the_last_of_its_row_can_be_added_and_deleted_again():
    array = draw_array(absent=[f"A{n}" for n in range(2, 8)])
    grid = grid_in(array.mask)
    assert given_names(grid, array)["B1"] == "A1"
    assert "no place" in doubts(grid)
    mended = grid.with_core(*array.cores["A1"])
    assert is_right(mended, array)
    assert not mended.strays
    assert mended.without_core(id_of(mended, "A1")).cores == grid.cores


@pytest.mark.parametrize(
    ("drawing", "words"), [({"turn": 41}, "may be swapped"), ({"shear": 0.45}, "staggered")]
)
def test_an_array_that_can_be_read_in_two_ways_is_doubted(drawing, words):
    assert words in doubts(grid_in(draw_array(**drawing).mask))


@pytest.mark.parametrize("letters", ["row", "column"])
@pytest.mark.parametrize("corner", CORNERS)
def test_a1_can_be_in_any_corner_with_letters_either_way(corner, letters):
    array = draw_array(rows=3, columns=4, turn=10)
    grid = grid_in(array.mask).named(Naming(corner, letters))
    row, column = (2 if "bottom" in corner else 0), (2 if "right" in corner else 1)
    expected = core_name((row, column) if letters == "row" else (column, row))
    assert given_names(grid, array)["A2"] == expected
    assert grid.naming == (corner, letters)
    assert is_right(grid.named(Naming()), array)


def test_names_go_on_past_z():
    grid = grid_in(draw_array(rows=2, columns=28).mask).named(Naming(letters="column"))
    assert [core.name for core in CoreGrid.of(grid.regions).cores[-3:]] == ["AA2", "AB1", "AB2"]


def test_a_core_that_is_added_or_moved_takes_the_name_of_its_place():
    places = draw_array(turn=12).cores
    grid = grid_in(draw_array(turn=12, absent=["B3", "E7"]).mask)
    added = grid.with_core(*places["B3"])
    assert added.cores[9].name == "B3"
    assert added.cores[9].shape.covers(shapely.Point(places["B3"]))
    moved = added.with_core_moved(id_of(added, "B3"), *places["E7"])
    assert id_of(moved, "E7") == id_of(added, "B3")
    assert len(moved.cores) == 34
    with pytest.raises(HistonucleiError, match="C3 is there already"):
        grid.with_core(*places["C3"])


def test_a_core_far_from_its_place_is_named_in_a_doubt():
    places = draw_array().cores
    grid = grid_in(draw_array(absent=["C3", "C4"]).mask).with_core(*places["C3"] + (22, 0))
    assert doubts(grid) == "Out of line, and so perhaps wrongly named: C3."


def test_faint_cores_are_found_so_that_a_pale_first_row_shifts_no_name():
    array = draw_array()
    with pytest.warns(HistonucleiWarning, match="too like pen to count as tissue: A1, A2"):
        cores = find_cores(array.rgb(faint=[f"A{n}" for n in range(1, 8)]), mpp=MPP)
    assert is_right(CoreGrid.of(cores), array)


def test_a_clean_array_gives_regions_and_no_warning():
    array = draw_array(missing=0.1)
    with warnings.catch_warnings(action="error"):
        cores = find_cores(array.rgb(), mpp=MPP, corner="top right")
    assert len(cores) == len(array.cores)
    assert given_names(CoreGrid.of(cores), array)["B7"] == "B1"


def test_slides_that_are_no_microarrays_are_refused(rgb):
    rng = np.random.default_rng(0)
    empty, section, biopsies, curettings, scatter = np.zeros((5, 600, 800), np.uint8)
    cv2.ellipse(section, (400, 300), (350, 220), 10, 0, 360, 1, -1)
    for y in range(60, 560, 70):
        cv2.line(biopsies, (80, y), (700, y + 20), 1, 36)
    for x, y in rng.integers(40, [760, 560], (60, 2)).tolist():
        cv2.ellipse(curettings, (x, y), rng.integers(5, 45, 2).tolist(), x, 0, 360, 1, -1)
        if not scatter[y - 25 : y + 25, x - 25 : x + 25].any():
            cv2.circle(scatter, (x, y), 20, 1, -1)
    for mask in (empty, section, biopsies, curettings, scatter):
        with pytest.raises(HistonucleiError, match="does not look like a tissue microarray"):
            grid_in(mask)
    with pytest.raises(HistonucleiError, match="does not look like a tissue microarray"):
        find_cores(rgb, mpp=0.5)


def test_a_grid_is_saved_and_undone_as_one_edit_that_leaves_other_regions_alone():
    array = draw_array()
    slide, grid = open_slide(array.rgb(), mpp=MPP), grid_in(array.mask)
    document = SlideDocument(slide, StudyFolder.current())
    document.apply(region_edits.add(document.state, [Region(shapely.box(0, 0, 9, 9), "T1")]))
    document.apply(set_grid(document.state, grid))
    document.apply(region_edits.reclassify(document.state, [id_of(grid, "A1")], "Tumour"))
    before = document.state.regions
    document.apply(set_grid(document.state, CoreGrid.of(before).named(Naming("bottom right"))))
    last = document.state.regions[-1]
    assert (last.name, last.region_class, document.state.regions[0].name) == ("E7", "Tumour", "T1")
    document.undo()
    assert document.state.regions == before
    document.apply(region_edits.rename(document.state, before[0].id, "F1"))
    with pytest.raises(HistonucleiError, match="names that cores need: F1"):
        set_grid(document.state, grid.with_empty_line("row", id_of(grid, "A1")))
    document.close()
    reopened = SlideDocument(slide, StudyFolder.current())
    assert is_right(CoreGrid.of(reopened.state.regions), array)
    reopened.close()
