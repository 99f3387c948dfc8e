"""The parts of the published subtype methods."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from napari_histonuclei.models.subtype import cdbn_layers
from napari_histonuclei.models.subtype.dca import fit_dca
from napari_histonuclei.models.subtype.isomap import fit_isomap, place
from napari_histonuclei.models.subtype.method import MethodOptions, TrainingSet, new_method


def stripes(count, angle, seed):
    """Gratings of random phase, with zero mean and about unit variance."""
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:40, :40]
    wave = (x * np.cos(angle) + y * np.sin(angle)) * 2 * np.pi / 6
    images = 1.3 * np.sin(wave + rng.uniform(0, 7, (count, 1, 1, 1)))
    return torch.tensor(images + rng.normal(0, 0.3, images.shape), dtype=torch.float32)


def test_an_rbm_learns_sparse_filters_that_rebuild_only_what_it_was_shown():
    random = torch.Generator().manual_seed(0)
    weight, bias = cdbn_layers.fit_layer(stripes(32, 0.5, 0), 0, random, lambda _: None)

    def activity_and_error(images):
        hidden = cdbn_layers.hidden_probabilities(torch.conv2d(images, weight, bias))
        inner = np.s_[..., 10:29, 10:29]
        error = torch.conv_transpose2d(hidden, weight)[inner] - images[inner]
        return float(hidden.mean()), float(error.square().mean())

    activity, error = activity_and_error(stripes(8, 0.5, 1))
    assert 0.01 < activity < 0.06
    assert error < 0.25
    assert activity_and_error(stripes(8, 2.1, 1))[1] > 0.8


@pytest.mark.parametrize("name", ["cdbn", "manifold-hash"])
def test_a_method_tells_textures_apart_that_have_the_same_colours(name, monkeypatch):
    monkeypatch.setattr(cdbn_layers, "_STEPS", (40, 10, 10))
    rng, labels = np.random.default_rng(0), np.arange(48) % 2
    colours = np.linspace([85, 55, 140], [230, 170, 205], 96 * 96).astype(np.uint8)

    def tile(grain):
        field = gaussian_filter(rng.normal(size=(96, 96)), grain).ravel()
        return colours[field.argsort().argsort()].reshape(96, 96, 3)

    method = new_method(name, MethodOptions(), "cpu")
    prepared = method.prepare(np.array([tile((1.5, 2.2)[label]) for label in labels]))
    everything = TrainingSet(prepared, labels, np.arange(48), np.ones(48), 2, 0, lambda _: None)
    weights, _ = method.fit(everything.select(np.arange(48) < 24))
    called = method.score(weights, prepared[24:]).scores.argmax(axis=1)
    assert np.mean(called == labels[24:]) > 0.9


def test_at_most_one_unit_of_a_pooling_block_is_on():
    signal = torch.tensor([[0.0, 1.0], [2.0, -1.0]]).expand(4000, 1, 2, 2)
    probabilities = cdbn_layers.hidden_probabilities(signal)
    assert torch.allclose(probabilities, signal.exp() / (1 + signal[0].exp().sum()))
    states = cdbn_layers.sample_hidden(probabilities, torch.Generator().manual_seed(0))
    assert states.sum(dim=(2, 3)).max() == 1
    assert torch.allclose(states.mean(dim=0), probabilities[0], atol=0.03)


def test_isomap_unrolls_a_spiral_and_places_new_points_on_it():
    def spiral(angle):
        return np.float32(angle[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]))

    weights = fit_isomap(spiral(np.random.default_rng(0).permutation(np.linspace(3, 12, 300))), "m")
    angle = np.linspace(3.5, 11.5, 30)
    assert abs(np.corrcoef(place(weights, "m", spiral(angle))[:, 0], angle**2)[0, 1]) > 0.999


def test_after_dca_a_feature_correlates_only_with_its_partner():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=500)
    sets = [rng.normal(size=(4, width))[labels] + rng.normal(size=(500, width)) for width in (6, 9)]
    first, second = (one - one.mean(axis=0) for one in sets)
    left, right = fit_dca(first, second, labels)
    assert np.allclose((first @ left).T @ (second @ right) / 500, np.eye(3), atol=1e-6)
