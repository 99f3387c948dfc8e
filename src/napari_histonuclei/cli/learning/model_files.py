"""Where a newly trained model goes."""

from pathlib import Path
from typing import Any

import typer

from ...core.atomic import require_writable
from ...core.errors import HistonucleiError


def claim_model_file(*files: Path) -> None:
    for file in files:
        if file.exists():
            raise HistonucleiError(f"{file} already exists. Choose another name for the new model.")
    require_writable(files[0].parent)


def save_model(model: Any, output: Path) -> None:
    model.save(output)
    typer.echo(f"Saved {output}\n{model.card.describe()}")
