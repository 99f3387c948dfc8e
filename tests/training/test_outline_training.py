import numpy as np
import pytest
import torch
from skimage.measure import label

from napari_histonuclei.core.rays import RAY_UNIT_UM
from napari_histonuclei.models.card import ModelCard
from napari_histonuclei.models.outlines.network import OutlineNetwork
from napari_histonuclei.models.outlines.onnx_runner import compile_network
from napari_histonuclei.models.outlines.outliner import Outliner
from napari_histonuclei.slides.synthetic import GLASS, synthetic_tissue
from napari_histonuclei.training.outlines.examples import OutlinedImage
from napari_histonuclei.training.outlines.metrics import score_labels
from napari_histonuclei.training.outlines.train import draw_pool, fit_outlines


def test_the_network_learns_sizes_and_its_eight_bit_form_agrees_with_it():
    rgb, centres = synthetic_tissue(400, 400, mpp=0.3, glass=False)
    labels = label(rgb[..., 0] < 145).astype(np.uint16)
    areas = np.bincount(labels.ravel())
    radii = np.sqrt(areas[labels[tuple(centres.astype(int).T[::-1])]] / np.pi)
    image = OutlinedImage(0.3, rgb, GLASS, labels, centres, radii, areas < 1000, centres)
    torch.manual_seed(0)
    network = OutlineNetwork()
    losses = list(fit_outlines(network, [image], np.ones(1), steps=30))
    assert np.mean(losses[-5:]) < 0.75 * losses[0]

    samples = draw_pool(np.random.default_rng(1), [image], np.ones(1), 200).inputs
    weights = network.export(samples)
    expected = network(torch.from_numpy(samples).float()).detach().numpy()
    assert np.abs(compile_network(weights)(samples) - expected)[..., 0].mean() < 0.02

    outliner = Outliner(ModelCard(name="new", kind="rays", mpp=0.5), weights)
    rgb, centres = synthetic_tissue(200, 200, glass=False, seed=1)
    lengths_um = outliner.propose(rgb, GLASS, centres, centres).rays * RAY_UNIT_UM
    assert 2 < lengths_um.mean() < 4.5


def test_panoptic_quality_counts_misses_and_false_outlines_against_the_overlap():
    true = np.array([[1, 1, 1, 1, 0, 2, 2, 0, 0]])
    found = np.array([[7, 7, 7, 0, 0, 0, 3, 3, 0]])
    score = score_labels(found, true, mpp=2)
    assert score.panoptic_quality == pytest.approx(0.5 * 0.75)
    assert score.areas.tolist() == [[12, 16]]
