import json

import numpy as np
import pytest
import tifffile

from napari_histonuclei import HistonucleiError, Stains, separate_stains
from napari_histonuclei.stains.deconvolution import normalise
from napari_histonuclei.stains.density import transmitted_light
from napari_histonuclei.stains.macenko import fit_macenko
from napari_histonuclei.stains.vectors import H_AND_E, H_DAB, angle_between

WHITE = (255, 255, 255)
OTHER_LAB = H_AND_E.replace(vectors=[(0.55, 0.76, 0.35), (0.1, 0.96, 0.25)])


def amounts():
    rng = np.random.default_rng(0)
    return rng.uniform(0.2, 1, (100, 120, 2)) * (rng.random((100, 120, 2)) < 0.6)


def paint(stains, amount):
    return transmitted_light(amount @ np.array(stains.vectors))


@pytest.mark.parametrize("stains", [H_AND_E, OTHER_LAB, H_DAB])
def test_macenko_recovers_and_names_the_stains(stains):
    fitted = fit_macenko(paint(stains, amounts()).reshape(-1, 3), WHITE)
    assert fitted.names == stains.names
    assert all(angle_between(a, b) < 2 for a, b in zip(fitted.vectors, stains.vectors, strict=True))


@pytest.mark.parametrize(
    ("scale", "reason"), [((0, 0), "too little"), ((1, 0), "one stain"), ((0, 1), "one stain")]
)
def test_a_degenerate_fit_uses_the_standard_vectors_and_says_so(scale, reason):
    fitted = fit_macenko(paint(OTHER_LAB, amounts() * scale).reshape(-1, 3), WHITE)
    assert fitted.vectors == H_AND_E.vectors
    assert reason in fitted.origin


def test_channels_are_optical_densities_with_an_empty_residual():
    separated = separate_stains(paint(OTHER_LAB, amounts()), stains=OTHER_LAB)
    assert np.allclose(separated.hematoxylin.compute(), amounts()[..., 0], atol=0.06)
    assert np.allclose(separated.eosin.compute(), amounts()[..., 1], atol=0.06)
    assert np.abs(separated.residual.compute()).max() < 0.03


def test_two_labs_look_alike_once_normalised():
    images = [paint(H_AND_E, amounts()), paint(OTHER_LAB, amounts() * [0.6, 0.8])]
    a, b = (
        normalise(image, fit_macenko(image.reshape(-1, 3), WHITE)).astype(int) for image in images
    )
    assert np.abs(a - b).mean() < 3 < np.abs(images[0].astype(int) - images[1]).mean() / 5


def test_a_region_is_estimated_from_alone():
    both = np.hstack([np.tile(paint(s, amounts()), (4, 4, 1)) for s in (H_AND_E, H_DAB)])
    both[:40] = 255
    assert separate_stains(both, region=(490, 0, 470, 400)).stains.names[1] == "DAB"
    assert separate_stains(both, region=(0, 0, 470, 400)).stains.names[1] == "eosin"


def test_stains_read_back_unchanged_and_bad_files_name_the_cause(tmp_path):
    path = tmp_path / "s.json"
    OTHER_LAB.save(path)
    assert Stains.load(path) == OTHER_LAB
    good = json.loads(path.read_text())
    path.write_text(json.dumps(good), encoding="utf-16")
    assert Stains.load(path) == OTHER_LAB
    for change, cause in [
        ({"format_version": 2}, "newer"),
        ({"vectors": [[1, 1, 0], [2, 2, 0]]}, "same colour"),
        ({"vectors": [[1, 1, 0], [0, 0, 0]]}, "not all zero"),
        ({"vectors": [[1, 1, 0], [0, 1, float("nan")]]}, "finite"),
        ({"format": "other"}, "not a stains file"),
    ]:
        path.write_text(json.dumps(good | change))
        with pytest.raises(HistonucleiError, match=cause):
            Stains.load(path)


def test_the_command_writes_what_the_api_computes(command, slide_file, tmp_path):
    command("stains", slide_file, "-o", tmp_path / "out", "--region", 100, 50, 700, 600)
    stains = Stains.load(tmp_path / "out/case.ome.stains.json")
    with tifffile.TiffFile(tmp_path / "out/case.ome.stains.ome.tif") as tiff:
        written = tiff.asarray()
        assert 'Name="hematoxylin"' in tiff.ome_metadata
    expected = separate_stains(slide_file, stains=stains).eosin[50:650, 100:800].compute()
    assert written.shape == (3, 600, 700)
    assert np.allclose(written[1], expected, atol=0.002)


@pytest.mark.parametrize("names", [("Hematoxylin", "DAB"), ("HAEMATOXYLIN", "dab ")])
def test_renamed_h_dab_is_normalised_as_in_lower_case(names):
    rgb = paint(H_DAB, amounts())
    assert np.array_equal(normalise(rgb, H_DAB.replace(names=names)), normalise(rgb, H_DAB))
    assert not H_DAB.replace(names=(names[0], "Eosin")).is_h_dab
