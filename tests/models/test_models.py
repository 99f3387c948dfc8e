import pickle

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from napari_histonuclei import HistonucleiError, load_model
from napari_histonuclei.models import model_file
from napari_histonuclei.models.detection.architecture import FLARE
from napari_histonuclei.models.detection.network import TorchRunner
from napari_histonuclei.models.detection.onnx_runner import OnnxRunner
from napari_histonuclei.models.detection.peaks import find_peaks
from napari_histonuclei.slides.synthetic import GLASS
from napari_histonuclei.stains.density import density_table


def test_the_8_bit_network_agrees_with_pytorch(rgb):
    model, table = load_model("cnn"), density_table(GLASS, flare=FLARE)
    runners = (
        OnnxRunner(model.layers, model.weights),
        TorchRunner(model.layers, model.weights, "cpu"),
    )
    quick, exact = (1 / (1 + np.exp(-run(rgb.copy(), table))) for run in runners)
    assert exact.max() > 0.5
    assert np.abs(quick - exact).mean() < 0.005
    assert np.abs(quick - exact).max() < 0.12


def test_peaks_are_placed_between_pixels_and_a_flat_top_is_one_peak():
    y, x = np.mgrid[:30, :40]
    response = np.exp(-((x - 12.3) ** 2 + (y - 20.6) ** 2) / 8).astype(np.float32)
    response[5:8, 30:33] = 0.5
    xy, heights = find_peaks(response, floor=0.2, radius=2.5)
    assert len(heights) == 2
    assert np.allclose(xy[1], [12.3, 20.6], atol=0.05)


def test_a_model_file_reads_back_unchanged(tmp_path):
    model = load_model("cnn").with_card(name="=mine <b>", parent="cnn")
    model.save(tmp_path / "m.safetensors")
    loaded = load_model(tmp_path / "m.safetensors")
    assert (loaded.card, loaded.fingerprint) == (model.card, model.fingerprint)
    assert [path.name for path in tmp_path.iterdir()] == ["m.safetensors"]


@given(place=st.floats(0, 0.999) | st.floats(0, 0.01), truncate=st.booleans())
def test_a_damaged_model_is_refused(tmp_path, place, truncate):
    path = tmp_path / "m.safetensors"
    load_model("cnn").save(path)
    content = bytearray(path.read_bytes())
    at = int(place * len(content))
    content[at] ^= 0x15
    path.write_bytes(content[:at] if truncate else content)
    with pytest.raises(HistonucleiError):
        load_model(path)


def test_foreign_and_newer_models_are_refused_without_running_anything(tmp_path, monkeypatch):
    class MakesAFile:
        def __reduce__(self):
            return (open, (str(tmp_path / "ran"), "w"))

    (tmp_path / "pickle").write_bytes(pickle.dumps(MakesAFile()))
    safetensors.numpy.save_file({"w": np.zeros(3, np.float32)}, tmp_path / "foreign")
    model = load_model("cnn")
    model_file.write_model(tmp_path / "misfit", model.card, {"w": np.zeros(3, np.float32)})
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 99)
        model.save(tmp_path / "newer")
    for name, cause in {
        "pickle": "not a model",
        "foreign": "not a napari",
        "misfit": "do not fit",
        "newer": "newer",
    }.items():
        with pytest.raises(HistonucleiError, match=cause):
            load_model(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["cnn", "cnn-breast", "log-cnn", "sdae", "colorectal", "breast"])
def test_bundled_cards_credit_their_data(name):
    card = load_model(name).card
    assert card.licence
    assert card.accuracy
    assert all(data.credit and data.licence for data in card.training_data)
