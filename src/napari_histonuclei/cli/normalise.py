"""The command that saves a slide with normalised stains."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Annotated

import typer

from ..core.errors import HistonucleiError
from ..core.warnings import HistonucleiWarning
from . import options
from .batch import SOME_PARTLY_UNREAD
from .console import progress_bar, warn


def normalise(
    slide: Annotated[Path, typer.Argument(help="A slide file.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The new .ome.tif file.")
    ],
    reference: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A slide or a stains file. By default, standard colours."
        ),
    ] = None,
    mpp: options.Mpp = None,
) -> None:
    """Save a slide repainted to look like a reference, as a pyramidal OME-TIFF."""
    from ..analyses.stains.api import separate_stains, stain_images
    from ..analyses.stains.pyramid_file import write_pyramid

    if output.exists():
        raise HistonucleiError(f"{output} exists already. Choose another name, or delete it.")
    with warnings.catch_warnings(action="ignore", category=HistonucleiWarning):
        separated = separate_stains(slide, mpp=mpp, reference=reference)
    repaint = stain_images(separated.stains, separated.reference)[-1]
    with progress_bar() as bar:
        unread = write_pyramid(output, separated.slide, repaint, bar.counter(slide.name))
    for warning in (*separated.warnings, *unread):
        warn(warning.text)
    typer.echo(f"Saved {output}.")
    if unread:
        raise typer.Exit(SOME_PARTLY_UNREAD)
