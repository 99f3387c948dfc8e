import tracemalloc

import numpy as np
import pytest
import tifffile
from slide_files import whole, write_aperio

from napari_histonuclei import HistonucleiError, HistonucleiWarning, open_slide, separate_stains
from napari_histonuclei.analyses.stains.api import stain_images
from napari_histonuclei.analyses.stains.pyramid_file import write_pyramid
from napari_histonuclei.stains.vectors import H_AND_E, H_DAB


@pytest.fixture(scope="module")
def other_laboratory(rgb):
    """The same section, stained more darkly and more warmly, under a yellower lamp."""
    density = -np.log10(np.clip(rgb / [243, 242, 244], 0.01, 1))
    return np.uint8([238, 234, 222] * 10 ** -(density * [1.15, 1.5, 1.7]))


def distance(a, b):
    return np.abs(np.asarray(a, int) - b).mean()


def test_a_slide_comes_to_look_like_its_reference(rgb, other_laboratory):
    repainted = separate_stains(rgb, reference=other_laboratory, lazy=False).normalised
    standard = separate_stains(rgb, lazy=False).normalised
    assert distance(repainted, other_laboratory) < 3
    assert min(distance(standard, other_laboratory), distance(rgb, other_laboratory)) > 15


def test_a_saved_stains_file_serves_as_its_slide_does(rgb, slide_file, other_laboratory, tmp_path):
    separate_stains(slide_file).stains.save(tmp_path / "Good.JSON")
    from_file, from_slide = (
        separate_stains(other_laboratory, reference=reference, lazy=False).normalised
        for reference in (str(tmp_path / "Good.JSON"), slide_file)
    )
    assert np.array_equal(from_file, from_slide)
    assert distance(from_file, rgb) < 3


def test_a_reference_with_other_stains_or_no_tissue_is_refused(rgb):
    with pytest.raises(HistonucleiError, match="reference with hematoxylin and DAB"):
        separate_stains(rgb, reference=H_DAB)
    with pytest.raises(HistonucleiError, match="no tissue"):
        separate_stains(rgb, reference=np.full((300, 300, 3), 240, np.uint8))


def test_the_normalised_slide_is_saved_as_a_pyramid_with_its_pixel_size(
    slide_file, other_laboratory, tmp_path
):
    separated, steps = separate_stains(slide_file, reference=other_laboratory), []
    separated.save_normalised(tmp_path / "new.ome.tif", progress=lambda *step: steps.append(step))
    with open_slide(tmp_path / "new.ome.tif") as saved:
        assert saved.mpp == 0.5
        assert np.array_equal(whole(saved), separated.normalised.compute())
    half = tifffile.imread(tmp_path / "new.ome.tif", level=1)
    assert (
        distance(half, np.reshape(separated.normalised.compute(), (380, 2, 500, 2, 3)).mean((1, 3)))
        < 1
    )
    assert steps == [(done, 5) for done in range(1, 6)]
    with pytest.raises(HistonucleiError, match="the slide itself"):
        separated.save_normalised(slide_file)


def test_a_stain_is_saved_as_densities(rgb, tmp_path):
    hematoxylin = stain_images(H_AND_E)[0]
    write_pyramid(tmp_path / "h.ome.tif", open_slide(rgb), hematoxylin)
    assert np.allclose(tifffile.imread(tmp_path / "h.ome.tif"), hematoxylin(rgb))


def test_saving_holds_a_few_tiles_and_not_the_slide(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_histonuclei.inference.engine.CPU_COUNT", 2)
    slide = open_slide(np.broadcast_to(np.uint8([200, 120, 190]), (4096, 4096, 3)))
    assert slide.overview
    tracemalloc.start()
    write_pyramid(tmp_path / "large.ome.tif", slide, stain_images(H_AND_E)[-1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4096 * 4096 * 3


def test_a_cancelled_save_leaves_no_file(slide_file, tmp_path):
    def cancel(done, total):
        raise KeyboardInterrupt

    (folder := tmp_path / "out").mkdir()
    with pytest.raises(KeyboardInterrupt):
        separate_stains(slide_file).save_normalised(folder / "new.ome.tif", progress=cancel)
    assert not list(folder.iterdir())


def test_damage_is_reported_by_python_and_by_the_command(rgb, tmp_path, command):
    write_aperio(path := tmp_path / "damaged.svs", rgb)
    with tifffile.TiffFile(path) as tiff, path.open("rb+") as file:
        file.seek(tiff.pages.first.dataoffsets[6])
        file.write(bytes(tiff.pages.first.databytecounts[6]))
    with pytest.warns(HistonucleiWarning, match="could not be read"):
        separate_stains(path).save_normalised(tmp_path / "a.ome.tif")
    assert "could not be read" in command("normalise", path, "-o", tmp_path / "b.tif", status=3)
    assert "exists already" in command("normalise", path, "-o", tmp_path / "b.tif", status=1)


def test_a_save_outlasts_the_closing_of_its_slide(slide_file, tmp_path):
    slide = open_slide(slide_file)
    assert not write_pyramid(tmp_path / "copy.tif", slide, None, lambda *_: slide.close())
    assert np.array_equal(tifffile.imread(tmp_path / "copy.tif"), whole(slide))
