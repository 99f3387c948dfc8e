"""Teach a detector a person's corrections, in the boldest way that the evidence supports.

Checked fields that show a few mistakes retrain the whole network. Anything less refits only its
last layer, and only as far as is safe.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.classes import NO_CLASS
from ...core.errors import HistonucleiError
from ...models.detection.heat_map import HeatMapDetector
from ...models.devices import training_threads
from ..datasets import LabelledImage
from .comparison import Baseline, Comparison, judged_nuclei
from .examples import Example, load_example
from .fine_tuning import Progress, fine_tune, plan_schedule
from .inheritance import classes_to_learn, inherit, inherits_classes
from .recipes import RECIPES, TrainedDetector
from .safe_refit import SafeRefit
from .train import describe_data

#: The whole network is retrained once checked fields show this many mistakes.
_ENOUGH_MISTAKES = 8
#: A class is fairly sampled if checked fields hold this many of it, and this share of their nuclei
#: has a class. With a smaller share, the labels may be just the parent's mistakes.
_FEWEST_OF_A_CLASS = 20
_CLASSED_SHARE = 0.8


class Learned(NamedTuple):
    detector: TrainedDetector
    #: The new model beside its parent, on the images that it learned from.
    comparison: Comparison
    #: Whether checked fields retrained every layer. Otherwise it passed the test of safety.
    whole_network: bool


def learn(
    parent: TrainedDetector,
    images: Sequence[LabelledImage],
    *,
    name: str,
    threshold: float | None = None,
    steps: int | None = None,
    rate: float | None = None,
    bootstrap: bool = True,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> Learned:
    """Learn from all of ``images``. The parameters are those of ``retrain``."""
    classes = classes_to_learn(parent.card, images)
    start = inherit(parent, classes, parent.card.threshold if threshold is None else threshold)
    examples = [load_example(image, parent.card.mpp, classes) for image in images]
    if not any(example.is_marked for example in examples):
        raise HistonucleiError(
            "There is nothing to learn from yet. Correct points or check a field."
        )
    inherited = inherits_classes(parent.card, start.card)
    fairly_sampled = _fairly_sampled_classes(examples)
    # Otherwise the whole network would forget the classes of which it is shown few.
    keeps_classes = inherited and len(fairly_sampled) < len(classes)
    pixels = RECIPES[start.card.kind].searched
    baseline = Baseline(start, examples, has_classes=inherited, pixels=pixels)
    can_refit = isinstance(start, HeatMapDetector)
    mistakes = _checked_mistakes(baseline, with_classes=not keeps_classes)
    whole_network = any(example.checked.area for example in examples) and (
        mistakes >= _ENOUGH_MISTAKES or steps is not None or not can_refit
    )

    def train_every_layer() -> TrainedDetector:
        new_classes = classes != parent.card.classes and not keeps_classes
        plan = plan_schedule(start, examples, new_classes=new_classes, keeps_classes=keeps_classes)
        return fine_tune(
            start,
            [_without_classes(example) for example in examples] if keeps_classes else examples,
            plan._replace(steps=steps or plan.steps, rate=rate or plan.rate),
            bootstrap=bootstrap,
            seed=seed,
            device=device,
            progress=progress,
        )

    detector: TrainedDetector
    with training_threads():
        if isinstance(start, HeatMapDetector) and not whole_network:
            refit = SafeRefit(start, baseline, progress)
            refit.correct_detection()
            refit.correct_classes(fairly_sampled)
            detector = refit.finish()
        else:
            detector = train_every_layer()
            if keeps_classes and isinstance(detector, HeatMapDetector):
                refit = SafeRefit(detector, baseline)
                refit.restore_classes()
                refit.correct_classes(fairly_sampled)
                detector = refit.finish()
    comparison = baseline.compare(detector)
    # log-cnn has no last layer to refit. It is trained gently, and held to the same test.
    if not whole_network and not comparison.detection.is_safe:
        detector, comparison = start, baseline.compare(start)

    marked = [image for image, example in zip(images, examples, strict=True) if example.is_marked]
    detector = detector.with_card(
        name=name,
        description="",
        parent=parent.card.name,
        training_data=parent.card.training_data + describe_data(marked),
        accuracy=(),
    )
    return Learned(detector, comparison, whole_network)


def _without_classes(example: Example) -> Example:
    return replace(example, label=np.full_like(example.label, NO_CLASS))


def _fairly_sampled_classes(examples: Sequence[Example]) -> list[int]:
    """List the labels of which checked fields give a fair sample."""
    labels = np.concatenate([e.label[e.vouched & e.is_checked(e.xy)] for e in examples])
    given = labels[labels != NO_CLASS]
    if len(given) < _CLASSED_SHARE * len(labels):
        return []
    return [label for label, count in enumerate(np.bincount(given)) if count >= _FEWEST_OF_A_CLASS]


def _checked_mistakes(baseline: Baseline, *, with_classes: bool) -> int:
    """Count the parent's mistakes in checked fields."""
    mistakes = 0
    for example, reading in zip(baseline.examples, baseline.readings, strict=True):
        checked = judged_nuclei(example) & example.is_checked(example.xy)
        found = checked & (reading.point_of >= 0)
        mistakes += (checked & ~found).sum()
        mistakes += example.is_checked(reading.found.xy[reading.false]).sum()
        if with_classes:
            given, called = example.label[found], reading.found.label[reading.point_of[found]]
            mistakes += ((given != NO_CLASS) & (given != called)).sum()
    return int(mistakes)
