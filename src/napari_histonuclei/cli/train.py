"""Commands on labelled images: train and evaluate."""

import json
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from ..atomic import require_writable
from ..errors import HistonucleiError
from . import options
from .console import progress_bar

_LAYOUT = "with index.csv, images/ and points/"


def detector(
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help=f"Folders {_LAYOUT}.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The new model file.")
    ],
    parent: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="MODEL",
            help="Retrain this model, as the widget does, instead of starting afresh.",
        ),
    ] = None,
    bootstrap: Annotated[
        bool, typer.Option(help="With --from: sample the model's mistakes more.")
    ] = True,
    steps: Annotated[
        int | None, typer.Option(min=1, help="More is slower and usually better.")
    ] = None,
    seed: int = 0,
    mpp: options.Mpp = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")] = "auto",
) -> None:
    """Train a nucleus detector from points. Images whose split is 'test' are left out."""
    from ..models.catalogue import load_model
    from ..training.datasets import class_names, read_dataset, without_test_patients
    from ..training.detector import STEPS, learnable, train_detector
    from ..training.retraining import retrain

    start = load_model(parent) if parent else None
    if output.exists():
        raise HistonucleiError(f"{output} already exists. Choose another name for the new model.")
    require_writable(output.parent)
    images = without_test_patients([i for folder in data for i in read_dataset(folder, mpp=mpp)])
    checkpoint = output.with_name(f"{output.stem}.unfinished{output.suffix}")
    common: dict[str, Any] = {"name": output.stem, "seed": seed, "device": device}
    with progress_bar("Training") as progress:
        if start:
            outcome = retrain(
                start, images, steps=steps, bootstrap=bootstrap, progress=progress, **common
            )
            model = outcome.detector
            typer.echo(outcome.describe())
        else:
            model = train_detector(
                images,
                steps=steps or STEPS,
                classes=learnable(class_names(images)),
                checkpoint=checkpoint,
                progress=progress,
                **common,
            )
    model.save(output)
    if not start:
        checkpoint.unlink()
    typer.echo(f"Saved {output}\n{model.card.describe()}")


def evaluate(
    model: Annotated[str, typer.Argument(help="A name from 'histonuclei models', or a file.")],
    data: Annotated[Path, typer.Argument(help=f"A folder {_LAYOUT}.")],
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
    """Measure a detector: centres are matched one to one within 3 µm, pooled over images."""
    from ..models.catalogue import load_model
    from ..training.datasets import read_dataset, select_split
    from ..training.evaluation import class_scores, predict, score

    loaded = load_model(model)
    images = read_dataset(data, mpp=mpp)
    split = split or ("test" if any(image.split == "test" for image in images) else "all")
    images = select_split(images, split)
    threshold = threshold or loaded.card.threshold
    with progress_bar("Evaluating") as progress:
        predictions = predict(loaded, images, progress=progress)
    result = score(predictions, threshold)
    by_class = class_scores(predictions, threshold, loaded.card.classes)
    mean_f1 = fmean(one.f1 for one in by_class.values()) if by_class else None
    if as_json:
        facts: dict[str, Any] = {
            "model": loaded.card.name,
            "split": split,
            "images": len(images),
            "threshold": threshold,
        }
        facts |= result.as_dict()
        if by_class:
            facts |= {
                "classes": {name: one.as_dict() for name, one in by_class.items()},
                "mean_class_f1": mean_f1,
            }
        typer.echo(json.dumps(facts, indent=2))
        return
    typer.echo(
        f"{loaded.card.name} on {len(images)} images (split: {split}) with {result.true:,} nuclei\n"
        f"Precision {result.precision:.3f}\nRecall    {result.recall:.3f}\nF1        "
        f"{result.f1:.3f}\n"
        f"Found more than once: {result.over_detected:.1%}"
    )
    for name, one in by_class.items():
        typer.echo(f"F1 for {name}: {one.f1:.3f}")
    if by_class:
        typer.echo(f"Mean of the class F1s: {mean_f1:.3f}")
