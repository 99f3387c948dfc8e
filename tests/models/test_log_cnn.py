import numpy as np
import pandas as pd
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from napari_histonuclei import detect_nuclei, load_model
from napari_histonuclei.models.conv_stack import run_stack, torch_runner
from napari_histonuclei.models.detection.log_cnn import DENSE_STAGES, TABLE_I, WINDOW, window_input
from napari_histonuclei.stains.vectors import H_AND_E
from napari_histonuclei.training.detection.metrics import score_points


def test_shared_convolutions_equal_the_papers_network_window_by_window(rgb):
    model = load_model("log-cnn")
    inputs = window_input(rgb[300:370, 400:478], H_AND_E, "log")
    windows = sliding_window_view(inputs[..., 0], (WINDOW, WINDOW))[::2, ::2]
    weights = {name: torch.tensor(array) for name, array in model.weights.items()}
    one_by_one = run_stack(TABLE_I, weights, torch.tensor(windows.reshape(-1, 1, WINDOW, WINDOW)))
    assert one_by_one.shape[1:] == (2, 1, 1)
    expected = (one_by_one[:, 1] - one_by_one[:, 0]).reshape(windows.shape[:2]).numpy()
    assert np.ptp(expected) > 2
    assert np.allclose(model.logits(inputs), expected, atol=1e-3)
    other, nucleus = torch_runner(DENSE_STAGES, model.weights, "cpu")(inputs.transpose(2, 0, 1))
    assert np.allclose(nucleus - other, expected, atol=1e-3)


def test_it_finds_the_known_nuclei_whatever_the_tiles(drawn):
    rgb, centres = drawn
    whole, tiled = (
        detect_nuclei(rgb, mpp=0.5, model="log-cnn", region=(350, 250, 260, 220), tile_size=size)
        for size in (384, 104)
    )
    pd.testing.assert_frame_equal(whole, tiled, atol=0.011, rtol=0)
    inside = ((centres >= [350, 250]) & (centres < [610, 470])).all(axis=1)
    assert score_points(whole[["x", "y"]].to_numpy(), centres[inside], mpp=0.5).f1 > 0.9


@pytest.mark.parametrize(
    ("options", "seen", "channels", "parent"),
    [
        (("--from", "log-cnn"), "log", 1, "log-cnn"),
        (("--method", "log-cnn", "--input", "rgb"), "rgb", 3, None),
        (("--method", "log-cnn", "--input", "nuclear", "--no-bootstrap"), "nuclear", 1, None),
    ],
)
def test_it_trains_on_each_input_and_retrains(
    command, drawn, tmp_path, options, seen, channels, parent
):
    rgb, centres = drawn
    for part in ("images", "points"):
        (tmp_path / part).mkdir()
    Image.fromarray(rgb[300:428, 400:528]).save(tmp_path / "images/a.png")
    points = pd.DataFrame(centres - [400, 300], columns=["x", "y"])
    points.query("0 <= x < 128 and 0 <= y < 128").to_csv(tmp_path / "points/a.csv", index=False)
    (tmp_path / "index.csv").write_text("id,mpp\na,0.5\n")
    file = tmp_path / "m.safetensors"
    command("train", "detector", tmp_path, "-o", file, "--steps", 4, *options)
    model = load_model(file)
    assert (model.card.kind, model.settings.input, model.card.parent) == ("log-cnn", seen, parent)
    assert model.weights["first.weight"].shape == (256, channels, 24, 24)
    assert model.fingerprint != load_model("log-cnn").fingerprint
