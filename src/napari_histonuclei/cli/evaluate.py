"""The evaluate command, for each kind of model."""

import json
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from ..errors import HistonucleiError
from . import options
from .console import progress_bar

#: Figures as JSON, and the same in words.
_Result = tuple[dict[str, Any], str]


def evaluate(
    model: Annotated[str, typer.Argument(help="A name from 'histonuclei models', or a file.")],
    data: Annotated[Path, typer.Argument(help="A folder laid out as for training that model.")],
    split: Annotated[
        str | None,
        typer.Option(
            help="A split from index.csv, or 'all'. The default is 'test' if there is one."
        ),
    ] = None,
    threshold: options.Threshold = None,
    mpp: options.Mpp = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure a model on labelled images."""
    from ..models.card import Task
    from ..models.catalogue import load_model

    loaded = load_model(model)
    if threshold and loaded.card.task != Task.DETECT:
        raise HistonucleiError("--threshold applies only to detectors.")
    if loaded.card.task == Task.SUBTYPE:
        facts, text = _subtype(loaded, data, split, mpp)
    elif loaded.card.task == Task.PATCHES:
        facts, text = _patches(loaded, data, split, mpp)
    else:
        facts, text = _detector(loaded, data, split, threshold or loaded.card.threshold, mpp)
    trained_on = data.resolve().name in [one.name for one in loaded.card.training_data]
    if trained_on and loaded.card.task != Task.SUBTYPE and facts.get("split") != "test":
        facts["notes"] = ["It was trained on a set of this name, so these figures may flatter it."]
        text += f"\n{facts['notes'][0]}"
    typer.echo(json.dumps({"model": loaded.card.name, **facts}, indent=2) if as_json else text)


def _detector(
    model: Any, data: Path, split: str | None, threshold: float, mpp: float | None
) -> _Result:
    from ..training.datasets import read_dataset, select_split
    from ..training.evaluation import class_scores, predict, score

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
        lines += [f"F1 for {name}: {one.f1:.3f}" for name, one in by_class.items()]
        lines.append(f"Mean of the class F1s: {mean_f1:.3f}")
    return facts, "\n".join(lines)


def _patches(model: Any, data: Path, split: str | None, mpp: float | None) -> _Result:
    from ..training.class_metrics import describe_classes, overall_figures, per_class
    from ..training.patch_sources import patches_to_test
    from ..training.patches import patch_confusion

    with progress_bar() as bar:
        sets = patches_to_test(model, data, split, mpp, bar.counter("Evaluating"))
        confusion = patch_confusion(model, sets)
    if not confusion.any():
        raise HistonucleiError(f"{data} holds no labelled patches.")
    figures, classes = overall_figures(confusion), per_class(confusion, model.card.classes)
    lines = [
        f"{model.card.name} on {confusion.sum():,} patches",
        f"Accuracy {figures['accuracy']:.1%}",
        f"Balanced accuracy {figures['balanced_accuracy']:.1%}",
        *describe_classes(classes),
    ]
    facts = {"patches": int(confusion.sum()), **figures, "classes": classes}
    return facts | {"confusion": confusion.tolist()}, "\n".join(lines)


def _subtype(model: Any, data: Path, split: str | None, mpp: float | None) -> _Result:
    from ..models.devices import choose_device
    from ..training.datasets import select_split
    from ..training.subtype.cases import read_cases
    from ..training.subtype.evaluate import evaluate_subtype

    (_, cases), device = select_split(read_cases(data, mpp=mpp), split), choose_device("auto")
    with progress_bar() as bar:
        report, notes = evaluate_subtype(model, cases, device=device, progress=bar.show)
    if report:
        return report.as_dict() | {"notes": notes}, "\n".join([*notes, report.describe()])
    notes.append("That leaves none, so these figures are from its card.")
    measured = [one for one in model.card.accuracy if "accuracy" in one.figures][-1:]
    facts = {n.replace(" ", "_"): value for one in measured for n, value in one.figures.items()}
    facts |= {"images": 0, "card": [one.model_dump() for one in model.card.accuracy]}
    lines = [one.describe() for one in model.card.accuracy]
    return facts | {"notes": notes}, "\n".join([*notes, *lines])
