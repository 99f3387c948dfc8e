"""Cross-validate a subtype method by patient, calibrate it on that, and fit it on everything."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.classes import MAX_CLASSES
from ...core.errors import HistonucleiError
from ...models.card import UNKNOWN_MPP, ModelCard, TrainingData
from ...models.devices import choose_device
from ...models.kinds import KINDS
from ...models.subtype.calibration import UNDETERMINED
from ...models.subtype.familiarity import fit_spread
from ...models.subtype.method import Arrays, Lesson, Method, MethodOptions, new_method
from ...models.subtype.model import SubtypeModel, SubtypeSettings, assess
from ..datasets import without_test_patients
from .calibrate import Scoresheet, calibrate
from .cases import Case, check_cases
from .report import Outcome, Report, judge
from .splits import Split, listed_folds, patient_folds
from .tiles import Tiles, choose_geometry, prepare_tiles

FOLDS = 5
#: Called with what is being done, the work done and the work in all.
StageProgress = Callable[[str, int, int], None]


class Trained(NamedTuple):
    model: SubtypeModel
    report: Report
    #: What was wrong with the data.
    notes: list[str]


def seen_marks(cases: Sequence[Case]) -> NDArray[np.float32]:
    """48 bits of each image's digest, by which ``evaluate`` knows the training images."""
    marks = [[int(case.digest[:6], 16), int(case.digest[6:12], 16)] for case in cases]
    return np.array(marks, np.float32)


def patient_marks(names: Iterable[str], known: int) -> NDArray[np.float32]:
    """So few bits of each name that none can be recovered: a stranger matches one of ``known``
    patients once in 64 times."""
    digests = (hashlib.sha256(name.casefold().encode(errors="replace")) for name in names)
    return np.array([int(one.hexdigest(), 16) % (64 * known) for one in digests], np.float32)


def number_patients(cases: Sequence[Case]) -> NDArray[np.int64]:
    """An image whose patient is not given is a patient of its own."""
    return np.unique([case.patient or case.digest for case in cases], return_inverse=True)[1]


def _name_classes(cases: Sequence[Case]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The classes, and for each its coarser class if those say something."""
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


def _odds(labels: NDArray[np.int64], patients: NDArray[np.int64]) -> NDArray[np.float64]:
    """Neither a patient with many images nor a common class may drown the rest."""
    _, pair = np.unique(patients * MAX_CLASSES + labels, return_inverse=True)
    odds = np.bincount(pair)[pair] ** -0.5
    odds /= np.bincount(labels, odds)[labels]
    return odds / odds.sum()


class _Course(NamedTuple):
    """Everything that a fit needs, with labels and patients for each case."""

    method: Method
    tiles: Tiles
    labels: NDArray[np.int64]
    patients: NDArray[np.int64]
    classes: int
    seed: int

    def fit(self, cases: NDArray[np.bool_], progress: Callable[[float], None]) -> Arrays:
        owners, prepared, looks = self.tiles.of(cases)
        labels, patients = self.labels[owners], self.patients[owners]
        if len(set(labels.tolist())) < 2:
            raise HistonucleiError(
                "Leaving out one patient leaves a single class to learn. Add more patients."
            )
        odds = _odds(labels, patients)
        lesson = Lesson(prepared, labels, patients, odds, self.classes, self.seed, progress)
        weights, features = self.method.fit(lesson)
        return weights | fit_spread(features, "features") | fit_spread(looks, "appearance")

    def cross_validate(
        self, splits: Sequence[Split], progress: Callable[[int, float], None]
    ) -> tuple[Scoresheet, NDArray[np.intp]]:
        """The scores of every split's test images, and for each image the number of its split."""
        rows, start = [], 0
        for number, (training, test) in enumerate(splits):
            weights = self.fit(training, partial(progress, number))
            owners, prepared, looks = self.tiles.of(test)
            cases, images = np.unique(owners, return_inverse=True)
            assessed = assess(self.method, weights, prepared, looks)
            split = np.full(len(cases), number)
            rows.append(
                (split, self.labels[cases], self.patients[cases], start + images, *assessed)
            )
            start += len(cases)
        numbers, *columns = map(np.concatenate, zip(*rows, strict=True))
        return Scoresheet(*columns), numbers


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
    """``folds`` is a number, or published lists that say which images are for testing."""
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

    course = _Course(learner, tiles._replace(owners=owners), labels, patients, len(classes), seed)
    sheet, numbers = course.cross_validate(splits, fitting)
    commonness = tuple(np.bincount(labels).tolist())
    calibrate_on = partial(
        calibrate, classes=classes, groups=groups, votes=KINDS[method].votes, commonness=commonness
    )
    # When to answer is itself learned, so each fold is judged by what the other patients taught.
    outcomes: list[Outcome] = []
    for number in range(len(splits)):
        own = sheet.select(numbers == number)
        others = ~np.isin(sheet.patients, own.patients)
        if not others.any():
            raise HistonucleiError("Every fold tests the same patients. Add more patients.")
        rules = calibrate_on(sheet.select(others))
        outcomes += judge(own, rules, classes, votes=KINDS[method].votes, commonness=commonness)
    how = (
        f"On {len(set(sheet.patients))} unseen patients, in {len(splits)} folds"
        if by_patient
        else f"By image, in {len(splits)} folds: patients were not given, so new patients may "
        "fare much worse"
    )
    report = Report(outcomes, classes, groups, how)
    notes += [
        f"Answers of '{one}' were only {rate:.0%} right in the test below, so it is never named."
        for one, rate in report.unreliable().items()
    ]

    weights = course.fit(np.ones(len(cases), bool), partial(fitting, len(splits)))
    kinds = [len(set(labels[patients == patient])) for patient in set(patients)]
    settings = SubtypeSettings(
        **geometry.model_dump(),
        options=learner.options,
        calibration=calibrate_on(sheet).never_naming(report.unreliable()),
        commonness=commonness,
        composition=bool(np.median(kinds) > 1),
    )
    sizes = [case.mpp for case in cases if case.mpp]
    card = ModelCard(
        name=name,
        kind=method,
        description=_describe(method, settings),
        mpp=float(np.quantile(sizes, 0.5, method="lower")) if geometry.resolutions else UNKNOWN_MPP,
        classes=classes,
        settings=settings.model_dump(mode="json"),
        training_data=_describe_data(cases),
        accuracy=report.for_card(),
    )
    weights["seen"] = seen_marks(cases)
    if by_patient:
        names = sorted({case.patient for case in cases})
        weights["patients"] = np.sort(patient_marks(names, len(names)))
    return Trained(SubtypeModel(card, weights), report, notes)


def _describe(method: str, settings: SubtypeSettings) -> str:
    backbone = f" on {Path(settings.options.backbone).name}" if settings.options.backbone else ""
    text = f"Method: {method}{backbone}. For research use."
    if settings.resolutions is None:
        text += " Its images' pixel size was unknown, so give it images at their magnification."
    return text


def _describe_data(cases: Sequence[Case]) -> tuple[TrainingData, ...]:
    return tuple(
        TrainingData(
            name=name,
            images=sum(case.dataset == name for case in cases),
            patients=len({case.patient for case in cases if case.dataset == name} - {""}),
        )
        for name in dict.fromkeys(case.dataset for case in cases)
    )
