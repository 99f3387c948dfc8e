"""Train the heat-map detector from points."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch

from ..errors import HistonucleiError
from ..models.architecture import heat_map_layers
from ..models.card import Accuracy, ModelCard, TrainingData
from ..models.fitting import fit_steps
from ..models.heat_map import HeatMapDetector
from ..models.network import HeatMapNetwork, choose_device
from .crops import CropSampler, load_example
from .datasets import LabelledImage, hold_out_patients
from .evaluation import choose_threshold, class_scores, predict, score
from .metrics import MATCH_RADIUS_UM

MODEL_MPP = 0.5
STEPS = 4000
BATCH = 14
RATE = 0.01
AUGMENTATION = 0.8
_CHECKPOINT_EVERY = 2000


def train_detector(
    images: Sequence[LabelledImage],
    *,
    name: str,
    steps: int = STEPS,
    held_out: float = 0.1,
    classes: tuple[str, ...] = (),
    seed: int = 0,
    device: str = "auto",
    checkpoint: Path | None = None,
    progress: Callable[[int, int, float], None] | None = None,
) -> HeatMapDetector:
    """Train from scratch. A share of the patients is held out to set the threshold and measure.

    ``progress`` receives the step, the number of steps and the loss. ``checkpoint`` is a model
    file that is rewritten as training goes.
    """
    training, validation = hold_out_patients(images, held_out)
    if not any(image.nuclei for image in training):
        raise HistonucleiError("There are no points to learn from.")
    examples = [load_example(image, MODEL_MPP, classes) for image in training]
    sampler = CropSampler(examples, mpp=MODEL_MPP, strength=AUGMENTATION, seed=seed)
    card = ModelCard(
        name=name,
        kind="heatmap",
        mpp=MODEL_MPP,
        threshold=0.25,
        classes=classes,
        training_data=describe_data(training),
    )
    torch.manual_seed(seed)
    network = HeatMapNetwork(heat_map_layers(len(classes)))
    typical = sampler.batch(128).density
    losses = fit_steps(
        network, partial(sampler.batch, BATCH), steps=steps, rate=RATE, device=choose_device(device)
    )
    for step, loss in enumerate(losses, 1):
        if checkpoint and step % _CHECKPOINT_EVERY == 0:
            HeatMapDetector(card, network.export(typical)).save(checkpoint)
        if progress:
            progress(step, steps, loss)
    detector = HeatMapDetector(card, network.export(typical))
    if checkpoint:
        detector.save(checkpoint)
    return calibrate(detector, validation) if validation else detector


def learnable(classes: tuple[str, ...]) -> tuple[str, ...]:
    """One class alone cannot be told from anything."""
    return classes if len(classes) > 1 else ()


def calibrate(detector: HeatMapDetector, validation: Sequence[LabelledImage]) -> HeatMapDetector:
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
    return tuple(
        TrainingData(
            name=dataset,
            images=sum(image.dataset == dataset for image in images),
            nuclei=sum(image.nuclei for image in images if image.dataset == dataset),
        )
        for dataset in dict.fromkeys(image.dataset for image in images)
    )
