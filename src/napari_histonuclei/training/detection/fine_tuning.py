"""Go on training all of a detector's layers, at a pace that follows how much was checked."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ...models.detection.fitting import fit_steps
from ...models.devices import choose_device
from ...models.registry import build_model
from .bootstrap import find_mistakes
from .examples import Example
from .recipes import RECIPES, TrainedDetector, network_of, sampler_for

#: Receives the step, the number of steps and the loss. Raise from it to cancel.
Progress = Callable[[int, int, float], None]

_AUGMENTATION = 0.4
#: With this many nuclei in checked fields, the model learns at the full rate.
_AMPLE_NUCLEI = 500
#: Below one, so that the first field already counts for much.
_PACE_EXPONENT = 0.6
_FULL_RATE = 0.003
_GENTLE_RATE = 0.00015
#: New class maps start from nothing, and cannot disturb the map of centres.
_NEW_CLASS_RATE = 0.01
#: The best threshold on tissue that a model knows; unfamiliar tissue needs a lower one.
_FAMILIAR_THRESHOLD = 0.3

_FEWEST_STEPS = 30
_STEPS_PER_MARK = 3
_MOST_STEPS_FOR_MARKS = 80
_STEPS_PER_CHECKED_NUCLEUS = 2
_STEPS_FOR_NEW_CLASSES = 60
#: Asking the parent for its classes slows each step, so such a run takes this share of the steps.
_STEP_SHARE_WITH_TEACHER = 0.6

_BOOTSTRAP_ROUNDS = 3
_MOST_STEPS_PER_ROUND = 500
#: This many crops set the ranges of the 8-bit network.
_CALIBRATION_CROPS = 48


class Schedule(NamedTuple):
    steps: int
    rate: float
    threshold: float
    #: The rate of the class maps, if they are new.
    class_rate: float | None
    #: Whether the class maps learn to go on saying what the parent's say, and not the labels.
    keeps_classes: bool


def plan_schedule(
    start: TrainedDetector, examples: Sequence[Example], *, new_classes: bool, keeps_classes: bool
) -> Schedule:
    """Choose how long and how hard to train, and the threshold to use afterwards.

    Edits alone show only the model's mistakes. Learned as hard as whole fields, they would teach it
    to do the opposite everywhere, so the pace follows the amount that was checked.
    """
    checked = sum(int((e.vouched & e.is_checked(e.xy)).sum()) for e in examples)
    marks = sum(int(e.vouched.sum()) + len(e.deleted) for e in examples)
    pace = min(1, checked / _AMPLE_NUCLEI) ** _PACE_EXPONENT

    steps = min(_FEWEST_STEPS + _STEPS_PER_MARK * marks, _MOST_STEPS_FOR_MARKS)
    steps += _STEPS_PER_CHECKED_NUCLEUS * checked
    if new_classes:
        steps += _STEPS_FOR_NEW_CLASSES
    steps = min(steps, RECIPES[start.card.kind].retraining_steps)
    if keeps_classes:
        steps = math.ceil(steps * _STEP_SHARE_WITH_TEACHER)

    threshold = start.card.threshold + pace * (_FAMILIAR_THRESHOLD - start.card.threshold)
    return Schedule(
        steps=steps,
        rate=_GENTLE_RATE + pace * (_FULL_RATE - _GENTLE_RATE),
        threshold=round(threshold, 2),
        class_rate=_NEW_CLASS_RATE if new_classes else None,
        keeps_classes=keeps_classes,
    )


def fine_tune(
    start: TrainedDetector,
    examples: Sequence[Example],
    schedule: Schedule,
    *,
    bootstrap: bool = True,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> TrainedDetector:
    """Train every layer of ``start`` on random crops of the examples."""
    card = start.card.model_copy(update={"threshold": schedule.threshold})
    recipe = RECIPES[card.kind]
    examples = [e for e in examples if e.known is None or e.known.any()]
    torch.manual_seed(seed)
    network = network_of(start)
    sampler = sampler_for(card, examples, strength=_AUGMENTATION, seed=seed)
    typical = sampler.batch(_CALIBRATION_CROPS).density
    rng = np.random.default_rng(seed)
    losses = fit_steps(
        network,
        partial(sampler.batch, recipe.retraining_batch),
        steps=schedule.steps,
        rate=schedule.rate,
        class_rate=schedule.class_rate,
        class_teacher=copy.deepcopy(network) if schedule.keeps_classes else None,
        device=choose_device(device),
        keep_statistics=True,
    )
    steps_per_round = min(math.ceil(schedule.steps / _BOOTSTRAP_ROUNDS), _MOST_STEPS_PER_ROUND)
    for step in range(schedule.steps):
        if bootstrap and step % steps_per_round == 0:
            so_far = build_model(card, network.export(typical))
            sampler.mistakes = find_mistakes(so_far, examples, rng, recipe.searched)
        loss = next(losses)
        if progress:
            progress(step + 1, schedule.steps, loss)
    detector: TrainedDetector = build_model(card, network.export(typical))
    return detector
