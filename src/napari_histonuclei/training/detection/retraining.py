"""Retrain a detector on corrections, keeping some back to tell whether that helped."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from ...core.classes import NO_CLASS
from ...core.errors import HistonucleiError
from ...core.geometry import covers
from ...models.card import Accuracy
from ...models.detection.detector import LOWEST_SCORE, Detector
from ..datasets import NUCLEUS, UNCONFIRMED, LabelledImage, class_names
from .comparison import Baseline
from .examples import Example, load_example
from .fine_tuning import Progress
from .inheritance import inherit, inherits_classes
from .learning import learn
from .metrics import MATCH_RADIUS_UM
from .recipes import TrainedDetector
from .verdict import FEWEST_TEST_NUCLEI, ONE_IN, Retrained


def retrain(
    parent: Detector,
    images: Sequence[LabelledImage],
    *,
    name: str,
    threshold: float | None = None,
    progress: Progress | None = None,
    steps: int | None = None,
    bootstrap: bool = True,
    seed: int = 0,
    device: str = "auto",
) -> Retrained:
    """Make a new detector from a parent and a person's corrections, and judge it.

    Parameters
    ----------
    parent
        The detector to start from. It is not changed.
    images
        Corrected fields or labelled images. A quarter of the checked ones are kept back as a test.
    name
        The new model's name.
    threshold
        The user's threshold; by default the parent's own. The parent is judged at it. The new
        model inherits it, or moves it if the whole network is retrained.
    progress
        Called with the step, the number of steps and the loss. Raise from it to cancel.
    steps
        Retrain the whole network for this many steps, if anything is checked.
    bootstrap, seed, device
        Whether the whole network sees its mistakes more often, its random start, and where it runs.

    Returns
    -------
    Retrained
        The new detector, whether to offer it, and the verdict in words.

    Examples
    --------
    >>> outcome = retrain(load_model("cnn"), read_dataset("labelled"), name="mine")
    >>> print(outcome.describe())
    """
    if not parent.card.capabilities.retrainable:
        raise HistonucleiError(f"{parent.card.name} has no weights to retrain. Start from cnn.")
    threshold = parent.card.threshold if threshold is None else threshold
    if not LOWEST_SCORE <= threshold <= 1:
        raise HistonucleiError(f"The threshold must be between {LOWEST_SCORE} and 1.")
    trained = cast(TrainedDetector, parent)
    kept_back = keep_back(images, parent.card.seen_fields)
    training = [image for image in images if image not in kept_back]
    learned = learn(
        trained,
        training,
        name=name,
        threshold=threshold,
        progress=progress,
        steps=steps,
        bootstrap=bootstrap,
        seed=seed,
        device=device,
    )
    seen = {_field_digest(image) for image in training if _is_marked(image)}
    detector = learned.detector.with_card(
        seen_fields=tuple(sorted(seen.union(parent.card.seen_fields)))
    )
    start = inherit(trained, detector.card.classes, threshold)
    outcome = Retrained(
        detector,
        parent=parent.card,
        threshold=threshold,
        is_changed=detector.fingerprint != start.fingerprint,
        whole_network=learned.whole_network,
        named_classes=class_names(training),
        on_training=learned.comparison,
    )
    if not kept_back:
        return outcome

    tests = [
        _checked_part(load_example(image, parent.card.mpp, detector.card.classes))
        for image in filter(_is_checked, kept_back)
    ]
    has_classes = inherits_classes(parent.card, detector.card)
    on_test = Baseline(start, tests, has_classes=has_classes).compare(detector)
    accuracy = Accuracy(
        method=(
            f"On {on_test.detection.nuclei:,} checked nuclei that it did not train on (centres "
            f"within {MATCH_RADIUS_UM:g} µm)"
        ),
        figures=on_test.detection.after.figures() | {"parent's F1": on_test.detection.before.f1},
    )
    detector = detector.with_card(accuracy=(accuracy,))
    return replace(outcome, detector=detector, on_test=on_test, fields_tested=len(tests))


def keep_back(images: Sequence[LabelledImage], seen: Sequence[str]) -> list[LabelledImage]:
    """Choose the fields to test on: whole patients where there are enough, and none in ``seen``."""
    checked = [image for image in images if _is_checked(image)]
    fresh = [image for image in checked if _field_digest(image) not in seen]
    patients = {image.patient for image in checked}
    unseen = patients - {image.patient for image in checked if image not in fresh}
    if len(patients) >= ONE_IN and unseen:
        chosen = sorted(unseen, key=_digest)[: len(patients) // ONE_IN]
        kept = [image for image in images if image.patient in chosen]
    else:
        kept = sorted(fresh, key=_field_digest)[: len(checked) // ONE_IN]
    return kept if sum(map(_checked_nuclei, kept)) >= FEWEST_TEST_NUCLEI else []


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _field_digest(image: LabelledImage) -> str:
    return _digest(f"{image.patient}/{image.id}")


def _is_checked(image: LabelledImage) -> bool:
    return image.checked is None or image.checked.area > 0


def _is_marked(image: LabelledImage) -> bool:
    return _is_checked(image) or bool((image.status != UNCONFIRMED).any())


def _checked_nuclei(image: LabelledImage) -> int:
    nuclei = image.xy[image.status == NUCLEUS]
    if image.checked is None:
        return len(nuclei)
    return int(covers(image.checked, *nuclei.T).sum()) if image.checked.area else 0


def _checked_part(example: Example) -> Example:
    """Leave out scattered edits. They are all the parent's mistakes, and so no fair test."""
    inside = example.is_checked(example.xy)
    return replace(
        example,
        vouched=example.vouched & inside,
        label=np.where(inside, example.label, NO_CLASS),
        deleted=example.deleted[:0],
    )
