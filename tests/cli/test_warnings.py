"""A reason to doubt a result reaches Python, the terminal, the summary and the report."""

import html
import warnings

import cv2
import pandas as pd
import pytest
import tifffile

from napari_histonuclei import HistonucleiWarning, classify_patches, detect_nuclei, summarise
from napari_histonuclei.slides.synthetic import write_pyramid


def doubled(path, rgb):
    write_pyramid(path, rgb, mpp=1.0)


def blurred(path, rgb):
    write_pyramid(path, cv2.GaussianBlur(rgb, (0, 0), 5), mpp=0.5)


def damaged(path, rgb):
    write_pyramid(path, rgb, mpp=0.5)
    with tifffile.TiffFile(path) as tiff:
        start, size = tiff.pages[0].dataoffsets[5], tiff.pages[0].databytecounts[5]
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(size))


@pytest.mark.parametrize(
    ("spoil", "words", "status"),
    [(doubled, "look too large", 0), (blurred, "out of focus", 0), (damaged, "be read", 3)],
)
@pytest.mark.parametrize("name", ["detect", "patches"])
def test_a_warning_reaches_every_reader(command, rgb, tmp_path, name, spoil, words, status):
    path, out = tmp_path / "case.ome.tif", tmp_path / "out"
    spoil(path, rgb)
    with pytest.warns(HistonucleiWarning) as issued:
        result = detect_nuclei(path) if name == "detect" else classify_patches(path, stride=20)
    carried = summarise(result).attrs["warnings"] if name == "detect" else result.warnings
    [text] = [str(warning) for warning in carried if words in str(warning)]
    assert (f"case.ome.tif: {text}", __file__) in [(str(w.message), w.filename) for w in issued]

    arguments = (name, path, "-o", out, *(["--stride", 20] if name == "patches" else []))
    for _ in ("analysed", "found finished"):
        assert f"Warning: case.ome.tif: {text}" in command(*arguments, status=status)
    assert text in pd.read_csv(out / "summary.csv").warnings[0]
    assert text in html.unescape((out / "report.html").read_text("utf-8"))


def test_a_sound_slide_has_no_warning(command, slide_file, tmp_path):
    with warnings.catch_warnings(action="error", category=HistonucleiWarning):
        assert detect_nuclei(slide_file).attrs["warnings"] == []
    assert "Warning" not in command("detect", slide_file, "-o", tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/summary.csv").warnings.isna().all()


def test_a_lazy_result_warns_when_it_meets_an_unread_part(rgb, tmp_path):
    damaged(tmp_path / "case.ome.tif", rgb)
    with pytest.warns(HistonucleiWarning, match="damaged"):
        detect_nuclei(tmp_path / "case.ome.tif", lazy=True).compute()
