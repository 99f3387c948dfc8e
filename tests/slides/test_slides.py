import copy
import pickle
import tracemalloc

import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms
from slide_files import planes, whole, with_alpha, write_channels

from napari_histonuclei import HistonucleiError, detect_nuclei, find_tissue, open_slide
from napari_histonuclei.slides.formats.opening import find_slides
from napari_histonuclei.slides.formats.scanner import OpenSlideSource
from napari_histonuclei.slides.pyramid import lazy_pyramid
from napari_histonuclei.slides.slide import Slide
from napari_histonuclei.slides.source import UNREADABLE, measure_downsample
from napari_histonuclei.slides.synthetic import GLASS, synthetic_tissue
from napari_histonuclei.training.detection.metrics import score_points

LAYOUTS = {
    "one raw strip": lambda p, a: tifffile.imwrite(p, a),
    "strips": lambda p, a: tifffile.imwrite(p, a, compression="lzw", rowsperstrip=7),
    "tiles": lambda p, a: tifffile.imwrite(p, a, tile=(64, 128), compression="zstd", bigtiff=True),
    "jpeg 2000": lambda p, a: tifffile.imwrite(p, a, tile=(256, 256), compression="jpeg2000"),
    "planar": lambda p, a: tifffile.imwrite(
        p, planes(a), photometric="rgb", planarconfig="separate"
    ),
    "planar tiles": lambda p, a: tifffile.imwrite(
        p, planes(a), photometric="rgb", planarconfig="separate", tile=(96, 96)
    ),
    "channel-first OME": lambda p, a: tifffile.imwrite(
        p, planes(a), photometric="minisblack", ome=True, metadata={"axes": "CYX"}
    ),
    "channel-first ImageJ": lambda p, a: tifffile.imwrite(
        p, planes(a), imagej=True, metadata={"axes": "CYX"}
    ),
    "focus stack": lambda p, a: tifffile.imwrite(
        p, np.stack([a // 2, a, a // 2]), ome=True, metadata={"axes": "ZYXS"}
    ),
    "RGBA": lambda p, a: tifffile.imwrite(p, with_alpha(a)),
    "padded RGB": lambda p, a: tifffile.imwrite(p, np.dstack([a, a[..., 0] * 0]), extrasamples=[0]),
    "16-bit big-endian": lambda p, a: tifffile.imwrite(p, a * np.uint16(257), byteorder=">"),
    "12 bits in 16": lambda p, a: tifffile.imwrite(p, a * np.uint16(16), compression="zlib"),
    "32-bit": lambda p, a: tifffile.imwrite(p, a * np.uint32(0x01010101), photometric="rgb"),
    "12-bit PNG": lambda p, a: p.write_bytes(imagecodecs.png_encode(a * np.uint16(16) + 7)),
    "10-bit PNG with alpha": lambda p, a: p.write_bytes(
        imagecodecs.png_encode(with_alpha(a) * np.uint16(4))
    ),
    "8 bits in a 16-bit PNG": lambda p, a: p.write_bytes(imagecodecs.png_encode(a.astype("u2"))),
    "16-bit PNG": lambda p, a: p.write_bytes(imagecodecs.png_encode(a * np.uint16(257))),
    "TIFF with empty alpha": lambda p, a: tifffile.imwrite(p, np.dstack([a, a[..., 0] * 0])),
    "PNG with empty alpha": lambda p, a: Image.fromarray(np.dstack([a, a[..., 0] * 0])).save(
        p, "PNG"
    ),
    "channels named blue first": lambda p, a: write_channels(
        p, planes(a)[::-1], Name=["Blue", "Green", "Red"]
    ),
    "channels shown green first": lambda p, a: write_channels(
        p, planes(a)[[1, 2, 0]], Color=[0x00FF00FF, 0x0000FFFF, 0xFF0000FF - 2**32]
    ),
    "float": lambda p, a: tifffile.imwrite(p, a / np.float32(255), photometric="rgb"),
    "orientation tag": lambda p, a: tifffile.imwrite(p, a, extratags=[(274, "H", 1, 6)]),
    "ICC profile": lambda p, a: tifffile.imwrite(
        p, a, iccprofile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    ),
    "PNG under a TIFF's name": lambda p, a: Image.fromarray(with_alpha(a)).save(p, "PNG"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_pixels(tmp_path, rgb, layout):
    LAYOUTS[layout](tmp_path / "slide.tif", rgb)
    slide = open_slide(tmp_path / "slide.tif")
    slide.require_brightfield()
    assert np.array_equal(whole(slide), rgb)


@pytest.mark.parametrize("ending", ["tif", "png"])
def test_a_palette_is_looked_up(tmp_path, rgb, ending):
    image = Image.fromarray(rgb).quantize(200)
    image.save(tmp_path / f"p.{ending}")
    slide = open_slide(tmp_path / f"p.{ending}")
    slide.require_brightfield()
    assert np.array_equal(whole(slide), image.convert("RGB"))


def test_uncompressed_ycbcr_is_converted(tmp_path, rgb):
    Image.fromarray(rgb).convert("YCbCr").save(tmp_path / "a.tif")
    assert np.abs(whole(open_slide(tmp_path / "a.tif")).astype(int) - rgb).max() <= 4


def test_a_jpeg_is_read_as_stored_whatever_its_orientation(tmp_path, rgb):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(rgb).save(tmp_path / "a.jpg", quality=95, exif=exif)
    assert np.abs(whole(open_slide(tmp_path / "a.jpg")).astype(int) - rgb).mean() < 3


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_opens_with_its_levels_and_pixel_size(tmp_path, rgb, version):
    group = zarr.open_group(tmp_path / "s.ome.zarr", mode="w", zarr_format=version)
    for level in range(2):
        group.create_array(
            str(level),
            data=planes(rgb[:: 2**level, :: 2**level])[None, :, None],
            chunks=(1, 1, 1, 200, 200),
        )
    image = {
        "axes": [{"name": "t"}, {"name": "c", "type": "channel"}]
        + [{"name": n, "unit": "nanometer"} for n in "zyx"],
        "datasets": [
            {
                "path": str(i),
                "coordinateTransformations": [
                    {"type": "scale", "scale": [1, 1, 1, 250 * 2**i, 250 * 2**i]}
                ],
            }
            for i in range(2)
        ],
    }
    group.attrs.update(
        {"multiscales": [image]} if version == 2 else {"ome": {"multiscales": [image]}}
    )
    slide = open_slide(tmp_path / "s.ome.zarr")
    assert slide.mpp == pytest.approx(0.25)
    assert np.array_equal(whole(slide), rgb)
    assert np.array_equal(slide.read(0, 0, 500, 380, scale=2).rgb, rgb[::2, ::2])
    assert list(find_slides(tmp_path)) == [tmp_path / "s.ome.zarr"]


def write_svs(path, rgb, **jpeg):
    header = "Aperio Image Library v12\n"
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(
            rgb,
            tile=(240, 240),
            compression="jpeg",
            description=f"{header}|MPP = 0.4990",
            metadata=None,
            **jpeg,
        )
        tiff.write(rgb[::8, ::8], description=header, metadata=None)
        tiff.write(
            np.zeros((1200, 1200, 3), np.uint8),
            description=f"{header}label 1200x1200",
            subfiletype=1,
            metadata=None,
        )


def test_svs_pixels_equal_openslides_and_the_label_is_never_a_level(tmp_path, rgb):
    path = tmp_path / "préparation 😐.SVS"
    write_svs(path, rgb, compressionargs={"outcolorspace": "rgb"}, subsampling=(1, 1))
    slide = open_slide(path)
    assert (slide.mpp, len(slide.source.stored_levels)) == (0.499, 1)
    with openslide.OpenSlide(path) as reference:
        assert np.array_equal(
            whole(slide), reference.read_region((0, 0), 0, (1000, 760)).convert("RGB")
        )
    halved = cv2.resize(whole(slide), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert np.abs(slide.read(0, 0, 500, 380, scale=2).rgb.astype(int) - halved).mean() < 1


@pytest.mark.parametrize(("dpi", "mpp"), [(72, None), (96, None), (300, None), (101_600, 0.25)])
@pytest.mark.parametrize("ending", ["tif", "png"])
def test_screen_and_print_resolutions_are_not_pixel_sizes(tmp_path, rgb, dpi, mpp, ending):
    Image.fromarray(rgb[:50, :50]).save(tmp_path / f"a.{ending}", dpi=(dpi, dpi))
    assert open_slide(tmp_path / f"a.{ending}").mpp == pytest.approx(mpp)


def test_an_unknown_pixel_size_is_never_guessed(rgb):
    with pytest.raises(HistonucleiError, match="--mpp"):
        detect_nuclei(rgb)
    for wrong in (0, -1, float("nan")):
        with pytest.raises(HistonucleiError, match="not possible"):
            open_slide(rgb, mpp=wrong)
    with pytest.raises(HistonucleiError, match="too coarse"):
        detect_nuclei(rgb, mpp=8)


def test_transparent_areas_and_reads_past_the_edge_are_glass(rgb):
    sparse = with_alpha(rgb)
    sparse[:, 500:] = 0
    slide = open_slide(sparse, mpp=0.5)
    assert np.allclose(slide.read(600, 0, 900, 900).rgb, GLASS, atol=2)
    assert np.allclose(slide.read(-90, -90, 20, 20, scale=1.7).rgb, GLASS, atol=2)
    assert detect_nuclei(slide).x.max() < 502


@given(
    scale=st.sampled_from([0.7, 1, 1.445, 2, 2.2, 5.3]),
    x=st.integers(-30, 150),
    y=st.integers(-30, 100),
    width=st.integers(1, 90),
    height=st.integers(1, 90),
)
def test_a_pixel_does_not_depend_on_the_window(rgb, scale, x, y, width, height):
    slide = open_slide(rgb[200:500, 300:700], mpp=0.5)
    everything = slide.read(-30, -30, 300, 250, scale=scale).rgb
    part = slide.read(x, y, width, height, scale=scale).rgb
    assert np.array_equal(part, everything[y + 30 : y + 30 + height, x + 30 : x + 30 + width])


def test_levels_are_measured_from_their_shape():
    assert measure_downsample((4443, 3567), (2221, 1783)) == (2, 2)
    assert measure_downsample((300, 250), (37, 31)) == (8, 8)
    assert measure_downsample((2100, 1050), (1000, 500)) == (2.1, 2.1)


@pytest.mark.parametrize("reduced", [(999, 749), (950, 712)])
def test_points_from_a_reduced_level_align_in_the_far_corner(reduced):
    fine, centres = synthetic_tissue(1999, 1499, mpp=0.25, glass=False)
    found = detect_nuclei([fine, cv2.resize(fine, reduced, interpolation=cv2.INTER_AREA)], mpp=0.25)
    corner = centres[(centres > [1500, 1000]).all(axis=1)]
    distances = np.linalg.norm(corner[:, None] - found[["x", "y"]].to_numpy(), axis=2).min(axis=1)
    assert np.median(distances) < 2.5


@pytest.mark.parametrize("mpp", [0.227, 0.346, 0.55, 1.0])
def test_any_pixel_size_finds_the_same_nuclei(drawn, mpp):
    rgb, centres = drawn
    zoom = 0.5 / mpp
    found = detect_nuclei(
        cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC), mpp=mpp
    )
    assert (
        score_points(found[["x", "y"]].to_numpy(), (centres + 0.5) * zoom - 0.5, mpp=mpp).f1 > 0.95
    )


def test_an_image_smaller_than_a_tile_runs(rgb):
    assert len(detect_nuclei(rgb[:1, :1], mpp=0.5)) == 0
    assert len(detect_nuclei(rgb[300:390, 400:470], mpp=0.5)) > 0


def test_a_flat_image_is_read_in_bounded_memory(tmp_path, rgb):
    tile = rgb[:512, :512]
    tifffile.imwrite(
        tmp_path / "flat.tif",
        (tile for _ in range(900)),
        shape=(15360, 15360, 3),
        dtype="u1",
        tile=(512, 512),
        compression="jpeg",
    )
    tracemalloc.start()
    levels = lazy_pyramid(open_slide(tmp_path / "flat.tif", mpp=0.25))
    assert np.asarray(levels[-1]).shape == (480, 480, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


def test_a_read_of_a_whole_gigapixel_level_is_refused(rgb):
    huge = np.broadcast_to(rgb[0, 0], (40_000, 40_000, 3))
    with pytest.raises(HistonucleiError, match="too many"):
        np.asarray(lazy_pyramid(open_slide(huge))[0])


def test_lazy_levels_slice_like_arrays(rgb):
    level = lazy_pyramid(open_slide(rgb))[0]
    for key in (np.s_[5:90:3, 700:], np.s_[..., 1], np.s_[-1], np.s_[30:10:-2, 4], np.s_[5:5]):
        assert np.array_equal(level[key], rgb[key])


def test_greyscale_and_fluorescence_are_refused_with_the_cause(tmp_path, rgb):
    grey = rgb[..., 1]
    dapi = np.dstack([grey * 0, grey * 0, 243 - np.minimum(rgb[..., 0], 243)])
    tifffile.imwrite(tmp_path / "five.ome.tif", np.stack([grey] * 5), metadata={"axes": "CYX"})
    cases = [
        (grey, "greyscale"),
        (np.dstack([grey] * 3), "greyscale"),
        (dapi, "fluorescence"),
        (tmp_path / "five.ome.tif", "fluorescence"),
    ]
    for image, cause in cases:
        with pytest.raises(HistonucleiError, match=cause):
            detect_nuclei(image, mpp=0.5)


@pytest.mark.parametrize(
    "write",
    [
        lambda p, a: write_channels(p, planes(a), Name=["DAPI", "CD8", "PanCK"]),
        lambda p, a: write_channels(p, planes(a), IlluminationType=["Epifluorescence"] * 3),
        lambda p, a: tifffile.imwrite(
            p, with_alpha(a), photometric="minisblack", planarconfig="contig"
        ),
        lambda p, a: tifffile.imwrite(
            p, planes(a), imagej=True, metadata={"axes": "CYX", "Labels": ["Cy5", "FITC", "x"]}
        ),
    ],
)
def test_a_multiplex_file_is_refused_by_its_metadata_whatever_it_looks_like(tmp_path, rgb, write):
    write(tmp_path / "a.tif", rgb)
    with pytest.raises(HistonucleiError, match="fluorescence"):
        open_slide(tmp_path / "a.tif").require_brightfield()


def test_dense_fluorescence_is_refused_by_its_colours():
    noise = np.random.default_rng(0).normal(size=(400, 400, 3)).astype(np.float32)
    markers = cv2.GaussianBlur(noise, (0, 0), 5)
    glow = (30 + 110 * markers / markers.std()).clip(30, 255).astype(np.uint8)
    with pytest.raises(HistonucleiError, match="fluorescence"):
        open_slide(glow, mpp=0.5).require_brightfield()


@pytest.mark.parametrize("density", [1.5, 5])
def test_dark_h_and_e_is_not_taken_for_fluorescence(density):
    tissue = synthetic_tissue(400, 400, glass=False)[0]
    dark = (255 * (tissue / 255) ** density).round().astype(np.uint8)
    assert find_tissue(open_slide(dark, mpp=0.5)).mask.any()


def test_a_wholly_transparent_image_says_so():
    with pytest.raises(HistonucleiError, match="wholly transparent"):
        detect_nuclei(np.zeros((90, 90, 4), np.uint8), mpp=0.5)


def test_files_that_are_no_slide_name_the_cause(tmp_path, rgb):
    Image.fromarray(rgb).save(tmp_path / "alone.mrxs", "JPEG")
    (tmp_path / "empty.svs").touch()
    (tmp_path / "cut.tif").write_bytes(b"II*\0\xff\xff\xff\0")
    for name, cause in {
        "alone.mrxs": "folder named 'alone'",
        "empty.svs": "not a slide",
        "cut.tif": "damaged",
        "none.svs": "not exist",
    }.items():
        with pytest.raises(HistonucleiError, match=cause):
            open_slide(tmp_path / name)


@pytest.mark.parametrize("through_openslide", [False, True])
def test_one_bad_tile_is_reported_and_left_out_of_the_density(tmp_path, through_openslide):
    path = tmp_path / "a.svs"
    write_svs(path, synthetic_tissue(1200, 1200, glass=False)[0])
    sound = detect_nuclei(path)
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[0].dataoffsets[6]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(2000))
    slide = Slide(OpenSlideSource(path), path) if through_openslide else open_slide(path)
    with pytest.warns(UserWarning, match="could not be read"):
        found = detect_nuclei(slide)
    side = 512 if through_openslide else 240
    assert found.attrs["unread_mm2"] == pytest.approx((side * 0.499e-3) ** 2, rel=0.05)
    assert found.attrs["tissue_mm2"] + found.attrs["unread_mm2"] == pytest.approx(
        sound.attrs["tissue_mm2"], rel=0.01
    )
    assert found.query("y > 600").reset_index(drop=True).shape[0] == pytest.approx(
        len(sound.query("y > 600")), abs=3
    )


@pytest.mark.parametrize("ending", ["tif", "png", "jpg"])
def test_a_truncated_file_is_analysed_as_far_as_it_goes(tmp_path, rgb, ending):
    path = tmp_path / f"a.{ending}"
    tifffile.imwrite(path, rgb, tile=(128, 128)) if ending == "tif" else Image.fromarray(rgb).save(
        path
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    slide = open_slide(path, mpp=0.5)
    assert (slide.read(0, 700, 50, 50).gaps == UNREADABLE).all()
    with pytest.warns(UserWarning, match="could not be read"):
        assert len(detect_nuclei(slide)) > 50


def test_a_slide_travels_as_its_path(slide_file):
    slide = open_slide(slide_file, mpp=0.4)
    assert len(pickle.dumps(slide)) < 1000
    other = pickle.loads(pickle.dumps(slide))
    assert other.mpp == 0.4
    assert np.array_equal(whole(other), whole(copy.deepcopy(slide)))


def test_the_fingerprint_follows_the_content_and_not_the_name(tmp_path, rgb):
    changed = rgb.copy()
    changed[400, 400] = 0
    for name, pixels in {"a.tif": rgb, "b.tif": rgb, "c.tif": changed}.items():
        tifffile.imwrite(tmp_path / name, pixels)
    a, b, c = (open_slide(tmp_path / f"{name}.tif").fingerprint for name in "abc")
    assert a == b != c
    assert open_slide(rgb).fingerprint != open_slide(changed).fingerprint
