"""Put a microarray's grid among a slide's regions."""

from __future__ import annotations

from dataclasses import replace

from ...analyses.microarray.doubts import list_names
from ...analyses.microarray.grid import CoreGrid
from ...core.errors import HistonucleiError
from ...core.geometry import resolve_region
from ..history import Edit
from ..state import SlideState


def set_grid(state: SlideState, grid: CoreGrid) -> Edit:
    """Replace the slide's grid in one step, and leave its other regions alone."""
    old = {one.id: one for one in CoreGrid.of(state.regions).regions}
    others = tuple(one for one in state.regions if one.id not in old)
    taken = {one.name.casefold() for one in others}
    if clashes := [one.name for one in grid.regions if one.name.casefold() in taken]:
        raise HistonucleiError(
            f"Other regions have names that cores need: {list_names(clashes)}. Rename them first."
        )
    cores = (
        core
        if core.id in old and old[core.id].shape is core.shape
        else replace(core, shape=resolve_region(state.facts, core.shape))
        for core in grid.regions
    )
    return Edit(regions=(state.regions, (*others, *cores)))
