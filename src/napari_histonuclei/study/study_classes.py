"""Rename, merge or remove a class on every slide of a study."""

from __future__ import annotations

from collections.abc import Callable

from ..core.classes import NO_CLASS
from ..core.errors import HistonucleiError, explain
from ..core.progress import Progress
from ..core.regions import is_exclusion
from .api import Study
from .class_list import ClassList
from .edits import classes, regions
from .history import Edit
from .state import SlideState


def rename_nucleus_class(
    study: Study, old: str, new: str, progress: Progress | None = None
) -> list[str]:
    """Rename a class, merge it into one that has the new name, or with no name remove it.

    Slides that are analysed later follow too. Returns a sentence for each slide that could not
    be changed; doing it again changes only those.
    """

    def plan(state: SlideState) -> Edit:
        has_class = state.corrections.class_list.label(old) != NO_CLASS
        return classes.rename(state.corrections, old, new) if has_class else Edit()

    failures = _on_every_slide(study, plan, progress)
    before = ClassList((old,), tuple(study.folder.class_successors().items()))
    study.folder.save_class_successors(dict(before.renamed(old, new)[0].successors))
    _pass_on_colour(study, old, new)
    return failures


def rename_region_class(
    study: Study, old: str, new: str, progress: Progress | None = None
) -> list[str]:
    """Do the same for a class of regions. The regions of a class that is removed stay."""
    failures = _on_every_slide(study, lambda state: regions.rename_class(state, old, new), progress)
    if not is_exclusion(new):
        _pass_on_colour(study, old, new)
    return failures


def _on_every_slide(
    study: Study, plan: Callable[[SlideState], Edit], progress: Progress | None
) -> list[str]:
    study.slide_list.refresh()
    slides, failures = study.slides, []
    for done, slide in enumerate(slides):
        if progress:
            progress(done, len(slides))
        try:
            study.work.edit(study.folder.work_file_named(slide.id), plan)
        except HistonucleiError as error:
            failures.append(f"{slide.name} is unchanged. {explain(error)}")
    return failures


def _pass_on_colour(study: Study, old: str, new: str) -> None:
    if new.strip():
        study.folder.recolour({new.strip(): study.folder.colours([old])[0]}, only_new=True)
