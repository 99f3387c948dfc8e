"""Fine-tune a detector on corrections, and compare it with its parent."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ...core.classes import NO_CLASS, find_class
from ...core.errors import HistonucleiError
from ...core.geometry import covers
from ...models.card import Accuracy
from ...models.detection.detector import Detector
from ...models.detection.fitting import fit_steps
from ...models.devices import choose_device
from ...models.registry import build_model
from ..datasets import NUCLEUS, UNCONFIRMED, LabelledImage, class_names
from .bootstrap import find_mistakes
from .crops import load_example
from .evaluation import predict, score
from .metrics import MATCH_RADIUS_UM, DetectionScore
from .recipes import RECIPES, inherited_network, sampler_for
from .train import TrainedDetector, describe_data, learnable

AUGMENTATION = 0.4
#: With this many nuclei in checked fields, the model learns at the full rate.
_AMPLE_NUCLEI = 500
_FULL_RATE, _GENTLE_RATE = 0.003, 0.00015
#: The best threshold on tissue that a model knows; unfamiliar tissue needs a lower one.
_FAMILIAR_THRESHOLD = 0.3
_BOOTSTRAP_ROUNDS = 3
#: One checked field in this many is kept back to compare the models on.
_ONE_IN = 4
_FEWEST_TO_TELL = 30


@dataclass(frozen=True)
class Retrained:
    detector: TrainedDetector
    #: Before and after, on fields that neither model trained on, if there are enough.
    comparison: tuple[DetectionScore, DetectionScore] | None
    fields_tested: int
    note: str = ""

    @property
    def no_worse(self) -> bool:
        return self.comparison is not None and self.comparison[1].f1 >= self.comparison[0].f1

    def describe(self) -> str:
        return f"{self._verdict()}\n{self.note}".strip()

    def _verdict(self) -> str:
        if self.comparison is None:
            return (
                "There are too few checked fields to tell whether it is better: that takes "
                f"{_ONE_IN} fields, with {_FEWEST_TO_TELL} nuclei in the one kept back."
            )
        before, after = (score.figures() for score in self.comparison)
        fields = f"{self.fields_tested} checked field{'s' * (self.fields_tested > 1)}"
        return "\n".join(
            [
                f"On {fields} ({self.comparison[0].true:,} nuclei) that it did not train on:",
                *(f"{name} {before[name]:.3f} before, {after[name]:.3f} after" for name in before),
                f"It is {'no worse' if self.no_worse else 'worse'} than "
                f"{self.detector.card.parent}.",
            ]
        )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _field_digest(image: LabelledImage) -> str:
    return _digest(f"{image.patient}/{image.id}")


def _checked_nuclei(image: LabelledImage) -> int:
    nuclei = image.xy[image.status == NUCLEUS]
    if image.checked is None:
        return len(nuclei)
    return int(covers(image.checked, *nuclei.T).sum()) if image.checked.area else 0


def keep_back(images: Sequence[LabelledImage], seen: Sequence[str]) -> list[LabelledImage]:
    """Checked fields to test on: whole patients where there are enough, and none in ``seen``."""
    checked = [image for image in images if image.checked is None or image.checked.area]
    fresh = [image for image in checked if _field_digest(image) not in seen]
    patients = {image.patient for image in checked}
    unseen = patients - {image.patient for image in checked if image not in fresh}
    if len(patients) >= _ONE_IN and unseen:
        chosen = sorted(unseen, key=_digest)[: len(patients) // _ONE_IN]
        kept = [image for image in images if image.patient in chosen]
    else:
        kept = sorted(fresh, key=_field_digest)[: len(checked) // _ONE_IN]
    return kept if sum(map(_checked_nuclei, kept)) >= _FEWEST_TO_TELL else []


def fine_tune(
    parent: TrainedDetector,
    images: Sequence[LabelledImage],
    *,
    name: str,
    steps: int | None = None,
    rate: float | None = None,
    bootstrap: bool = True,
    seed: int = 0,
    device: str = "auto",
    progress: Callable[[int, int, float], None] | None = None,
) -> TrainedDetector:
    """Train on all of ``images``. ``progress`` receives the step, the steps and the loss."""
    named = class_names(images)
    new = tuple(name for name in named if find_class(parent.card.classes, name) == NO_CLASS)
    if not named or new != named:  # a wholly new set of classes replaces the parent's
        named = parent.card.classes + new
    recipe = RECIPES[parent.card.kind]
    classes = learnable(named) if parent.card.kind == "heatmap" else ()
    examples = [load_example(image, parent.card.mpp, classes) for image in images]
    examples = [e for e in examples if e.known is None or e.known.any()]
    if not examples:
        raise HistonucleiError(
            "There is nothing to learn from yet. Correct points or check a field."
        )
    # Edits alone show only the model's mistakes. Learned as hard as whole fields, they would teach
    # it to do the opposite everywhere, so the pace follows the amount that was checked.
    checked = sum(map(_checked_nuclei, images))
    ample = min(1, checked / _AMPLE_NUCLEI) ** 0.6
    edits = sum(int((image.status != UNCONFIRMED).sum()) for image in images)
    steps = steps or min(
        recipe.retraining_steps,
        min(80, 30 + 3 * edits) + 2 * checked + 60 * (classes != parent.card.classes),
    )
    threshold = parent.card.threshold + ample * (_FAMILIAR_THRESHOLD - parent.card.threshold)

    card = parent.card.model_copy(
        update={
            "name": name,
            "description": "",
            "parent": parent.card.name,
            "classes": classes,
            "threshold": round(threshold, 2),
            "training_data": parent.card.training_data + describe_data(images),
            "accuracy": (),
            "seen_fields": tuple(sorted({*parent.card.seen_fields, *map(_field_digest, images)})),
        }
    )
    torch.manual_seed(seed)
    network = inherited_network(parent, card)
    sampler = sampler_for(card, examples, strength=AUGMENTATION, seed=seed)
    typical = sampler.batch(48).density
    rng = np.random.default_rng(seed)
    losses = fit_steps(
        network,
        partial(sampler.batch, recipe.retraining_batch),
        steps=steps,
        rate=rate or _GENTLE_RATE + ample * (_FULL_RATE - _GENTLE_RATE),
        device=choose_device(device),
        keep_statistics=True,
    )
    for step in range(steps):
        if bootstrap and step % min(500, -(-steps // _BOOTSTRAP_ROUNDS)) == 0:
            so_far = build_model(card, network.export(typical))
            sampler.mistakes = find_mistakes(so_far, examples, rng, recipe.searched)
        loss = next(losses)
        if progress:
            progress(step + 1, steps, loss)
    return build_model(card, network.export(typical))


def retrain(parent: Detector, images: Sequence[LabelledImage], **options: Any) -> Retrained:
    """Fine-tune, keeping some checked fields back to tell whether that helped.

    ``options`` are those of ``fine_tune``.
    """
    if not isinstance(parent, TrainedDetector):
        raise HistonucleiError(f"{parent.card.name} has no weights to retrain. Start from cnn.")
    tests = keep_back(images, parent.card.seen_fields)
    detector = fine_tune(parent, [image for image in images if image not in tests], **options)
    note = ""
    if class_names(images) and not detector.card.classes:
        need = "points of at least two" if parent.card.kind == "heatmap" else "a start from cnn"
        note = f"It learned no classes: that takes {need}."
    if not tests:
        return Retrained(detector, None, 0, note)
    before, after = (score(predict(d, tests), d.card.threshold) for d in (parent, detector))
    fields = sum(image.checked is None or image.checked.area > 0 for image in tests)
    method = (
        f"On {after.true:,} checked nuclei that it did not train on (centres within "
        f"{MATCH_RADIUS_UM:g} µm)"
    )
    accuracy = Accuracy(method=method, figures=after.figures() | {"parent's F1": before.f1})
    return Retrained(detector.with_card(accuracy=(accuracy,)), (before, after), fields, note)
