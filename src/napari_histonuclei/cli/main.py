"""The ``histonuclei`` command and its subcommands."""

from __future__ import annotations

import typer

from . import analyse, describe, normalise
from .batch import quick_start
from .console import CommandGroup, plain_errors
from .learning import detector, evaluate, patches, subtype

app = typer.Typer(
    cls=CommandGroup,
    help="Stains, nuclei, patches and subtypes in H&E slides. For research use.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    describe.view,
    describe.info,
    analyse.stains,
    normalise.normalise,
    analyse.detect,
    analyse.patches,
    analyse.subtype,
    analyse.export,
    evaluate.evaluate,
    describe.models,
):
    is_analysis = command.__module__ == analyse.__name__
    app.command()(plain_errors(quick_start(command) if is_analysis else command))

training = typer.Typer(
    help="Train a model on labelled images.", no_args_is_help=True, rich_markup_mode=None
)
for name, task in {"detector": detector, "patches": patches, "subtype": subtype}.items():
    training.command(name)(plain_errors(task.train))
app.add_typer(training, name="train")
