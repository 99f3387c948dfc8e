from dataclasses import replace

import numpy as np
import pytest
import shapely
from drawn_labels import as_edits, labelled, named, only, unnamed

from napari_histonuclei import HistonucleiError, load_model
from napari_histonuclei.training.datasets import NOT_NUCLEUS, write_dataset
from napari_histonuclei.training.detection.evaluation import class_scores, predict, score
from napari_histonuclei.training.detection.metrics import match_points
from napari_histonuclei.training.detection.retraining import keep_back, retrain


def found_by(model, image, threshold=None):
    found = predict(model, [image])[0].candidates
    return found.select(found.score >= (threshold or model.card.threshold))


def calls(model, image):
    """Give the class that a model calls each true nucleus, or '' if it misses it."""
    found = found_by(model, image)
    names = np.append(np.array(model.card.classes)[found.label], "")
    return names[match_points(image.xy, found.xy, 6)]


def f1(model, image):
    return score(predict(model, [image]), model.card.threshold).f1


@pytest.fixture(scope="module")
def sorter():
    """A model that tells dark nuclei from pale ones, but not perfectly."""
    clicks = as_edits(only(labelled(20), np.s_[:12]))
    return retrain(load_model("cnn"), [clicks], name="sorter").detector


def test_a_few_clicks_teach_classes_and_leave_detection_exactly_as_it_was(sorter):
    image = labelled(21)
    assert sorter.card.classes == ("dark", "pale")
    assert (calls(sorter, image) == image.classes).mean() > 0.7
    assert np.allclose(found_by(sorter, image).xy, found_by(load_model("cnn"), image).xy, atol=0.02)


@pytest.mark.slow
def test_checked_fields_are_learned_and_judged_on_fields_that_it_never_saw():
    images = [labelled(seed, "one patient") for seed in range(8)]
    images = [unnamed(only(image, image.classes == "pale")) for image in images]
    outcome = retrain(load_model("cnn"), images, name="pale only", steps=120)
    tally = outcome.on_test.detection
    assert tally.after.precision > tally.before.precision + 0.08
    assert outcome.no_worse
    words = outcome.describe()
    assert f"False nuclei: {tally.false_before} before, {tally.false_after} now" in words
    assert "mistakes fewer (95% interval" in words
    assert "F1" not in words
    assert "F1" in outcome.details()
    assert outcome.detector.card.parent == "cnn"
    assert len(outcome.detector.card.seen_fields) == 6
    # The next round cannot be tested on what this one learned from.
    assert keep_back(images, outcome.detector.card.seen_fields) == keep_back(images, ())


def test_a_model_that_does_worse_on_the_fields_kept_back_is_not_offered():
    images = [unnamed(labelled(seed)) for seed in range(4)]
    kept = keep_back(images, ())
    carelessly_checked = [i if i in kept else only(i, i.xy[:, 0] < 100) for i in images]
    outcome = retrain(load_model("cnn"), carelessly_checked, name="careless", steps=60)
    assert not outcome.no_worse
    assert outcome.describe().startswith("It is worse than cnn at: finding nuclei.")


def test_the_parent_is_judged_at_the_users_threshold(command, tmp_path):
    parent, images = load_model("cnn"), [unnamed(labelled(seed)) for seed in range(8)]
    high = round(float(np.median(found_by(parent, images[0]).score)), 2)
    # The user finds nothing wrong at that threshold, and checks four fields as they are.
    for index, image in enumerate(images):
        xy = found_by(parent, image, high).xy
        images[index] = replace(only(image, np.s_[: len(xy)]), xy=xy)
    outcome = retrain(parent, images, name="strict", threshold=high)
    assert outcome.on_test.detection.mistakes_before == 0
    assert outcome.detector.card.threshold == high
    assert not outcome.no_worse
    assert "already agrees with your corrections" in outcome.describe()

    write_dataset(images, tmp_path / "data")
    options = ("--from", "cnn", "--threshold", high, "-o", tmp_path / "m")
    assert "already agrees" in command("train", "detector", tmp_path / "data", *options)
    assert load_model(tmp_path / "m").card.threshold == high


def test_fixing_classes_rightly_makes_them_better_on_that_image(sorter):
    image = labelled(22)
    before = calls(sorter, image)
    wrong = np.flatnonzero((before != image.classes) & (before != ""))
    outcome = retrain(sorter, [as_edits(only(image, wrong[:20]))], name="fixed")
    assert (calls(outcome.detector, image) == image.classes).sum() > (before == image.classes).sum()
    assert f1(outcome.detector, image) == f1(sorter, image)
    assert outcome.no_worse


def test_adding_missed_nuclei_never_makes_that_image_worse():
    image, parent = unnamed(labelled(0)), load_model("cnn")
    parent = parent.with_card(threshold=float(np.median(found_by(parent, image).score)))
    missed = match_points(image.xy, found_by(parent, image).xy, 6) < 0
    added = as_edits(only(image, np.flatnonzero(missed)[:20]))
    assert f1(retrain(parent, [added], name="added").detector, image) >= f1(parent, image)


def test_deletions_that_would_take_other_nuclei_with_them_are_not_learned():
    image, parent = unnamed(labelled(0)), load_model("cnn")
    like_any_other = as_edits(only(image, np.s_[::5]), NOT_NUCLEUS)
    outcome = retrain(parent, [like_any_other], name="deleted")
    lost = len(found_by(parent, image).xy) - len(found_by(outcome.detector, image).xy)
    assert lost <= 2 * outcome.on_training.detection.gain


def test_log_cnn_stays_as_it_was_if_scattered_edits_do_not_make_up_for_what_they_change():
    image = unnamed(labelled(0))
    corner = replace(only(image, (image.xy < 90).all(axis=1)), picture=image.picture[:96, :96])
    edit = as_edits(only(corner, [0]), NOT_NUCLEUS)
    outcome = retrain(load_model("log-cnn"), [edit], name="edited", steps=2)
    assert outcome.on_training.detection.is_safe
    assert not outcome.whole_network


@pytest.mark.parametrize("steps", [None, 40], ids=["the last layer", "every layer"])
def test_checked_fields_of_one_class_leave_the_others_alive(sorter, steps):
    images = [named(labelled(seed), "pale") for seed in range(4)]
    outcome = retrain(sorter, images, name="all pale", steps=steps)
    others = [labelled(seed) for seed in (9, 10, 11)]
    dark_before, dark_after = (
        sum((calls(model, other) == "dark").sum() for other in others)
        for model in (sorter, outcome.detector)
    )
    assert dark_after > 0.5 * dark_before > 0
    assert "It had no examples of: dark." in outcome.describe()


def test_edits_that_name_one_new_class_keep_the_parents_classes():
    parent, image = load_model("cnn-breast"), labelled(0)
    outcome = retrain(parent, [as_edits(named(only(image, [0, 1, 2]), "mitosis"))], name="more")
    assert outcome.detector.card.classes == (*parent.card.classes, "mitosis")
    assert (calls(outcome.detector, image) != calls(parent, image)).sum() <= 6
    assert "no examples of: lymphocyte, stroma, tumour" in outcome.describe()


def test_a_class_that_gets_clearly_worse_on_the_fields_kept_back_is_named(sorter):
    images = [labelled(seed) for seed in range(4)]
    kept = keep_back(images, ())
    swapped = [
        i if i in kept else replace(i, classes=np.where(i.classes == "dark", "pale", "dark"))
        for i in images
    ]
    outcome = retrain(sorter, swapped, name="swapped", steps=40)
    assert not outcome.no_worse
    assert "dark, pale" in outcome.describe().splitlines()[0]


def test_too_few_fields_give_no_test(command, tmp_path):
    write_dataset([labelled(0)], tmp_path / "data")
    options = ("--from", "cnn", "-o", tmp_path / "m", "--steps", 3)
    assert "too few" in command("train", "detector", tmp_path / "data", *options)
    assert load_model(tmp_path / "m").card.classes == ("dark", "pale")


def test_what_cannot_be_retrained_is_refused():
    with pytest.raises(HistonucleiError, match="no weights"):
        retrain(load_model("log"), [labelled(0)], name="x")
    with pytest.raises(HistonucleiError, match="nothing to learn"):
        retrain(load_model("cnn"), [as_edits(only(labelled(0), np.s_[:0]))], name="x")
    with pytest.raises(HistonucleiError, match="threshold must be"):
        retrain(load_model("cnn"), [labelled(0)], name="x", threshold=0)


@pytest.mark.slow
def test_classes_are_learned_from_checked_fields_even_if_some_have_none():
    images = [labelled(0), labelled(1), unnamed(labelled(3))]
    model = retrain(load_model("cnn"), images, name="classes", steps=120).detector
    predictions, threshold = predict(model, [labelled(8), labelled(9)]), model.card.threshold
    assert score(predictions, threshold).f1 > 0.95
    by_class = class_scores(predictions, threshold, model.card.classes)
    assert min(one.f1 for one in by_class.values()) > 0.7


def test_unchecked_tissue_is_not_learned_as_background():
    image = unnamed(labelled(0))
    part = replace(only(image, image.xy[:, 0] < 110), checked=shapely.box(-1, -1, 110, 300))
    outcome = retrain(load_model("cnn"), [part], name="part", steps=60)
    assert outcome.whole_network
    model = outcome.detector
    assert score(predict(model, [image]), model.card.threshold).recall > 0.93
