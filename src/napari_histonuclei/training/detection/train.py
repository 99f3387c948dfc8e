"""Train a detector from points."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ...core.errors import HistonucleiError
from ...models.card import Accuracy, ModelCard, TrainingData
from ...models.detection.fitting import fit_steps
from ...models.detection.log_cnn import InputKind
from ...models.devices import choose_device, training_threads
from ...models.registry import build_model
from ..datasets import LabelledImage, hold_out_patients
from .bootstrap import find_mistakes
from .evaluation import choose_threshold, class_scores, predict, score
from .examples import load_example
from .metrics import MATCH_RADIUS_UM
from .recipes import RECIPES, TrainedDetector, sampler_for

MODEL_MPP = 0.5
AUGMENTATION = 0.8
_CHECKPOINT_EVERY = 2000
#: The shares of a run after which mistakes are sought, and the pixels searched for each step.
_BOOTSTRAP_AT = (0.5, 0.75)
_SEARCHED_PER_STEP = 3000
#: This many crops set the ranges of the 8-bit network.
CALIBRATION_CROPS = 128
#: The threshold until held-out patients choose one.
_FIRST_THRESHOLD = 0.25


def train_detector(
    images: Sequence[LabelledImage],
    *,
    name: str,
    windows: InputKind | None = None,
    bootstrap: bool = True,
    steps: int | None = None,
    held_out: float = 0.1,
    classes: tuple[str, ...] = (),
    seed: int = 0,
    device: str = "auto",
    checkpoint: Path | None = None,
    progress: Callable[[int, int, float], None] | None = None,
) -> TrainedDetector:
    """Train from scratch. A share of the patients is held out to set the threshold and measure.

    It is a network like ``cnn``, or with ``windows`` like ``log-cnn`` on that input.
    ``progress`` receives the step, the number of steps and the loss. ``checkpoint`` is a model
    file that is rewritten as training goes.
    """
    training, validation = hold_out_patients(images, held_out)
    if not any(image.nuclei for image in training):
        raise HistonucleiError("There are no points to learn from.")
    classes = () if windows else classes
    examples = [load_example(image, MODEL_MPP, classes) for image in training]
    card = ModelCard(
        name=name,
        kind="log-cnn" if windows else "heatmap",
        mpp=MODEL_MPP,
        threshold=_FIRST_THRESHOLD,
        classes=classes,
        settings={"input": windows} if windows else {},
        training_data=describe_data(training),
    )
    recipe = RECIPES[card.kind]
    steps = steps or recipe.steps
    sampler = sampler_for(card, examples, strength=AUGMENTATION, seed=seed)
    torch.manual_seed(seed)
    network, rng = recipe.network(card), np.random.default_rng(seed)
    typical = sampler.batch(CALIBRATION_CROPS).density
    next_batch = partial(sampler.batch, recipe.batch)
    losses = fit_steps(
        network, next_batch, steps=steps, rate=recipe.rate, device=choose_device(device)
    )
    rounds = [round(share * steps) for share in _BOOTSTRAP_AT]
    with training_threads():
        for step, loss in enumerate(losses, 1):
            if bootstrap and recipe.always_bootstraps and step in rounds:
                so_far = build_model(card, network.export(typical))
                sampler.mistakes = find_mistakes(so_far, examples, rng, _SEARCHED_PER_STEP * steps)
            if checkpoint and step % _CHECKPOINT_EVERY == 0:
                build_model(card, network.export(typical)).save(checkpoint)
            if progress:
                progress(step, steps, loss)
    detector: TrainedDetector = build_model(card, network.export(typical))
    if checkpoint:
        detector.save(checkpoint)
    return calibrate(detector, validation) if validation else detector


def learnable(classes: tuple[str, ...]) -> tuple[str, ...]:
    """Give the classes that can be learned. One alone cannot be told from anything."""
    return classes if len(classes) > 1 else ()


def calibrate(detector: TrainedDetector, validation: Sequence[LabelledImage]) -> TrainedDetector:
    """Set the threshold on held-out images, and put the accuracy there on the card."""
    predictions = predict(detector, validation)
    threshold = choose_threshold(predictions)
    result = score(predictions, threshold)
    patients = len({image.patient for image in validation})
    accuracy = Accuracy(
        method=(
            f"On {result.true:,} nuclei of {patients} held-out patients, which also set the "
            f"threshold (centres within {MATCH_RADIUS_UM:g} µm)"
        ),
        figures=result.figures()
        | {
            f"{name} F1": one.f1
            for name, one in class_scores(predictions, threshold, detector.card.classes).items()
        },
    )
    return detector.with_card(threshold=threshold, accuracy=(accuracy,))


def describe_data(images: Sequence[LabelledImage]) -> tuple[TrainingData, ...]:
    """Count each data set's images and nuclei, for a card."""
    return tuple(
        TrainingData(
            name=dataset,
            images=sum(image.dataset == dataset for image in images),
            nuclei=sum(image.nuclei for image in images if image.dataset == dataset),
        )
        for dataset in dict.fromkeys(image.dataset for image in images)
    )
