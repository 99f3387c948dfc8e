"""What a new subtype model's card and notes say of it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ...models.card import TrainingData
from ...models.subtype.calibration import MIN_REASSURING_PRECISION, UNDETERMINED
from ...models.subtype.model import SubtypeSettings
from .cases import Case
from .outcomes import FEWEST_FOR_PROOF, Evidence


def describe_test(patients: int | None, folds: int) -> str:
    if patients is None:
        return (
            f"By image, in {folds} folds (patients were not given, so it may be right far less "
            "often for new patients)"
        )
    return f"On {patients} unseen patients, in {folds} folds"


def describe_unproven(name: str, evidence: Evidence | None) -> str:
    """Say why a reassuring name is never given. Without patients there is no evidence."""
    needed = f"{MIN_REASSURING_PRECISION:.0%}"
    if evidence is None:
        found = "patients were not given"
    elif evidence.patients:
        found = f"it was right for {evidence.right} of {evidence.patients}"
    else:
        found = "it was never sure enough to be tested"
    return (
        f"It never answers '{name}'. That answer must be shown to be right for at least {needed} "
        f"of unseen patients, which takes {FEWEST_FOR_PROOF} or more, and {found}."
    )


def unproven_notes(
    names: Collection[str], evidence: Mapping[str, Evidence], group_of: Mapping[str, str]
) -> list[str]:
    """Write a note for each name, but none for a class whose whole group has one."""
    alone = [name for name in names if group_of.get(name, name) not in set(names) - {name}]
    return [describe_unproven(name, evidence.get(name)) for name in sorted(alone)]


def describe_model(method: str, settings: SubtypeSettings, unproven: Sequence[str]) -> str:
    backbone = f" on {Path(settings.options.backbone).name}" if settings.options.backbone else ""
    sentences = [f"Method: {method}{backbone}.", "For research use."]
    if answers := settings.calibration.possible_answers:
        sentences.append(f"It can answer {', '.join(answers)} or {UNDETERMINED}.")
    else:
        sentences.append(f"It always answers {UNDETERMINED}, and gives only probabilities.")
    if settings.resolutions is None:
        sentences.append(
            "Its images' pixel size was unknown, so give it images at their magnification."
        )
    return " ".join([*sentences, *unproven])


def describe_data(cases: Sequence[Case]) -> tuple[TrainingData, ...]:
    return tuple(
        TrainingData(
            name=name,
            images=sum(case.dataset == name for case in cases),
            patients=len({case.patient for case in cases if case.dataset == name} - {""}),
        )
        for name in dict.fromkeys(case.dataset for case in cases)
    )
