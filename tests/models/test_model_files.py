"""What is saved is what loads, from this version's files and from version 1's."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from drawings import draw_kind
from hypothesis import given
from hypothesis import strategies as st

from napari_histonuclei import HistonucleiError, load_model, predict_subtype
from napari_histonuclei.models.model_file import checksum, read_model, write_model
from napari_histonuclei.models.registry import build_model

OLD_SUBTYPE = Path(__file__).parents[1] / "version_1/models/subtype.safetensors"
LAYOUTS = {
    "as it is": lambda array: array,
    "Fortran": np.asfortranarray,
    "reversed": lambda array: array[::-1].copy()[::-1],
    "strided": lambda array: array.repeat(2, axis=-1)[..., ::2],
    "channels last": lambda array: np.moveaxis(np.moveaxis(array, 0, -1).copy(), -1, 0),
}


@given(name=st.sampled_from(["sdae", OLD_SUBTYPE]), data=st.data())
def test_a_saved_model_predicts_the_same_however_its_arrays_lay(tmp_path, name, data):
    original, path = load_model(name), tmp_path / "m.safetensors"
    weights = {
        key: LAYOUTS[data.draw(st.sampled_from(list(LAYOUTS)))](array)
        for key, array in sorted(original.weights.items())
    }
    write_model(path, original.card, weights)
    tile = draw_kind("cellular", 96, 96, 0)

    def predict(model):
        return (
            model.classify(tile, 8, "cpu") if name == "sdae" else model.classify(tile[None], "cpu")
        )

    expected = predict(original)
    assert np.isfinite(expected).all()
    for model in (build_model(original.card, weights), load_model(path)):
        assert model.fingerprint == original.fingerprint
        assert np.array_equal(predict(model), expected)


def write_version_1(path, edit=lambda text: text, intended=None, written=None):
    """The release's subtype model, with an edited card and more arrays."""
    with safetensors.safe_open(OLD_SUBTYPE, "numpy") as file:
        metadata = file.metadata()
    weights, card = safetensors.numpy.load_file(OLD_SUBTYPE), edit(metadata["card"])
    metadata |= {"card": card, "sha256": checksum(weights | (intended or {}), card)}
    safetensors.numpy.save_file(weights | (written or {}), path, metadata)
    return path


def test_arrays_that_version_1_wrote_transposed_are_recovered_only_if_the_checksum_agrees(tmp_path):
    name, true = "manifold0.geodesic", np.arange(12, dtype=np.float32).reshape(4, 3)
    as_written = true.ravel("F").reshape(4, 3)
    path = write_version_1(tmp_path / "m", intended={name: true}, written={name: as_written})
    assert np.array_equal(read_model(path)[1][name], true)
    write_version_1(path, intended={name: true}, written={name: as_written + 1})
    with pytest.raises(HistonucleiError, match="damaged"):
        read_model(path)


def test_a_version_1_model_stops_saying_benign_and_keeps_its_other_answers(tmp_path):
    path = write_version_1(tmp_path / "m", lambda card: card.replace("fibrous", "Benign"))
    load_model(path).save(tmp_path / "saved again")
    for file in (path, tmp_path / "saved again"):
        said = [
            predict_subtype(draw_kind(kind, 96, 96, 99), file, mpp=0.5).prediction[0]
            for kind in ("cellular", "fibrous")
        ]
        assert said == ["cellular", "undetermined"]
        assert "no longer answers Benign" in load_model(file).card.describe()


def test_a_version_1_card_gains_its_baseline_and_an_incomplete_one_is_refused(tmp_path):
    assert "against 50.0% for always choosing" in load_model(OLD_SUBTYPE).card.describe()
    path = write_version_1(
        tmp_path / "m", lambda card: json.dumps(json.loads(card) | {"settings": {}})
    )
    with pytest.raises(HistonucleiError, match="unusable card"):
        load_model(path)


@pytest.mark.parametrize("name", ["sdae", "colorectal", "breast"])
def test_bundled_classifiers_give_a_baseline_beside_every_accuracy(name):
    text = load_model(name).card.describe()
    assert "for always choosing the commonest class" in text
    assert "not recorded" not in text
