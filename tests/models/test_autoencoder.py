"""The stacked denoising autoencoder."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from napari_histonuclei import load_model
from napari_histonuclei.models.autoencoder import Plan, StackFit
from napari_histonuclei.models.dense import dense_logits


@given(step=st.integers(1, 20))
def test_convolutions_equal_the_network_patch_by_patch(rgb, step):
    model, piece = load_model("sdae"), rgb[300:350, 400:470].copy()
    patches = sliding_window_view(piece, (15, 15), axis=(0, 1))[::step, ::step]
    expected = model.predict(patches.reshape(-1, 3, 15, 15)).T.reshape(2, *patches.shape[:2])
    assert np.allclose(model.classify(piece, step, "cpu"), expected, atol=1e-4)


@pytest.mark.parametrize("optimiser", ["adam", "lbfgs"])
def test_pretraining_rebuilds_sparsely_and_tuning_classifies(optimiser):
    rng = np.random.default_rng(0)
    shapes = rng.random((3, 40), np.float32)

    def draw(count):
        labels = rng.integers(3, size=count)
        return shapes[labels], labels

    losses = []
    plan = Plan(
        sizes=(16,), optimiser=optimiser, pretraining_steps=400, tuning_steps=200, rate=0.02
    )
    weights = StackFit(plan, 3).run(lambda n: draw(n)[0], draw, lambda *step: losses.append(step))
    rebuilding = [loss for step, steps, loss in losses if step < 0.6 * steps]
    assert rebuilding[-1] < rebuilding[0] / 2
    assert losses[-1][0] == losses[-1][1]
    assert dense_logits(weights, shapes, 1, "sigmoid").argmax(axis=1).tolist() == [0, 1, 2]
