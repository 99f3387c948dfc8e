"""Train and measure a nucleus detector."""

from enum import StrEnum
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from ...core.errors import HistonucleiError
from .. import options
from ..console import progress_bar
from .model_files import claim_model_file, save_model


class DetectorMethod(StrEnum):
    cnn = "cnn"
    log_cnn = "log-cnn"


_KINDS = {DetectorMethod.cnn: "heatmap", DetectorMethod.log_cnn: "log-cnn"}


class WindowInput(StrEnum):
    log = "log"
    nuclear = "nuclear"
    rgb = "rgb"


def train(
    data: Annotated[
        list[Path],
        typer.Argument(metavar="DATA...", help="Folders with index.csv, images/ and points/."),
    ],
    output: options.ModelFile,
    parent: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="MODEL",
            help="Retrain this model, as the widget does, instead of starting afresh.",
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            min=0.1,
            max=1,
            help="With --from: the threshold that you use that model at. The default is its own.",
        ),
    ] = None,
    method: Annotated[
        DetectorMethod | None, typer.Option(help="When starting afresh. The default is cnn.")
    ] = None,
    window_input: Annotated[
        WindowInput | None, typer.Option("--input", help="What log-cnn sees. The default is log.")
    ] = None,
    bootstrap: Annotated[
        bool, typer.Option(help="With --from or log-cnn: sample the model's mistakes more.")
    ] = True,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    mpp: options.Mpp = None,
    device: options.Device = "auto",
) -> None:
    """Train a nucleus detector from points. Images whose split is 'test' are left out."""
    from ...models.registry import load_detector
    from ...training.datasets import class_names, read_dataset, without_test_patients
    from ...training.detection.retraining import retrain
    from ...training.detection.train import learnable, train_detector

    start = load_detector(parent) if parent else None
    if start and (window_input or (method and _KINDS[method] != start.card.kind)):
        raise HistonucleiError("A retrained model keeps its parent's method and input.")
    if window_input and method != DetectorMethod.log_cnn:
        raise HistonucleiError("--input applies only to --method log-cnn.")
    if threshold and not start:
        raise HistonucleiError("--threshold applies only with --from.")
    claim_model_file(output)
    images = without_test_patients([i for folder in data for i in read_dataset(folder, mpp=mpp)])
    checkpoint = output.with_name(f"{output.stem}.unfinished{output.suffix}")
    with progress_bar() as bar:
        common: dict[str, Any] = {"name": output.stem, "seed": seed, "device": device}
        common |= {"steps": steps, "bootstrap": bootstrap, "progress": bar.counter("Training")}
        if start:
            outcome = retrain(start, images, threshold=threshold, **common)
            model = outcome.detector
            bar.say(f"{outcome.describe()}\n{outcome.details()}")
        else:
            if method == DetectorMethod.log_cnn:
                common["windows"] = str(window_input or WindowInput.log)
            classes = learnable(class_names(images))
            model = train_detector(images, classes=classes, checkpoint=checkpoint, **common)
    save_model(model, output)
    if not start:
        checkpoint.unlink()


def measure(
    model: Any, data: Path, split: str | None, threshold: float, mpp: float | None
) -> tuple[dict[str, Any], str]:
    """Score a detector on a labelled folder, and give the facts and their text."""
    from ...training.datasets import read_dataset, select_split
    from ...training.detection.evaluation import class_scores, predict, score

    split, images = select_split(read_dataset(data, mpp=mpp), split)
    with progress_bar() as bar:
        predictions = predict(model, images, progress=bar.counter("Evaluating"))
    result = score(predictions, threshold)
    facts = {"split": split, "images": len(images), "threshold": threshold, **result.as_dict()}
    lines = [
        f"{model.card.name} on {len(images)} images (split: {split}) with {result.true:,} nuclei",
        *(f"{name.capitalize():<10}{value:.3f}" for name, value in result.figures().items()),
        f"Found more than once: {result.over_detected:.1%}",
    ]
    if by_class := class_scores(predictions, threshold, model.card.classes):
        mean_f1 = fmean(one.f1 for one in by_class.values())
        facts["classes"] = {name: one.as_dict() for name, one in by_class.items()}
        facts["mean_class_f1"] = mean_f1
        lines += [
            f"F1 for {name}: {one.f1:.3f} ({one.detected:,} counted for {one.true:,})"
            for name, one in by_class.items()
        ]
        lines.append(f"Mean of the class F1s: {mean_f1:.3f}")
    return facts, "\n".join(lines)
