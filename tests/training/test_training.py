import json
from dataclasses import replace

import numpy as np
import pytest
import shapely

from napari_histonuclei import HistonucleiError, load_model, open_slide
from napari_histonuclei.slides.synthetic import synthetic_tissue
from napari_histonuclei.study import edits
from napari_histonuclei.study.document import SlideWork
from napari_histonuclei.study.marks import positions
from napari_histonuclei.training.datasets import (
    NUCLEUS,
    LabelledImage,
    hold_out_patients,
    read_dataset,
    without_test_patients,
    write_dataset,
)
from napari_histonuclei.training.detection.bootstrap import find_mistakes
from napari_histonuclei.training.detection.crops import CropSampler, load_example
from napari_histonuclei.training.detection.evaluation import class_scores, predict, score
from napari_histonuclei.training.detection.fields import field_at, labelled_fields, workspace_fields
from napari_histonuclei.training.detection.metrics import score_points
from napari_histonuclei.training.detection.next_field import next_field
from napari_histonuclei.training.detection.retraining import fine_tune, keep_back, retrain


def labelled(seed, patient=None):
    """A drawn image whose nuclei are named after how dark they are."""
    rgb, xy = synthetic_tissue(320, 288, seed=seed, glass=False)
    dark = rgb[(*np.rint(xy).astype(int).T[::-1], 0)] < 75
    status = np.full(len(xy), NUCLEUS)
    return LabelledImage(
        "drawn",
        f"i{seed}",
        patient or f"p{seed}",
        "",
        rgb,
        0.5,
        xy,
        np.where(dark, "dark", "pale"),
        status,
    )


def unnamed(image):
    return replace(image, classes=np.full(len(image.xy), ""))


def only_pale(image):
    pale = image.classes == "pale"
    return unnamed(replace(image, xy=image.xy[pale], status=image.status[pale]))


def test_matching_is_one_to_one_within_three_microns():
    true = np.array([[0, 0], [10, 0], [100, 0], [200, 0]], float)
    detected = np.array([[4.9, 0], [-6, 0], [100, 1], [100, -1], [206.1, 0]])
    result = score_points(detected, true, mpp=0.5)
    assert (result.precision, result.recall, result.over_detected) == (3 / 5, 3 / 4, 1 / 4)
    assert (
        score_points(detected[:0], true, mpp=0.5).f1
        == score_points(detected, true[:0], mpp=0.5).f1
        == 0
    )
    assert score_points(detected, true, mpp=0.5, within=shapely.box(-1, -1, 50, 1)).f1 == 1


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


def test_a_detector_trains_from_points_alone_by_command(command, tmp_path):
    write_dataset([unnamed(labelled(seed)) for seed in range(4)], tmp_path / "train")
    write_dataset([labelled(9)], tmp_path / "test")
    model = tmp_path / "new.safetensors"
    assert "1 held-out patients" in command(
        "train", "detector", tmp_path / "train", "-o", model, "--steps", 100
    )
    result = json.loads(command("evaluate", model, tmp_path / "test", "--json"))
    assert result["f1"] > 0.85
    assert {"precision", "recall", "over_detected"} < set(result)
    assert "already exists" in command(
        "train", "detector", tmp_path / "train", "-o", model, status=1
    )


def test_retraining_learns_the_corrections_and_reports_on_fields_it_never_saw():
    images = [only_pale(labelled(seed, "one patient")) for seed in range(8)]
    outcome = retrain(load_model("cnn"), images, name="pale only", steps=120)
    before, after = outcome.comparison
    assert after.precision > before.precision + 0.08
    assert outcome.no_worse
    assert outcome.detector.card.parent == "cnn"
    assert len(outcome.detector.card.seen_fields) == 6
    # The next round cannot be tested on what this one learned from.
    assert keep_back(images, outcome.detector.card.seen_fields) == keep_back(images, ())


def test_too_few_fields_give_no_verdict_and_no_offer(command, tmp_path):
    write_dataset([labelled(0)], tmp_path / "data")
    output = command(
        "train", "detector", tmp_path / "data", "--from", "cnn", "-o", tmp_path / "m", "--steps", 3
    )
    assert "too few" in output
    assert load_model(tmp_path / "m").card.classes == ("dark", "pale")
    with pytest.raises(HistonucleiError, match="no weights"):
        retrain(load_model("log"), [labelled(0)], name="x")


def test_classes_are_learned_while_unclassified_points_still_train_detection():
    images = [labelled(0), labelled(1), labelled(2), unnamed(labelled(3))]
    model = fine_tune(load_model("cnn"), images, name="classes", steps=120)
    predictions = predict(model, [labelled(8), labelled(9)])
    assert score(predictions, model.card.threshold).f1 > 0.95
    assert (
        min(
            one.f1
            for one in class_scores(predictions, model.card.threshold, model.card.classes).values()
        )
        > 0.7
    )


def test_outside_checked_fields_only_explicit_edits_teach(work):
    table = work.table
    added, deleted = table.select((300, 300, 480, 480))[[0, -1], None]
    work.apply(edits.move(table, added, positions(added) + 0.5))
    work.apply(edits.delete(table, deleted))
    work.apply(edits.check(table, field_at(work.slide, 600, 400)))
    edited, checked = (
        load_example(image, 0.5, ()) for image in labelled_fields(work.slide, work.corrections)
    )
    corner = 256 - 40
    assert edited.is_known(np.vstack([positions(added), positions(deleted)]) - corner).all()
    assert edited.known.sum() < 200
    assert np.allclose(edited.xy[edited.is_known(edited.xy)], positions(added) + 0.5 - corner)
    assert checked.known[45:290, 45:290].all()
    assert not checked.known[:30].any()
    batch = CropSampler([edited], mpp=0.5, strength=0.5, seed=0).batch(8)
    assert 0 < batch.known.mean() < 0.03


def test_unchecked_tissue_is_not_learned_as_background():
    image = unnamed(labelled(0))
    inside = image.xy[:, 0] < 110
    part = replace(
        image,
        xy=image.xy[inside],
        classes=image.classes[inside],
        status=image.status[inside],
        checked=shapely.box(-1, -1, 110, 300),
    )
    model = fine_tune(load_model("cnn"), [part], name="part")
    assert score(predict(model, [image]), model.card.threshold).recall > 0.93


def test_bootstrapping_samples_the_mistakes_more():
    image = unnamed(labelled(0))
    unmarked = load_example(
        replace(image, xy=image.xy[1:], classes=image.classes[1:], status=image.status[1:]), 0.5, ()
    )
    mistakes = find_mistakes(load_model("cnn"), [unmarked], np.random.default_rng(0), 10**6)
    assert np.linalg.norm(mistakes[:, 1:] - image.xy[0], axis=1).min() < 4
    assert len(mistakes) < 6

    sampler = CropSampler(
        [replace(unmarked, xy=np.array([[30.0, 30.0]]), label=unmarked.label[:1])],
        mpp=0.5,
        strength=0,
        seed=0,
    )
    plain = (sampler.batch(100).target.max(axis=(1, 2)) > 0.5).mean()
    sampler.mistakes = np.array([[0, 30, 30]])
    assert (sampler.batch(100).target.max(axis=(1, 2)) > 0.5).mean() > plain + 0.15


def test_an_exported_folder_trains_the_model_that_the_button_would(work, command, tmp_path):
    table = work.table
    work.apply(edits.delete(table, table.select()[:3]))
    work.apply(edits.check(table, field_at(work.slide, 600, 400)))
    images, notes = workspace_fields(work.workspace)
    assert not notes
    write_dataset(images, tmp_path / "export")
    assert "case" not in (tmp_path / "export/index.csv").read_text()
    command(
        "train",
        "detector",
        tmp_path / "export",
        "--from",
        "cnn",
        "-o",
        tmp_path / "m",
        "--steps",
        5,
    )
    assert (
        load_model(tmp_path / "m").fingerprint
        == retrain(load_model("cnn"), images, name="m", steps=5).detector.fingerprint
    )
    work.slide.path.rename(tmp_path / "moved.tif")
    assert "no longer where it was" in workspace_fields(work.workspace)[1][0]
    work.close()
    SlideWork(open_slide(tmp_path / "moved.tif"), work.workspace).close()
    assert len(workspace_fields(work.workspace)[0]) == len(images)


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


def test_next_field_goes_to_the_doubt_and_never_to_a_checked_field(work):
    table, doubtful = work.table, field_at(work.slide, 600, 400)
    for cell in table.detections.cells.values():
        xy, scores, _ = cell.candidates
        scores[:] = np.where(shapely.contains_xy(doubtful, *xy.T), table.threshold, 0.9)
    visited = []
    while field := next_field(work.slide, table):
        assert field not in visited
        visited.append(field)
        work.apply(edits.check(table, field))
    assert visited[0] == doubtful
    assert work.corrections.is_checked(table.select()).all()
