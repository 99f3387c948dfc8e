"""Commands on labelled images: train and evaluate."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ..atomic import require_writable
from ..errors import HistonucleiError
from . import options
from .console import progress_bar

_LAYOUT = "with index.csv, images/ and points/"


def detector(
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help=f"Folders {_LAYOUT}.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The new model file.")],
    steps: Annotated[int | None, typer.Option(min=1, help="More is slower and usually better.")] = None,
    seed: int = 0,
    mpp: options.Mpp = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")] = "auto",
) -> None:
    """Train a nucleus detector from points. Images whose split is 'test' are left out."""
    from ..training.datasets import read_dataset, without_test_patients
    from ..training.detector import STEPS, train_detector

    if output.exists():
        raise HistonucleiError(f"{output} already exists. Choose another name for the new model.")
    require_writable(output.parent)
    images = without_test_patients([i for folder in data for i in read_dataset(folder, mpp=mpp)])
    checkpoint = output.with_name(f"{output.stem}.unfinished{output.suffix}")
    with progress_bar("Training") as progress:
        model = train_detector(
            images,
            name=output.stem,
            steps=steps or STEPS,
            seed=seed,
            device=device,
            checkpoint=checkpoint,
            progress=progress,
        )
    model.save(output)
    checkpoint.unlink(missing_ok=True)
    typer.echo(f"Saved {output}\n{model.card.describe()}")


def evaluate(
    model: Annotated[str, typer.Argument(help="A name from 'histonuclei models', or a file.")],
    data: Annotated[Path, typer.Argument(help=f"A folder {_LAYOUT}.")],
    split: Annotated[
        str | None,
        typer.Option(help="A split from index.csv, or 'all'. The default is 'test' if there is one."),
    ] = None,
    threshold: options.Threshold = None,
    mpp: options.Mpp = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure a detector: centres are matched one to one within 3 µm, pooled over images."""
    from ..models.catalogue import load_model
    from ..training.datasets import read_dataset, select_split
    from ..training.evaluation import predict, score

    loaded = load_model(model)
    images = read_dataset(data, mpp=mpp)
    split = split or ("test" if any(image.split == "test" for image in images) else "all")
    images = select_split(images, split)
    threshold = threshold or loaded.card.threshold
    with progress_bar("Evaluating") as progress:
        result = score(predict(loaded, images, progress=progress), threshold)
    if as_json:
        facts = {"model": loaded.card.name, "split": split, "images": len(images), "threshold": threshold}
        typer.echo(json.dumps(facts | result.as_dict(), indent=2))
        return
    typer.echo(
        f"{loaded.card.name} on {len(images)} images (split: {split}) with {result.true:,} nuclei\n"
        f"Precision {result.precision:.3f}\nRecall    {result.recall:.3f}\nF1        {result.f1:.3f}\n"
        f"Found more than once: {result.over_detected:.1%}"
    )
