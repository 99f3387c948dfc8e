"""Scenes, labels, focus stacks and stated pixel sizes."""

import json
import pickle

import cv2
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from slide_files import APERIO, planes, reduced, whole, write_ome_images, write_zarr_image

from napari_histonuclei import HistonucleiError, open_slide
from napari_histonuclei.slides.formats.opening import count_scenes


@pytest.fixture
def fields(rgb):
    return rgb[200:400, 300:600], rgb[380:680, 300:700]


@pytest.fixture
def two_scenes(tmp_path, fields):
    path = tmp_path / "two.ome.tif"
    write_ome_images(path, [("left", fields[0], 0.25), ("right", fields[1], 0.5)])
    return path


def test_each_scene_opens_with_its_own_pixels_size_name_and_fingerprints(two_scenes, fields):
    first, second = (open_slide(two_scenes, scene=number) for number in (1, 2))
    assert (count_scenes(two_scenes), first.scene_names) == (2, ("left", "right"))
    assert (first.mpp, second.mpp, first.warnings) == (0.25, 0.5, ())
    for attribute in ("name", "fingerprint", "pixel_fingerprint"):
        assert getattr(first, attribute) != getattr(second, attribute)
    assert np.array_equal(whole(pickle.loads(pickle.dumps(first))), fields[0])
    assert np.array_equal(whole(open_slide(first, scene=2)), fields[1])


def test_the_largest_scene_opens_by_default_and_names_the_others(two_scenes):
    slide = open_slide(two_scenes, mpp=0.4)
    assert (slide.scene, slide.fingerprint) == (2, open_slide(two_scenes, scene=2).fingerprint)
    assert "scene 1 (left)" in slide.warnings[0].text


def test_a_scene_that_is_not_there_is_refused(two_scenes, slide_file, rgb):
    for image, scene in [(two_scenes, 3), (two_scenes, 0), (slide_file, 2), (rgb, 2)]:
        with pytest.raises(HistonucleiError, match=f"has no scene {scene}"):
            open_slide(image, scene=scene)
    assert open_slide(slide_file, scene=1).scene is None
    assert count_scenes(slide_file.with_name("missing.svs")) == 1


def test_info_lists_scenes_and_warnings(command, two_scenes):
    assert "Scene 1: left" in command("info", two_scenes)
    facts = json.loads(command("info", two_scenes, "--scene", 1, "--json"))
    assert (facts["scene"], facts["mpp"], facts["warnings"]) == (1, 0.25, [])


def test_a_scene_has_its_own_pixel_size_when_another_is_as_wide(tmp_path, rgb):
    write_ome_images(tmp_path / "a.tif", [("", rgb[:100], 1.0), ("", rgb[:300], 0.5)])
    assert open_slide(tmp_path / "a.tif").mpp == 0.5
    assert open_slide(tmp_path / "a.tif", scene=1).warnings == ()


@pytest.mark.parametrize(
    ("name", "mpp"), [("label image", 0.5), ("a.vsi - Macro", 0.5), ("SlidePreview", 1), ("", 9)]
)
def test_labels_and_overviews_are_no_scenes_however_large(tmp_path, rgb, fields, name, mpp):
    write_ome_images(tmp_path / "a.tif", [(name, rgb, mpp), ("macrophages", fields[0], 0.5)])
    zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    write_zarr_image(tmp_path / "a.zarr/0", [planes(rgb)], name=name, mpp=mpp)
    write_zarr_image(tmp_path / "a.zarr/1", [planes(fields[0])], name="20x_01")
    for file in ("a.tif", "a.zarr"):
        slide = open_slide(tmp_path / file)
        assert (slide.scene, slide.warnings) == (None, ())
        assert np.array_equal(whole(slide), fields[0])


def test_a_file_of_only_a_label_is_refused(tmp_path, fields):
    write_ome_images(tmp_path / "a.tif", [("label image", fields[0], 0.5)])
    with pytest.raises(HistonucleiError, match="only a label"):
        open_slide(tmp_path / "a.tif")


def test_reduced_copies_and_unnamed_attachments_are_no_scenes(tmp_path, rgb, fields):
    write_ome_images(tmp_path / "a.tif", [("#1", rgb, 0.5), ("#2", reduced(rgb, 4), None)])
    with tifffile.TiffWriter(tmp_path / "b.tif") as tiff:
        tiff.write(rgb, tile=(256, 256), metadata=None)
        tiff.write(fields[0], metadata=None)
    assert [count_scenes(tmp_path / name) for name in ("a.tif", "b.tif")] == [1, 1]


def test_a_second_scan_of_equal_extent_is_a_scene_and_flattened_levels_are_not(tmp_path, rgb):
    levels = [(f"#{by}", reduced(rgb, by), 0.25 * by) for by in (1, 2, 4)]
    write_ome_images(tmp_path / "two.tif", levels[:2])
    write_ome_images(tmp_path / "flat.tif", levels)
    assert [count_scenes(tmp_path / name) for name in ("two.tif", "flat.tif")] == [2, 1]


def test_a_label_with_the_scans_proportions_is_no_level(tmp_path, rgb):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(rgb[:512, :512], tile=(256, 256), metadata=None)
        tiff.write(rgb[:128, :128] * 0, description="label", subfiletype=1, metadata=None)
    slide = open_slide(tmp_path / "a.tif", mpp=0.5)
    assert np.array_equal(slide.overview.rgb, reduced(rgb[:512, :512], 4))


def write_page_by_page(path, stack):
    with tifffile.TiffWriter(path) as tiff:
        for page in stack:
            tiff.write(page)


STACKS = {
    "plain pages": lambda p, a: tifffile.imwrite(p, a, metadata=None),
    "page by page": write_page_by_page,
    "ImageJ": lambda p, a: tifffile.imwrite(p, a, imagej=True, metadata={"axes": "ZYXS"}),
    "OME": lambda p, a: tifffile.imwrite(p, a, ome=True, metadata={"axes": "ZYXS"}),
    "Zarr": lambda p, a: write_zarr_image(p, [np.moveaxis(a, 3, 0)], axes="czyx"),
}


@pytest.mark.parametrize("kind", STACKS)
def test_the_sharpest_plane_of_a_focus_stack_is_read(tmp_path, fields, kind):
    sharp = fields[1]
    soft = [cv2.GaussianBlur(sharp, (0, 0), sigma) for sigma in (7, 4, 1.5)]
    STACKS[kind](tmp_path / "a", np.stack([*soft, sharp, soft[1]]))
    slide = open_slide(tmp_path / "a")
    assert np.array_equal(whole(slide), sharp)
    assert [one.topic for one in slide.warnings] == ([] if kind in ("OME", "Zarr") else ["focus"])


@pytest.mark.parametrize("kind", ["plain pages", "page by page", "ImageJ"])
def test_pages_that_show_different_fields_are_scenes(tmp_path, rgb, kind):
    pages = np.stack([rgb[250:506, 250:506], rgb[300:556, 500:756]])
    STACKS[kind](tmp_path / "a.tif", pages)
    assert count_scenes(tmp_path / "a.tif") == 2
    assert np.array_equal(whole(open_slide(tmp_path / "a.tif", scene=2)), pages[1])
    assert open_slide(tmp_path / "a.tif").scene == (2 if kind == "ImageJ" else 1)


def test_zarr_channels_are_put_in_the_order_that_their_colours_give(tmp_path, fields):
    shown = {"channels": [{"color": colour} for colour in ("0000FF", "00FF00", "FF0000")]}
    write_zarr_image(tmp_path / "a.zarr", [planes(fields[0])[::-1]], omero=shown)
    slide = open_slide(tmp_path / "a.zarr")
    assert np.array_equal(whole(slide), fields[0])
    assert slide.fingerprint == open_slide(fields[0][..., ::-1]).fingerprint


@pytest.mark.parametrize(
    ("true", "believed"),
    [(0.25, 0), (0.2527, 0), (0.2272, 0), (0.1, 0), (0.5, 1), (0.499, 1), (0.4537, 1), (1, 1)],
)
def test_a_jpegs_dpi_is_not_believed_if_it_may_have_overflowed(tmp_path, fields, true, believed):
    Image.fromarray(fields[0]).save(tmp_path / "a.jpg", dpi=(round(25400 / true) % 65536,) * 2)
    assert open_slide(tmp_path / "a.jpg").mpp == (pytest.approx(true, 1e-3) if believed else None)


@pytest.mark.parametrize("per_cm", [400_000, 200_000])
def test_a_size_ten_times_too_small_is_unknown_with_the_reason(tmp_path, fields, per_cm):
    tifffile.imwrite(tmp_path / "a.tif", fields[0], resolution=(per_cm,) * 2, resolutionunit=3)
    with pytest.raises(HistonucleiError, match="unknown: the file says"):
        open_slide(tmp_path / "a.tif").require_mpp()


@pytest.mark.parametrize(
    ("options", "likely"),
    [
        ({"ome": True, "metadata": {"PhysicalSizeX": 1.0}}, None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.5}, "resolution": (101_600,) * 2}, 0.25),
        ({"description": f"{APERIO}|AppMag = 40|MPP = 0.5", "metadata": None}, 0.25),
    ],
)
def test_a_doubtful_size_has_a_warning_until_one_is_given(tmp_path, fields, options, likely):
    tifffile.imwrite(tmp_path / "a.tif", fields[0], tile=(128, 128), **options)
    (warning,) = open_slide(tmp_path / "a.tif").warnings
    assert (warning.topic, warning.suggested_mpp) == ("pixel size", pytest.approx(likely))
    assert open_slide(tmp_path / "a.tif", mpp=0.25).warnings == ()
