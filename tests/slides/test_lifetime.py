"""Reads that fail for a while, closing a slide, and knowing it again."""

import errno
import gc
import weakref

import numpy as np
import pytest
import tifffile
from PIL import Image
from slide_files import APERIO, whole

from napari_histonuclei import open_slide
from napari_histonuclei.slides.source import UNREADABLE


def fail_reads(monkeypatch, count):
    """Make the next reads from any TIFF fail as on a network drive. Clear the list to stop."""
    failures, read = [OSError(errno.EIO, "Input/output error")] * count, tifffile.FileHandle.read

    def flaky(self, size=-1):
        if failures:
            raise failures.pop()
        return read(self, size)

    monkeypatch.setattr(tifffile.FileHandle, "read", flaky)
    return failures


def test_a_read_that_fails_once_is_tried_again(slide_file, monkeypatch):
    expected, slide = whole(open_slide(slide_file)), open_slide(slide_file)
    failures = fail_reads(monkeypatch, 1)
    assert np.array_equal(whole(slide), expected)
    assert not failures


def test_a_drive_that_comes_back_leaves_no_damage(slide_file, monkeypatch):
    slide = open_slide(slide_file)
    failures = fail_reads(monkeypatch, 1000)
    assert (slide.read(0, 0, 100, 100).gaps == UNREADABLE).all()
    failures.clear()
    assert slide.read(0, 0, 100, 100).gaps is None
    assert not open_slide(slide).overview.gaps.any()


@pytest.mark.parametrize("how", ["close", "drop"])
def test_a_slides_pixels_and_file_are_freed_without_the_cycle_collector(slide_file, how):
    gc.disable()
    try:
        slide = open_slide(slide_file)
        whole(slide)
        chunk = weakref.ref(slide.source._chunk(0, 0, 0).rgb)
        handle = slide.source._tiff.file.filehandle
        assert chunk() is not None
        assert not handle.closed
        slide.close() if how == "close" else (slide := None)
        assert chunk() is None
        assert handle.closed
    finally:
        gc.enable()


def test_a_closed_slide_can_still_be_read_by_those_who_share_it(slide_file):
    with open_slide(slide_file) as slide:
        other, expected = slide.with_mpp(0.3), whole(slide)
    assert np.array_equal(whole(other), expected)


def mostly_glass(rgb, side):
    image = np.full((side, side, 3), 240, np.uint8)
    image[30:230, 700:900] = rgb[300:500, 400:600]
    return image


@pytest.mark.parametrize("side", [1024, 2048])
@pytest.mark.parametrize("compression", ["jpeg", None])
def test_an_anonymised_tiff_is_known_by_its_pixels(tmp_path, rgb, side, compression):
    def write(name, image, description, label):
        with tifffile.TiffWriter(tmp_path / name) as tiff:
            options = {"metadata": None, "compression": compression}
            tiff.write(image, tile=(256, 256), description=APERIO + description, **options)
            if label:
                tiff.write(rgb[:99, :99], description=f"{APERIO}label 99x99", metadata=None)
        return open_slide(tmp_path / name)

    named = write("a.svs", mostly_glass(rgb, side), "|Patient = Some Name", label=True)
    anonymous = write("b.svs", mostly_glass(rgb, side), "", label=False)
    other = write("c.svs", mostly_glass(rgb[::-1], side), "", label=False)
    assert named.fingerprint != anonymous.fingerprint
    assert named.pixel_fingerprint == anonymous.pixel_fingerprint != other.pixel_fingerprint


def test_pictures_and_arrays_of_mostly_glass_are_told_apart(tmp_path, rgb):
    first, second = mostly_glass(rgb, 2048), mostly_glass(rgb[::-1], 2048)
    for image in (first, second):
        image[100:] = 240
    Image.fromarray(first).save(tmp_path / "a.bmp")
    prints = [open_slide(one).pixel_fingerprint for one in (tmp_path / "a.bmp", first, second)]
    assert prints[0] == prints[1] != prints[2]


def test_the_fingerprint_is_the_one_that_saved_work_is_filed_under(version_1):
    fingerprint = open_slide(version_1 / "case.ome.tif").fingerprint
    assert (version_1 / "workspace" / "slides" / f"{fingerprint}.sqlite").exists()
