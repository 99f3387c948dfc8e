import json
from dataclasses import replace

import numpy as np
import pytest
from drawn_labels import labelled, only, unnamed

from napari_histonuclei import HistonucleiError, load_model
from napari_histonuclei.training.datasets import (
    hold_out_patients,
    read_dataset,
    without_test_patients,
    write_dataset,
)
from napari_histonuclei.training.detection.bootstrap import find_mistakes
from napari_histonuclei.training.detection.crops import CropSampler
from napari_histonuclei.training.detection.examples import load_example
from napari_histonuclei.training.detection.retraining import keep_back


def test_splits_never_share_a_patient():
    image = labelled(0)
    images = [
        replace(image, id=str(i), patient=f"p{i % 10}", split="test" if i == 3 else "")
        for i in range(30)
    ]
    training, held_out = hold_out_patients(images, 0.2)
    assert len(held_out) == 6
    assert not {i.patient for i in training} & {i.patient for i in held_out}
    assert "p3" not in {i.patient for i in without_test_patients(images)}
    assert len({i.patient for i in keep_back(images, ())}) * 3 == len(keep_back(images, ())) == 6


@pytest.mark.slow
def test_a_detector_trains_from_points_alone_by_command(command, tmp_path):
    write_dataset([unnamed(labelled(seed)) for seed in range(4)], tmp_path / "train")
    write_dataset([labelled(9)], tmp_path / "test")
    model = tmp_path / "new.safetensors"
    train = ("train", "detector", tmp_path / "train", "-o", model)
    assert "only with --from" in command(*train, "--threshold", 0.5, status=1)
    assert "1 held-out patients" in command(*train, "--steps", 100)
    result = json.loads(command("evaluate", model, tmp_path / "test", "--json"))
    assert result["f1"] > 0.85
    assert {"precision", "recall", "over_detected"} < set(result)
    assert "already exists" in command(*train, status=1)


def test_bootstrapping_finds_the_mistakes_and_samples_them_more():
    image = unnamed(labelled(0))
    one_unmarked = load_example(only(image, np.s_[1:]), 0.5, ())
    mistakes = find_mistakes(load_model("cnn"), [one_unmarked], np.random.default_rng(0), 10**6)
    assert np.linalg.norm(mistakes[:, 1:] - image.xy[0], axis=1).min() < 4
    assert len(mistakes) < 6

    one_nucleus = replace(only(image, [0]), xy=np.array([[30.0, 30.0]]))
    sampler = CropSampler([load_example(one_nucleus, 0.5, ())], mpp=0.5, strength=0, seed=0)

    def share_with_the_nucleus():
        return (sampler.batch(100).target.max(axis=(1, 2)) > 0.5).mean()

    plain = share_with_the_nucleus()
    sampler.mistakes = np.array([[0, 30, 30]])
    assert share_with_the_nucleus() > plain + 0.15


def test_the_pieces_of_an_example_hold_each_nucleus_once():
    example = load_example(labelled(0), 0.5, ())
    pieces = list(example.pieces(200))
    assert max(max(piece.rgb.shape) for piece in pieces) == 200
    assert sum(piece.in_core(piece.xy).sum() for piece in pieces) == len(example.xy)
    assert sum(piece.checked.area for piece in pieces) == example.pixels


def test_a_faulty_folder_names_the_cause(tmp_path):
    with pytest.raises(HistonucleiError, match=r"no index\.csv"):
        read_dataset(tmp_path)
    write_dataset([labelled(0)], tmp_path / "d")
    (tmp_path / "d/points/i0.csv").write_text("x,y\n5000,3\n")
    with pytest.raises(HistonucleiError, match="outside its image"):
        load_example(read_dataset(tmp_path / "d")[0], 0.5, ())
    (tmp_path / "d/images/i0.png").unlink()
    with pytest.raises(HistonucleiError, match="no file for 'i0'"):
        read_dataset(tmp_path / "d")


@pytest.mark.parametrize("name", ["cnn", "cnn-breast", "log-cnn"])
def test_a_bundled_card_leads_with_its_test_figure_and_a_baseline(name):
    card = load_model(name).card
    assert card.accuracy[0].method.startswith("Tested on")
    assert "learns nothing scores 0." in card.accuracy[0].describe()
    assert "not recorded" not in card.describe()
    for own in card.classes:
        assert f"{own.capitalize()} there, counted" in card.describe()
