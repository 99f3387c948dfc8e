"""The stacked denoising autoencoder."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit
from sklearn.linear_model import LinearRegression

from napari_histonuclei import load_model
from napari_histonuclei.models.autoencoder import Plan, StackFit
from napari_histonuclei.models.dense import dense_logits


@given(step=st.integers(1, 20))
def test_convolutions_equal_the_network_patch_by_patch(rgb, step):
    model, piece = load_model("sdae"), rgb[300:350, 400:470].copy()
    patches = sliding_window_view(piece, (15, 15), axis=(0, 1))[::step, ::step]
    expected = model.predict(patches.reshape(-1, 3, 15, 15)).T.reshape(2, *patches.shape[:2])
    assert np.allclose(model.classify(piece, step, "cpu"), expected, atol=1e-4)


SHAPES = np.random.default_rng(0).random((3, 40), np.float32)


def fit(**plan):
    """The weights after fitting on three noiseless shapes, and every step's report."""
    rng, reports = np.random.default_rng(0), []

    def draw(count):
        labels = rng.integers(3, size=count)
        return SHAPES[labels], labels

    stack = StackFit(Plan(sizes=(16,), rate=0.02, **plan), 3)
    return stack.run(lambda n: draw(n)[0], draw, lambda *step: reports.append(step)), reports


def code(weights, inputs):
    return expit(inputs @ weights["hidden1.weight"].T + weights["hidden1.bias"])


@pytest.mark.parametrize("optimiser", ["adam", "lbfgs"])
def test_pretraining_learns_a_sparse_code_that_rebuilds_noisy_inputs(optimiser):
    rng = np.random.default_rng(1)
    clean = SHAPES[rng.integers(3, size=600)]
    noisy = clean + rng.normal(0, Plan.noise_variance**0.5, clean.shape)

    def activity_and_error(**plan):
        hidden = code(fit(optimiser=optimiser, tuning_steps=0, **plan)[0], noisy)
        decoder = LinearRegression().fit(hidden[:300], clean[:300])
        return hidden.mean(), np.mean((decoder.predict(hidden[300:]) - clean[300:]) ** 2)

    activity, error = activity_and_error(pretraining_steps=400)
    assert activity == pytest.approx(Plan.sparsity, abs=0.02)
    assert activity_and_error(pretraining_steps=400, sparsity_weight=0)[0] > 2 * Plan.sparsity
    assert error < 0.7 * activity_and_error(pretraining_steps=0)[1]


@pytest.mark.parametrize("optimiser", ["adam", "lbfgs"])
def test_tuning_classifies_and_progress_reaches_its_end(optimiser):
    weights, reports = fit(optimiser=optimiser, pretraining_steps=50, tuning_steps=200)
    assert dense_logits(weights, SHAPES, 1, "sigmoid").argmax(axis=1).tolist() == [0, 1, 2]
    assert [step for step, _, _ in reports] == list(range(1, reports[0][1] + 1))
