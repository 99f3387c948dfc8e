"""Commands that show things: view, info and models."""

import json
import os
import sys
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from ..core.errors import HistonucleiError
from .console import warn
from .options import AsJson, Mpp, Study
from .study_options import open_study_from_now_on, study_folder, study_models


def view(
    slide: Annotated[
        Path | None, typer.Argument(help="A slide, or a batch's nuclei file, to open.")
    ] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Open a sample slide.")] = False,
    mpp: Mpp = None,
    study: Study = None,
) -> None:
    """Open napari with the widgets docked."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        raise HistonucleiError(
            "There is no screen to open napari on. The other commands need none."
        )
    if study:
        open_study_from_now_on(study)
    from ..viewer.launch import run

    run(slide, sample=sample, mpp=mpp)


def info(
    slide: Path,
    as_json: AsJson = False,
    mpp: Mpp = None,
    scene: Annotated[
        int | None, typer.Option(min=1, help="Which scan, if the file holds several.")
    ] = None,
) -> None:
    """Show a slide's size, pixel size, levels and scenes."""
    from ..slides.slide import open_slide

    opened = open_slide(slide, mpp=mpp, scene=scene)
    source, size = opened.source, opened.pixel_size
    if as_json:
        facts = {
            "file": str(slide),
            "format": source.format_name,
            "width": opened.width,
            "height": opened.height,
            "mpp": opened.mpp,
            "mpp_source": size and size.origin,
            "levels": [
                {"width": level.width, "height": level.height, "downsample": level.downsample[0]}
                for level in source.stored_levels
            ],
            "scene": opened.scene,
            "scenes": opened.scene_names,
            "warnings": [warning.text for warning in opened.warnings],
        }
        typer.echo(json.dumps(facts, indent=2))
        return
    typer.echo(f"{opened.name}: {source.format_name}, {opened.width} × {opened.height} pixels")
    reason = f" ({source.rejected_pixel_size})" if source.rejected_pixel_size else ""
    unknown = f"unknown{reason}; give it with --mpp"
    typer.echo(f"Pixel size: {size.describe() if size else unknown}")
    for number, level in enumerate(source.stored_levels):
        typer.echo(f"Level {number}: {level.width} × {level.height} (1/{level.downsample[0]:g})")
    for number, name in enumerate(opened.scene_names if opened.scene else (), 1):
        typer.echo(f"Scene {number}: {name}")
    for warning in opened.warnings:
        typer.echo(f"Warning: {warning}")
    if source.unsuitable:
        typer.echo(f"It cannot be analysed: {source.unsuitable}.")


def models(
    files: Annotated[
        list[str] | None, typer.Argument(help="Show only these models or files.")
    ] = None,
    as_json: AsJson = False,
    study: Study = None,
) -> None:
    """List the models with their cards: those that are bundled, and then the study's own."""
    from ..models.registry import bundled_names, load_model

    own = study_models(study_folder(study))
    cards = [load_model(own.get(name, name)).card for name in files or bundled_names()]
    for name, file in {} if files else own.items():
        try:
            # Commands know it by its file's name, which a user may have changed.
            cards.append(load_model(file).card.model_copy(update={"name": name}))
        except HistonucleiError as error:
            warn(str(error))
    if as_json:
        typer.echo(json.dumps([card.model_dump() for card in cards], indent=2))
        return
    for card in cards:
        typer.echo(f"{card.name}\n{textwrap.indent(card.describe(), '  ')}\n")
