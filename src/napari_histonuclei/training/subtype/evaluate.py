"""Measure a trained subtype model on other cases."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...analyses.subtype.tiles import tile_scale
from ...core.classes import NO_CLASS, find_class
from ...core.errors import HistonucleiError
from ...models.subtype.model import SubtypeModel, assess
from .calibrate import Scoresheet
from .cases import Case, check_cases
from .report import Report, judge
from .tiles import prepare_tiles
from .train import StageProgress, number_patients, patient_marks, seen_marks


def evaluate_subtype(
    model: SubtypeModel,
    cases: Sequence[Case],
    *,
    device: str = "cpu",
    progress: StageProgress = lambda *_: None,
) -> tuple[Report | None, list[str]]:
    """A report and notes. Patients with an image that the model trained on are left out, and if
    that is all of them there is no report."""
    cases, notes = check_cases(cases, partial(progress, "Checking the images"))
    if not cases:
        raise HistonucleiError(" ".join(["None of the images can be used.", *notes[:3]]))
    seen = {*map(tuple, model.weights["seen"].tolist())}
    patients = number_patients(cases)
    known = np.isin(patients, patients[[tuple(m) in seen for m in seen_marks(cases).tolist()]])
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
    owners, prepared, looks = prepare_tiles(cases, method, settings, reading, scale_of)
    usable, images = np.unique(owners, return_inverse=True)
    cases = [cases[index] for index in usable]
    labels = np.array([find_class(targets, case.label) for case in cases])
    scored = assess(method, model.weights, prepared, looks)
    sheet = Scoresheet(labels, number_patients(cases), images, *scored)
    outcomes = judge(
        sheet, calibration, card.classes, votes=model.votes, commonness=settings.commonness
    )
    how = f"On {len(cases):,} images that it was not trained on"
    if all(case.patient for case in cases):
        people, trained = {case.patient for case in cases}, model.weights.get("patients", [-1])
        how += f", from {len(people)} patients"
        if (alike := np.isin(patient_marks(people, len(trained)), trained).sum()) > len(
            people
        ) / 10:
            how += (
                f". About {alike} of them have the names of its training patients: if they are the "
                "same people, these figures flatter it"
            )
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
