import numpy as np
import shapely

from napari_histonuclei.core.rays import RAYS, fill_outlines, outline_vertices
from napari_histonuclei.models.outlines.separation import separate


def ragged_outlines(count):
    rng = np.random.default_rng(0)
    return rng.uniform(0, 100, (count, 2)), rng.integers(20, 120, (count, RAYS), np.uint8)


def polygons(xy, rays):
    return shapely.polygons(np.dstack(outline_vertices(xy, rays, 1)))


def test_filling_gives_the_pixels_whose_centres_are_inside_even_at_the_edge_of_a_window():
    xy, rays = ragged_outlines(40)
    runs = fill_outlines(*outline_vertices(xy, rays, 1), (20, 30, 60, 50))
    owners, (y, x) = np.repeat(runs.owners, runs.lengths), np.mgrid[30:80, 20:80]
    for number, polygon in enumerate(polygons(xy, rays)):
        expected = np.flatnonzero(shapely.contains_xy(polygon, x, y))
        assert list(runs.pixels()[owners == number]) == list(expected)


def test_parted_outlines_do_not_overlap_and_do_not_depend_on_their_order():
    xy, rays = ragged_outlines(100)
    parted = separate(xy, rays)
    shapes = polygons(xy, parted)
    assert shapely.intersects(shapes[:, None], shapes).sum() == len(shapes)
    assert (separate(xy[::-1], rays[::-1])[::-1] == parted).all()


def test_a_large_nucleus_loses_only_what_a_small_one_overlaps():
    rays = np.repeat([[160], [40], [40]], RAYS, axis=1).astype(np.uint8)  # 10 and 2.5 µm
    parted = separate(np.array([[0, 0], [12, 0], [-13, 0.0]]), rays)
    assert 154 <= parted[0, 0] < 160
    assert (parted[0, 2:-1] == 160).all()
    assert (parted[2] == 40).all()
