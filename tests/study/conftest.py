from contextlib import closing

import pytest

from napari_histonuclei import Region, open_study
from napari_histonuclei.cohort.run_on_all import run_on_all
from napari_histonuclei.core.geometry import pixel_box
from napari_histonuclei.slides.synthetic import write_pyramid
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.edits import regions


@pytest.fixture
def scans(tmp_path, rgb):
    """A folder of three different slides, each 400 pixels square."""
    (folder := tmp_path / "scans").mkdir()
    for name, left in zip("abc", (150, 300, 450), strict=True):
        write_pyramid(folder / f"{name}.ome.tif", rgb[180:580, left : left + 400], mpp=0.5)
    return folder


@pytest.fixture
def opened():
    """Opens one of a study's slides, as the window would."""

    def open_document(study, name):
        return closing(SlideDocument(study.slide_list.open(study.find(name)), study.folder))

    return open_document


@pytest.fixture
def study(tmp_path, scans, opened):
    """Slide a has two regions of tumour and one of stroma, b has one of tumour, and c has none."""
    study = open_study(tmp_path / "study", create=True)
    study.add(scans)
    tumour, stroma = [(0, 0, 200, 200), (200, 200, 200, 200)], (200, 0, 200, 200)
    drawn = [Region(pixel_box(*box), region_class="Tumour") for box in tumour]
    drawn.append(Region(pixel_box(*stroma), region_class="Stroma"))
    for name, own in (("a.ome.tif", drawn), ("b.ome.tif", drawn[:1])):
        with opened(study, name) as document:
            document.apply(regions.add(document.state, own))
    study.choose_analyses(nuclei={"model": "cnn-breast"})
    return study


@pytest.fixture
def analysed(study):
    assert not any(outcome.failure for outcome in run_on_all(study))
    return study
