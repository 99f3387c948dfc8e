from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image
from scipy import ndimage

from napari_histonuclei import HistonucleiError, Region, SlideMap, open_slide
from napari_histonuclei.analyses.result import Provenance, Result
from napari_histonuclei.core.classes import as_rgb
from napari_histonuclei.study.document import SlideDocument
from napari_histonuclei.study.edits import points, regions
from napari_histonuclei.study.figure import export, keys, overlays
from napari_histonuclei.study.figure.options import DENSITY, FigureOptions
from napari_histonuclei.study.folder import StudyFolder

BARE = FigureOptions(nuclei=False, regions=False, legend=False, scale_bar=False)
AWKWARD = r"_cost $\frac{5$ <b>"


@pytest.fixture
def work(rgb):
    """The drawn slide, with two nuclei and a region."""
    document = SlideDocument(open_slide(rgb, mpp=0.5), StudyFolder.current())
    document.folder.recolour({"tumour": "#00ff00", AWKWARD: "#0000ff"})
    document.apply(points.add(document.state.table, [(300, 200), (520, 410)], ["tumour", AWKWARD]))
    region = Region(shapely.box(400, 300, 700, 600), AWKWARD, "Stroma")
    document.apply(regions.add(document.state, [region]))
    yield document
    document.close()


@pytest.fixture
def save(work, tmp_path):
    def save(name="figure.png", options=BARE, **changes):
        path = tmp_path / name
        export.export_figure(
            path, work.slide, work.state, work.folder.colours, replace(options, **changes)
        )
        return path.read_bytes() if name.endswith("pdf") else np.asarray(Image.open(path))

    return save


@pytest.fixture
def texts(monkeypatch):
    """All that is written on the figures that are rendered."""
    from matplotlib.text import Text

    found, render = [], export._render

    def record(figure):
        found.extend(text.get_text() for text in figure.findobj(Text))
        return render(figure)

    monkeypatch.setattr(export, "_render", record)
    return found


@pytest.mark.parametrize("name", ["figure.png", "figure.TIF"])
def test_at_full_resolution_a_bare_figure_is_the_slides_own_pixels(save, rgb, tmp_path, name):
    picture = save(name, area=(100, 50, 600, 400), width_mm=50.8, dpi=300)
    assert np.array_equal(picture, rgb[50:450, 100:700])
    assert Image.open(tmp_path / name).info["dpi"] == pytest.approx((300, 300), abs=0.01)


@pytest.mark.parametrize("most_vectors", [0, 100])
def test_nuclei_lie_in_their_places_in_the_studys_colours(save, monkeypatch, most_vectors):
    monkeypatch.setattr(overlays, "_MAX_VECTOR_DOTS", most_vectors)
    options = replace(BARE, area=(200, 100, 500, 400), width_mm=127, dpi=200, nuclei=True)
    picture = save(options=options, legend=True)[:800]
    for colour, place in {(0, 255, 0): (200.5, 200.5), (0, 0, 255): (620.5, 640.5)}.items():
        assert ndimage.center_of_mass((picture == colour).all(2)) == pytest.approx(place, abs=1)
    assert not (save(options=options, hidden_classes=("Tumour",)) == (0, 255, 0)).all(2).any()


def test_the_scale_bar_is_as_long_as_it_says(save, texts):
    picture = save(width_mm=127, dpi=400, scale_bar=True)  # 0.25 µm a pixel
    assert "100 µm" in texts
    assert (picture.max(axis=2) < 10).sum(axis=1).max() == pytest.approx(400, abs=1)
    assert [keys.round_length_um(room) for room in (0.7, 19, 20, 4999)] == [0.5, 10, 20, 2000]


def test_the_legend_has_what_is_shown_and_names_stay_text(save, texts):
    save(options=FigureOptions(area=(400, 300, 300, 300), width_mm=40, dpi=150))
    assert texts.count(AWKWARD) == 2
    assert "Stroma" in texts
    assert "tumour" not in texts


def test_a_map_tints_its_own_squares_only(save, work, rgb, texts):
    values = np.uint8([[1, 0]])
    class_map = SlideMap(
        values=values, step=100, first=(3, 2), classes=("tumour", "fat"), slide_size=(1000, 760)
    )
    work.state.results["patches"] = Result(
        provenance=Provenance(analysis="patches", mpp=0.5),
        message="",
        rows=[],
        searched=shapely.Polygon(),
        map=class_map,
    )
    picture = save(width_mm=127, dpi=200, overlay="patches", legend=True)[:760]
    rows, columns = np.nonzero((picture != rgb).any(axis=2))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (200, 299, 300, 399)
    assert picture[250, 350].argmax() == np.argmax(as_rgb("#00ff00"))
    assert "tumour" in texts
    assert "fat" not in texts


def test_the_density_has_a_colour_bar_that_names_its_units_and_classes(save, texts):
    save(overlay=DENSITY, legend=True, hidden_classes=(AWKWARD,), dpi=72)
    assert "Nuclei per mm²: tumour" in texts


def test_a_pdf_has_the_printed_width_the_whole_picture_and_real_fonts(save):
    pdf = save("figure.pdf", FigureOptions(width_mm=127, dpi=100))
    assert b"/MediaBox [ 0 0 360" in pdf
    assert b"/Width 500" in pdf
    assert b"/CIDFontType2" in pdf


def test_the_preview_has_the_figures_proportions(save, work):
    options = FigureOptions(width_mm=85)
    preview = export.preview_figure(work.slide, work.state, work.folder.colours, options, 400)
    height, width, _ = save(options=options).shape
    assert preview.shape[:2] == pytest.approx((400 * height / width, 400), abs=3)


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("figure.png", {"width_mm": 600, "dpi": 2400}, "limit is 36 million"),
        ("figure.png", {"dpi": float("nan")}, "from 20 to 2,400 dpi"),
        ("figure.png", {"area": (5000, 0, 10, 10)}, "lies outside"),
        ("figure.png", {"overlay": "subtype"}, "no such map"),
        ("figure.jpg", {}, "must end in"),
    ],
)
def test_a_figure_that_cannot_be_made_is_refused(save, tmp_path, name, changes, words):
    with pytest.raises(HistonucleiError, match=words):
        save(name, **changes)
    assert not list(tmp_path.glob("*figure*")) + list(tmp_path.glob("*.partial"))


def test_a_figure_never_replaces_its_slide(work, slide_file):
    with pytest.raises(HistonucleiError, match="the slide itself"):
        export.export_figure(slide_file, open_slide(slide_file), work.state, list, BARE)
