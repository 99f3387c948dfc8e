"""The reference that slides are normalised to."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ...core.errors import HistonucleiError
from ...core.warnings import ResultWarning
from ...slides.slide import open_slide
from ...stains.macenko import fit_macenko
from ...stains.vectors import Stains
from .fit import sample_tissue


def reference_stains(reference: Any) -> tuple[Stains, tuple[ResultWarning, ...]]:
    """Take stains as they are, read them from their file, or estimate them from a slide."""
    if isinstance(reference, Stains):
        return reference, ()
    if isinstance(reference, str | os.PathLike) and Path(reference).suffix.lower() == ".json":
        return Stains.load(Path(reference).expanduser()), ()
    slide = open_slide(reference)
    try:
        pixels, white = sample_tissue(slide), slide.overview.white
    finally:
        if slide is not reference:
            slide.close()
    if not len(pixels):
        raise HistonucleiError(f"{slide.name} has no tissue, so it cannot be a reference.")
    stains = fit_macenko(pixels, white)
    if not stains.origin.startswith("standard"):
        return stains, ()
    text = f"The reference {slide.name} gave only its strengths. The colours are {stains.origin}."
    return stains, (ResultWarning("reference", text),)
