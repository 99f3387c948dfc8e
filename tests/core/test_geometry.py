"""The half pixel, and the three ways of asking what lies in a shape, which must agree."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from napari_histonuclei.core.geometry import (
    covers,
    from_corner_coordinates,
    from_grid,
    grid_index,
    pixel_box,
    to_corner_coordinates,
    to_grid,
    valid_area,
)
from napari_histonuclei.core.point_index import PointIndex
from napari_histonuclei.core.raster import BitMask, rasterise, trace
from napari_histonuclei.core.wording import describe_share

# Whole and half numbers put many points exactly on edges.
coordinates = st.integers(-60, 460).map(lambda halves: halves / 2)
scribbles = st.lists(st.tuples(coordinates, coordinates), min_size=3, max_size=9).map(
    lambda vertices: valid_area(shapely.Polygon([*vertices, vertices[0]]))
)
shapes = st.builds(lambda one, two: valid_area(one ^ two), scribbles, scribbles)
steps = st.sampled_from([1, 2, 2.2, 7.93])


def test_whole_numbers_are_pixel_centres():
    assert pixel_box(0, 0, 4, 2).bounds == (-0.5, -0.5, 3.5, 1.5)
    assert to_corner_coordinates([0, 3]).tolist() == [0.5, 3.5]
    assert from_grid([0, 1], 4).tolist() == [1.5, 5.5]
    assert grid_index([-0.51, -0.5, 3.49, 3.5], 4).tolist() == [-1, 0, 0, 1]


@given(index=st.integers(-1000, 100_000), step=steps)
def test_conversions_undo_each_other(index, step):
    assert from_corner_coordinates(to_corner_coordinates(index)) == index
    assert to_grid(from_grid(index, step), step) == pytest.approx(index)
    assert grid_index(from_grid(index, step), step) == index


def test_a_point_on_an_edge_belongs_to_exactly_one_side():
    y, x = np.mgrid[:20, :20]
    corners = [(0, 0), (20, 0), (20, 20), (0, 20)]
    quarters = [shapely.Polygon([corners[n - 1], corners[n], (10, 10)]) for n in range(4)]
    assert (sum(covers(one, x, y) for one in quarters) == 1).all()
    assert (sum(rasterise(one, 1, (0, 0), (20, 20)) for one in quarters) == 1).all()


@settings(max_examples=60)
@given(shape=shapes, step=steps, first=st.tuples(st.integers(0, 9), st.integers(0, 9)))
def test_a_raster_holds_the_squares_whose_centres_are_covered(shape, step, first):
    x = from_grid(first[0] + np.arange(90), step)
    y = from_grid(first[1] + np.arange(70), step)[:, None]
    mask = rasterise(shape, step, first, (70, 90))
    assert np.array_equal(mask, covers(shape, x, y))
    assert mask[shapely.contains_xy(shape.buffer(-0.001), x, y)].all()
    assert shapely.contains_xy(shape.buffer(0.001), x, y)[mask].all()


@settings(max_examples=60)
@given(shape=shapes, limit=shapes, step=steps, width=st.sampled_from([63, 64, 128, 150]))
def test_a_bit_mask_counts_as_a_plain_mask_does(shape, limit, step, width):
    plain = np.random.default_rng(width).random((120, width)) < 0.6
    bits = BitMask.blank(plain.shape, step)
    bits.paste(plain[:, :13], 0, 0)
    bits.paste(plain[:, 13:], 13, 0)
    x, y = np.meshgrid(*(from_grid(np.arange(side), step) for side in plain.shape[::-1]))
    inside, allowed = covers(shape, x, y), covers(limit, x, y)
    assert bits.count(shape) == (plain & inside).sum()
    assert bits.within(limit).count(shape) == (plain & inside & allowed).sum()
    assert bits.without(bits.within(limit)).count(shape) == (plain & inside & ~allowed).sum()
    assert np.array_equal(bits.contains(np.column_stack([x.ravel(), y.ravel()])), plain.ravel())


@settings(max_examples=40)
@given(shape=shapes, count=st.sampled_from([0, 1, 500, 20_000]))
def test_an_index_finds_each_covered_point_once(shape, count):
    x, y = np.random.default_rng(count).integers(-20, 420, (2, count)) / 2
    found = PointIndex(x, y).inside(shape)
    assert sorted(found) == np.flatnonzero(covers(shape, x, y)).tolist()


@given(mask=arrays(bool, (7, 9), fill=st.nothing()).filter(np.any), step=st.sampled_from([1, 3]))
def test_a_traced_outline_is_valid_and_covers_exactly_its_squares(mask, step):
    shape = trace(mask, step, (5, 2))
    assert shape.is_valid
    assert shape.area == mask.sum() * step**2
    assert np.array_equal(rasterise(shape, step, (5, 2), mask.shape), mask)


def test_a_share_is_never_rounded_to_all_or_nothing():
    said = [describe_share(share) for share in (0, 0.004, 0.5, 0.996, 1)]
    assert said == ["0%", "under 1%", "50%", "99%", "100%"]
