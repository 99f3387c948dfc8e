"""The ``histonuclei`` command and its subcommands."""

from __future__ import annotations

import typer

from . import analyse, describe, train
from .console import plain_errors

app = typer.Typer(
    help="Separate stains and detect nuclei in H&E slides. For research use.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    describe.view,
    describe.info,
    analyse.stains,
    analyse.detect,
    train.evaluate,
    describe.models,
):
    app.command()(plain_errors(command))

training = typer.Typer(
    help="Train a model on labelled images.", no_args_is_help=True, rich_markup_mode=None
)
training.command()(plain_errors(train.detector))
app.add_typer(training, name="train")
