"""Our own tile decoding against OpenSlide's, and files with parts missing."""

import time

import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image
from slide_files import (
    TILE,
    by_openslide,
    difference,
    planes,
    reduced,
    subsampled_jpeg2000,
    whole,
    write_aperio,
    write_level,
    write_zarr_image,
)

from napari_histonuclei import HistonucleiError, open_slide
from napari_histonuclei.slides.source import UNREADABLE, UNSCANNED
from napari_histonuclei.slides.synthetic import synthetic_tissue


@pytest.fixture(scope="module")
def tissue():
    return synthetic_tissue(1024, 512, glass=False)[0]


def ycbcr(rgb):
    return np.ascontiguousarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]])


def jpeg2000(samples, **options):
    return imagecodecs.jpeg2k_encode(samples, **{"codecformat": "j2k", **options})


def jpeg(rgb, **options):
    return bytes(imagecodecs.jpeg8_encode(rgb, level=95, optimize=False, **options))


def split_tables(stream):
    """A JPEG's tables, and the rest without them or its colour markers, as Aperio stores tiles."""
    tables, rest, at = b"", b"", 2
    while (marker := stream[at + 1]) != 0xDA:
        segment = stream[at : at + 2 + int.from_bytes(stream[at + 2 : at + 4])]
        tables += segment if marker in (0xDB, 0xC4) else b""
        rest += segment if marker == 0xC0 else b""
        at += len(segment)
    return b"\xff\xd8" + tables + b"\xff\xd9", b"\xff\xd8" + rest + stream[at:]


def with_tables(photometric, **options):
    tables = split_tables(jpeg(np.zeros((8, 8, 3), np.uint8), **options))[0]
    tags = {"jpegtables": tables, "compressionargs": {"outcolorspace": photometric}}
    return (lambda tile: split_tables(jpeg(tile, **options))[1]), tags


ENCODINGS = {
    "JPEG 2000 YCbCr 4:4:4": (lambda t: jpeg2000(ycbcr(t), mct=False), {"compression": 33003}),
    "JPEG 2000 YCbCr 4:2:2": (lambda t: subsampled_jpeg2000(ycbcr(t)), {"compression": 33003}),
    "JPEG 2000 RGB": (jpeg2000, {"compression": 33005}),
    "JPEG YCbCr 4:2:0": (jpeg, {}),
    "JPEG YCbCr with tables": with_tables("ycbcr"),
    "JPEG RGB with tables": with_tables("rgb", outcolorspace="rgb", subsampling="444"),
    "JPEG padded a little": (lambda t: jpeg(t)[:-2] + bytes(16) + b"\xff\xd9", {}),
    "JPEG padded to a sector": (lambda t: jpeg(t)[:-2] + bytes(500) + b"\xff\xd9", {}),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_tiles_decode_as_in_openslide(tmp_path, tissue, encoding):
    encode, options = ENCODINGS[encoding]
    rgb, path = tissue[:256, :256], tmp_path / "a.svs"
    with tifffile.TiffWriter(path) as tiff:
        write_level(tiff, rgb, encode, **options)
    ours = whole(open_slide(path))
    assert difference(ours, by_openslide(path)[..., :3]) < 1
    assert difference(ours, rgb) < 4


def test_rgb_under_aperios_number_for_ycbcr_stays_rgb_in_an_ome_tiff(tmp_path, tissue):
    tifffile.imwrite(tmp_path / "a.ome.tif", tissue[:256, :256], tile=(128, 128), compression=33003)
    assert difference(whole(open_slide(tmp_path / "a.ome.tif")), tissue[:256, :256]) < 1


def test_a_sparse_tiff_has_openslides_bounds_and_gaps(tmp_path, tissue):
    path, empty = tmp_path / "a.tif", [0, 1, 2, 3, 4, 5, 8, 9]
    with tifffile.TiffWriter(path) as tiff:
        write_level(tiff, tissue[:384, :512], jpeg, empty=empty, description="")
    slide, theirs = open_slide(path), by_openslide(path)
    pixels = slide.read(0, 0, 512, 384)
    assert np.array_equal(pixels.gaps == UNSCANNED, theirs[..., 3] == 0)
    assert np.array_equal(pixels.rgb[pixels.gaps == 0], theirs[pixels.gaps == 0][:, :3])
    assert slide.bounds_origin == (256, 128)
    with openslide.OpenSlide(path) as handle:
        if "openslide.bounds-x" in handle.properties:  # from OpenSlide 4.0.1
            bounds = [int(handle.properties[f"openslide.bounds-{axis}"]) for axis in "xy"]
            assert bounds == [256, 128]


@pytest.mark.parametrize("scale", [4, 8])
def test_an_empty_tile_in_a_reduced_level_comes_from_the_finer_one(tmp_path, tissue, scale):
    write_aperio(tmp_path / "a.svs", tissue, empty_reduced=[1])
    pixels = open_slide(tmp_path / "a.svs").read(0, 0, 1024 // scale, 512 // scale, scale=scale)
    assert pixels.gaps is None
    assert difference(pixels.rgb, reduced(by_openslide(tmp_path / "a.svs")[..., :3], scale)) < 4


def test_an_empty_tile_where_a_reduced_level_shows_tissue_is_unread(tmp_path, tissue):
    write_aperio(tmp_path / "a.svs", tissue, empty=[1])
    assert (open_slide(tmp_path / "a.svs").read(TILE, 0, TILE, TILE).gaps == UNREADABLE).all()


def test_zarr_chunks_that_were_never_written_are_glass_at_every_level(tmp_path, rgb):
    sparse = rgb.copy()
    sparse[:TILE, TILE : 3 * TILE] = 0
    write_zarr_image(tmp_path / "a.zarr", [planes(sparse), planes(reduced(sparse, 4))])
    slide = open_slide(tmp_path / "a.zarr")
    for scale in (1, 4):
        pixels = slide.read(0, 0, 1000 // scale, 760 // scale, scale=scale)
        assert np.array_equal(pixels.gaps > 0, ~sparse[::scale, ::scale].any(axis=2))
        assert pixels.rgb[0, 2 * TILE // scale].min() > 230


@pytest.mark.parametrize(("ending", "kept"), [("jpg", 0), ("jpg", 5000), ("png", 0)])
def test_zeros_from_a_broken_copy_are_unread(tmp_path, tissue, ending, kept):
    path = tmp_path / f"a.{ending}"
    Image.fromarray(tissue).save(path)
    sound, data = whole(open_slide(path)), path.read_bytes()
    half, end = len(data) // 2, len(data) - kept
    path.write_bytes(data[:half] + bytes(end - half) + data[end:])
    pixels = open_slide(path).read(0, 0, 1024, 512)
    read = pixels.gaps == 0
    assert read.mean() == pytest.approx(0.5, abs=0.06)
    assert np.array_equal(pixels.rgb[read], sound[read])


def test_glass_that_compresses_to_zeros_is_no_damage(tmp_path, tissue):
    path = tmp_path / "a.jpg"
    Image.fromarray(np.vstack([np.full_like(tissue, 240), tissue[:16]])).save(path, optimize=True)
    assert bytes(512) in path.read_bytes()
    assert open_slide(path).read(0, 0, 1024, 528).gaps is None


@pytest.mark.parametrize("layout", [{"tile": (128, 128)}, {"rowsperstrip": 16}, {}])
def test_a_header_that_claims_a_huge_image_is_refused_at_once(tmp_path, tissue, layout):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, tissue, metadata=None, **layout)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages[0].tags[tag].overwrite(100_000)
    started = time.process_time()
    with pytest.raises(HistonucleiError, match="claims 100,000 × 100,000"):
        open_slide(path)
    assert time.process_time() - started < 1


def test_an_svs_that_is_cut_before_its_header_has_a_plain_cause(tmp_path):
    (tmp_path / "a.svs").write_bytes(b"II*\0" + (900_000).to_bytes(4, "little") + bytes(5000))
    with pytest.raises(HistonucleiError, match="incomplete, as after an interrupted copy"):
        open_slide(tmp_path / "a.svs")
