"""The parts of the published subtype methods."""

import numpy as np

from napari_histonuclei.models.subtype import cdbn_layers
from napari_histonuclei.models.subtype.dca import fit_dca
from napari_histonuclei.models.subtype.isomap import fit_isomap, place


def test_at_most_one_unit_of_a_pooling_block_is_on():
    import torch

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
