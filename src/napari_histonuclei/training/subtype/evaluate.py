"""Measure a trained subtype model on other cases."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...analyses.subtype.tiles import tile_scale
from ...core.classes import NO_CLASS, find_class
from ...core.errors import HistonucleiError
from ...models.subtype.model import SubtypeModel, assess
from .calibrate import HeldOutScores
from .cases import Case, check_cases
from .outcomes import judge
from .report import Report
from .seen import image_digests, patient_digests
from .tiles import prepare_tiles
from .train import StageProgress, number_patients

#: Up to this share of strangers' names may match a training patient's digest by chance.
_CHANCE_NAMESAKES = 0.1


def _of_training_patients(model: SubtypeModel, cases: Sequence[Case]) -> NDArray[np.bool_]:
    seen = {tuple(digest) for digest in model.weights["seen"].tolist()}
    was_seen = [tuple(digest) in seen for digest in image_digests(cases).tolist()]
    patients = number_patients(cases)
    return np.isin(patients, patients[was_seen])


def _describe_test(model: SubtypeModel, cases: Sequence[Case]) -> str:
    text = f"On {len(cases):,} images that it was not trained on"
    patients = {case.patient for case in cases}
    if "" in patients:
        return text
    text += f", from {len(patients)} patients"
    trained = model.weights.get("patients")
    if trained is not None:
        namesakes = np.isin(patient_digests(patients, len(trained)), trained).sum()
        if namesakes > _CHANCE_NAMESAKES * len(patients):
            text += (
                f". About {namesakes} of them have the names of its training patients: if they "
                "are the same people, these figures flatter it"
            )
    return text


def evaluate_subtype(
    model: SubtypeModel,
    cases: Sequence[Case],
    *,
    device: str = "cpu",
    progress: StageProgress = lambda *_: None,
) -> tuple[Report | None, list[str]]:
    """Measure a model, and return a report and notes.

    Patients with an image that the model trained on are left out. If that is all of them, there is
    no report.
    """
    cases, notes = check_cases(cases, partial(progress, "Checking the images"))
    if not cases:
        raise HistonucleiError(" ".join(["None of the images can be used.", *notes[:3]]))
    known = _of_training_patients(model, cases)
    if known.any():
        notes.append(f"Left out {known.sum():,} images of patients that the model was trained on.")
    cases = [case for case, left_out in zip(cases, known, strict=True) if not left_out]
    if not cases:
        return None, notes

    card, settings = model.card, model.settings
    calibration, names = settings.calibration, {case.label for case in cases}
    # Images that are labelled only benign or malignant can still measure that.
    coarse_only = all(find_class(calibration.group_names, name) != NO_CLASS for name in names)
    targets = calibration.groups if coarse_only else card.classes
    if unknown := sorted(name for name in names if find_class(targets, name) == NO_CLASS):
        raise HistonucleiError(
            f"{card.name} has no class '{unknown[0]}'. Its classes are {', '.join(card.classes)}."
        )
    method = model.method(device, partial(progress, "Downloading the backbone"))
    scale_of = partial(tile_scale, geometry=settings, usual_mpp=card.mpp)
    reading = partial(progress, "Reading the images")
    owners, prepared, appearances = prepare_tiles(cases, method, settings, reading, scale_of)
    usable, images = np.unique(owners, return_inverse=True)
    cases = [cases[index] for index in usable]
    labels = np.array([find_class(targets, case.label) for case in cases])
    scored = assess(method, model.weights, prepared, appearances)
    held_out = HeldOutScores(labels, number_patients(cases), images, *scored)
    outcomes = judge(
        held_out, calibration, card.classes, votes=model.votes, class_counts=settings.class_counts
    )
    how = _describe_test(model, cases)
    if not coarse_only:
        return Report(outcomes, card.classes, calibration.groups, how), notes
    groups, coarser = calibration.group_names, dict(zip(card.classes, targets, strict=True))
    outcomes = [
        one._replace(
            true=groups.index(targets[one.true]),
            likeliest=one.likeliest_group,
            prediction=coarser.get(one.prediction, one.prediction),
        )
        for one in outcomes
    ]
    return Report(outcomes, tuple(groups), (), how), notes
