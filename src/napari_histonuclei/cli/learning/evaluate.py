"""The evaluate command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ...core.errors import HistonucleiError
from .. import options
from . import detector, patches, subtype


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
    from ...models.kinds import Task
    from ...models.registry import load_model

    loaded = load_model(model)
    if threshold and loaded.card.task != Task.DETECT:
        raise HistonucleiError("--threshold applies only to detectors.")
    if loaded.card.task == Task.SUBTYPE:
        facts, text = subtype.measure(loaded, data, split, mpp)
    elif loaded.card.task == Task.PATCHES:
        facts, text = patches.measure(loaded, data, split, mpp)
    else:
        facts, text = detector.measure(loaded, data, split, threshold or loaded.card.threshold, mpp)
    trained_on = data.resolve().name in [one.name for one in loaded.card.training_data]
    if trained_on and loaded.card.task != Task.SUBTYPE and facts.get("split") != "test":
        facts["notes"] = ["It was trained on a set of this name, so these figures may flatter it."]
        text += f"\n{facts['notes'][0]}"
    typer.echo(json.dumps({"model": loaded.card.name, **facts}, indent=2) if as_json else text)
