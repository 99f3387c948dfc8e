"""Cross-validate a subtype method by patient, calibrate it on that, and fit it on everything."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.classes import MAX_CLASSES
from ...core.errors import HistonucleiError
from ...models.card import UNKNOWN_MPP, ModelCard
from ...models.devices import choose_device
from ...models.kinds import KINDS
from ...models.subtype.calibration import UNDETERMINED, Calibration
from ...models.subtype.method import MethodOptions, new_method
from ...models.subtype.model import SubtypeModel, SubtypeSettings
from ...models.subtype.reassuring import reassuring_names
from ..datasets import without_test_patients
from .calibrate import calibrate
from .cases import Case, check_cases
from .cross_validation import Folds, Trainer
from .outcomes import Outcome, judge, reassuring_evidence
from .report import Report
from .seen import image_digests, patient_digests
from .splits import listed_folds, patient_folds
from .tiles import choose_geometry, prepare_tiles
from .wording import describe_data, describe_model, describe_test, unproven_notes

FOLDS = 5
#: Called with what is being done, the work done and the work in all.
StageProgress = Callable[[str, int, int], None]


class Trained(NamedTuple):
    model: SubtypeModel
    report: Report
    #: What was wrong with the data.
    notes: list[str]


def number_patients(cases: Sequence[Case]) -> NDArray[np.int64]:
    """Number the patients. An image whose patient is not given is a patient of its own."""
    return np.unique([case.patient or case.digest for case in cases], return_inverse=True)[1]


def _name_classes(cases: Sequence[Case]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """List the classes, and for each its group if the groups say something more."""
    pairs = sorted({(case.group, case.label) for case in cases})
    classes = tuple(label for _, label in pairs)
    if twice := {label for label in classes if classes.count(label) > 1}:
        raise HistonucleiError(f"The class '{min(twice)}' is given more than one group.")
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise HistonucleiError(
            f"Training needs 2 to {MAX_CLASSES} classes with readable images, not {len(classes)}."
        )
    if UNDETERMINED in {name.casefold() for pair in pairs for name in pair}:
        raise HistonucleiError(f"'{UNDETERMINED}' is the answer when unsure. Rename that class.")
    groups = tuple(group for group, _ in pairs)
    return classes, groups if all(groups) and 1 < len(set(groups)) < len(classes) else ()


class _Validated(NamedTuple):
    calibration: Calibration
    outcomes: list[Outcome]
    #: Why reassuring names are never given.
    unproven: list[str]


def _validate(
    folds: Folds, cases: Sequence[Case], votes: bool, class_counts: Sequence[int]
) -> _Validated:
    """Calibrate on the folds, and withhold the reassuring answers that they do not prove."""
    classes, groups = _name_classes(cases)
    # Groups that merely repeat the classes are not kept, but may still say which are benign.
    given_groups = {case.label: case.group or case.label for case in cases}
    reassuring = reassuring_names(list(given_groups), list(given_groups.values())) & set(classes)
    calibrate_on = partial(
        calibrate,
        classes=classes,
        groups=groups,
        votes=votes,
        class_counts=class_counts,
        reassuring=reassuring,
    )
    tests = folds.calibrated_on_others(calibrate_on)

    def outcomes_without(names: Collection[str]) -> list[Outcome]:
        return [
            outcome
            for held_out, rules in tests
            for outcome in judge(
                held_out, rules.never_naming(names), classes, votes=votes, class_counts=class_counts
            )
        ]

    calibration, evidence = calibrate_on(folds.held_out), {}
    if calibration.reassuring_names(classes) and all(case.patient for case in cases):
        evidence = reassuring_evidence(outcomes_without(()), calibration, classes)
    calibration.reassuring_precision = {name: one.lower_end for name, one in evidence.items()}
    unproven = calibration.unproven_names(classes)
    notes = unproven_notes(unproven, evidence, dict(zip(classes, groups, strict=False)))
    return _Validated(calibration.never_naming(unproven), outcomes_without(unproven), notes)


def train_subtype(
    cases: Sequence[Case],
    *,
    name: str,
    method: str = "transfer",
    options: MethodOptions | None = None,
    folds: int | Sequence[Mapping[str, bool]] = FOLDS,
    seed: int = 0,
    device: str = "auto",
    progress: StageProgress = lambda *_: None,
) -> Trained:
    """Train a subtype model, and measure it on patients that it has not seen.

    ``folds`` is a number, or published lists that say which images are for testing.
    """
    cases, notes = check_cases(
        without_test_patients(cases), partial(progress, "Checking the images")
    )
    try:
        _name_classes(cases)
    except HistonucleiError as error:
        raise HistonucleiError(" ".join([str(error), *notes[:3]])) from error
    geometry = choose_geometry(cases)
    learner = new_method(method, options or MethodOptions(), choose_device(device))
    learner.load(partial(progress, "Downloading the backbone"))
    tiles = prepare_tiles(cases, learner, geometry, partial(progress, "Reading the images"))
    usable, owners = np.unique(tiles.owners, return_inverse=True)
    notes += [f"Left out {c.file}: no tissue found." for c in np.delete(np.array(cases), usable)]
    cases = [cases[index] for index in usable]

    classes, groups = _name_classes(cases)
    labels, patients = np.array([classes.index(c.label) for c in cases]), number_patients(cases)
    by_patient = all(case.patient for case in cases)
    unit = "patient" if by_patient else "image"
    for label, one in enumerate(classes):
        if len(set(patients[labels == label])) == 1:
            notes.append(
                f"The class '{one}' has one {unit}, so it cannot be checked and is never named."
            )
    splits = (
        patient_folds(labels, patients, folds, seed)
        if isinstance(folds, int)
        else listed_folds(cases, patients, folds)
    )

    def fitting(number: int, share: float) -> None:
        progress("Training", int(100 * (number + share)), 100 * (len(splits) + 1))

    tiles = tiles._replace(owners=owners)
    trainer = Trainer(learner, tiles, labels, patients, len(classes), seed)
    scored = trainer.cross_validate(splits, fitting)
    class_counts = tuple(np.bincount(labels).tolist())
    calibration, outcomes, unproven = _validate(scored, cases, KINDS[method].votes, class_counts)
    tested = len(np.unique(scored.held_out.patients)) if by_patient else None
    report = Report(outcomes, classes, groups, describe_test(tested, len(splits)))
    notes += unproven + [
        f"Answers of '{one}' were only {rate:.0%} right in the test below, so it is never named."
        for one, rate in report.unreliable().items()
    ]

    weights = trainer.fit(np.ones(len(cases), bool), partial(fitting, len(splits)))
    weights["seen"] = image_digests(cases)
    if by_patient:
        names = sorted({case.patient for case in cases})
        weights["patients"] = np.sort(patient_digests(names, len(names)))

    classes_per_patient = [len(set(labels[patients == one])) for one in set(patients)]
    settings = SubtypeSettings(
        **geometry.model_dump(),
        options=learner.options,
        calibration=calibration.never_naming(report.unreliable()),
        class_counts=class_counts,
        composition=bool(np.median(classes_per_patient) > 1),
    )
    accuracy = [level.for_card(report.method) for level in report.levels]
    if settings.calibration.possible_answers:
        accuracy.append(report.answers())
    sizes = [case.mpp for case in cases if case.mpp]
    card = ModelCard(
        name=name,
        kind=method,
        description=describe_model(method, settings, unproven),
        mpp=float(np.quantile(sizes, 0.5, method="lower")) if geometry.resolutions else UNKNOWN_MPP,
        classes=classes,
        settings=settings.model_dump(mode="json"),
        training_data=describe_data(cases),
        accuracy=tuple(accuracy),
    )
    return Trained(SubtypeModel(card, weights), report, notes)
