"""A study: slides with their saved work, and one table of results. It knows no Qt."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from ..analyses.summaries.areas import Level
from ..core.errors import HistonucleiError, explain
from ..core.progress import Progress
from ..core.regions import Region
from ..core.warnings import ResultWarning, issue_warnings
from . import reports
from .access import InOwnersThread, WorkAccess, in_this_thread
from .chosen_analyses import ChosenAnalyses, make_analysis
from .digest import SlideDigest
from .folder import StudyFolder
from .hand_over import write_hand_over
from .manifest import AnalysisSettings, StudySlide, changing_manifest
from .methods import methods_paragraph
from .patient_table import read_assignment
from .results_table import analyses_with_rows, export_results, results_table
from .slide_list import Added, SlideList
from .state import SlideState
from .status import SlideStatus
from .take_over import Taken, take_over

PathLike = str | os.PathLike[str]
#: One of a study's slides, or its name, its file's path or its id.
SlideLike = StudySlide | PathLike


def open_study(folder: PathLike | None = None, *, create: bool = False) -> Study:
    """Open a study: a folder of saved work, as the Study widget keeps it.

    Parameters
    ----------
    folder : path, optional
        By default, the study that the window used last.
    create : bool
        Begin a new study if the folder does not exist.

    Returns
    -------
    Study

    Examples
    --------
    >>> study = open_study("TIL study")
    >>> study.results().query("`class` == 'lymphocyte'")
    >>> study.nuclei("case 7.svs")
    """
    place = StudyFolder.current() if folder is None else StudyFolder(Path(folder))
    if folder is not None and not place.path.is_dir():
        if not create:
            raise HistonucleiError(f"There is no study at {place.path}.")
        with changing_manifest(place.path):
            pass
    return Study(place)


class Study:
    """Slides with their patients, groups and saved work. ``open_study`` gives one.

    It may be used while a window has the study open. Only adding slides needs their files.
    """

    def __init__(self, folder: StudyFolder, owner: InOwnersThread = in_this_thread) -> None:
        self.folder = folder
        self.slide_list = SlideList(folder)
        self.work = WorkAccess(folder, owner)

    def __repr__(self) -> str:
        return f"<Study {self.folder.path}: {len(self.slides)} slides>"

    # Slides

    @property
    def slides(self) -> list[StudySlide]:
        return list(self.slide_list.manifest.slides)

    def find(self, slide: SlideLike) -> StudySlide:
        """Find one of the study's slides by its name, its file's path or its id."""
        key = slide.id if isinstance(slide, StudySlide) else os.fspath(slide)
        found = [one for one in self.slides if key in (one.id, one.name)]
        path = _as_path(key)
        found = found or [one for one in self.slides if self.slide_list.path_of(one) == path]
        if len(found) != 1:
            problem = "holds several scenes: give one's name" if found else "is not in the study"
            raise HistonucleiError(f"{key} {problem}.")
        return found[0]

    def add(self, *paths: PathLike, progress: Progress | None = None) -> Added:
        """Add every scene of some slides, or folders of them. Returns the new slides, and notes."""
        return self.slide_list.add(map(_as_path, paths), progress)

    def remove(self, *slides: SlideLike) -> None:
        """Take slides off the list. Their files stay, and their work, for a later ``add``."""
        self.slide_list.remove([self.find(one).id for one in slides])

    def find_missing(self, folder: PathLike, progress: Progress | None = None) -> int:
        """Recognise missing slides in a folder, even under other names, and return how many."""
        return self.slide_list.find_again(_as_path(folder), progress)

    def assign(
        self, *slides: SlideLike, patient: str | None = None, group: str | None = None
    ) -> None:
        """Give slides a patient, a group or both."""
        given = {"patient": patient, "group": group}
        changes = {name: text.strip() for name, text in given.items() if text is not None}
        self.slide_list.update({self.find(one).id: changes for one in slides})

    def assign_from_table(self, path: PathLike) -> list[str]:
        """Read the columns slide, patient and group from CSV or xlsx. Returns any mismatches."""
        assignment = read_assignment(_as_path(path), self.slides)
        self.slide_list.update(dict(assignment.changes))
        return assignment.notes

    # Analyses

    @property
    def analyses(self) -> AnalysisSettings:
        """The settings that Run on all uses, and that a result is out of date without."""
        return dict(self.slide_list.manifest.analyses)

    def choose_analyses(self, **analyses: dict[str, Any]) -> None:
        """Replace the study's analyses, as in ``nuclei={"model": "cnn-breast"}``."""
        for name, settings in analyses.items():
            make_analysis(name, settings, self.folder)
        with changing_manifest(self.folder.path) as manifest:
            manifest.analyses = analyses
        self.slide_list.manifest = manifest

    # Where the slides stand

    def statuses(
        self, slides: Iterable[StudySlide] | None = None, progress: Progress | None = None
    ) -> Iterator[SlideStatus]:
        """Say where each slide stands. Figures are worked out only for work that has changed."""
        listed = self.slides if slides is None else list(slides)
        chosen = ChosenAnalyses(self.analyses, self.folder)
        for done, slide in enumerate(listed):
            if progress:
                progress(done, len(listed))
            is_missing = self.slide_list.is_missing(slide)
            try:
                digest = self._digest(slide)
            except (HistonucleiError, OSError) as error:
                yield SlideStatus(slide, is_missing, problem=explain(error))
            else:
                yield SlideStatus.of(slide, is_missing, digest, chosen)

    def _digest(self, slide: StudySlide) -> SlideDigest:
        file = self.folder.work_file_named(slide.id)
        if digest := self.work.kept_digest(file):
            return digest
        self._complete(slide)
        return self.work.new_digest(file)

    def _complete(self, listed: StudySlide) -> None:
        """Add the slide's size and tissue to work that lacks them, as version 1 does."""
        if self.work.lacks_tissue(self.folder.work_file_named(listed.id)):
            with suppress(HistonucleiError), self.slide_list.open(listed) as slide:
                state = self.work.change(slide, lambda document: document.snapshot())
                sized = slide.with_mpp(state.typed_mpp) if state.typed_mpp else slide
                found = state.tissue.find(sized)
                self.work.change(slide, lambda document: document.note_tissue(found))

    # Results

    def _current(self) -> tuple[list[SlideStatus], list[str]]:
        self.slide_list.refresh()
        statuses = list(self.statuses())
        return statuses, analyses_with_rows(statuses, list(self.analyses))

    def results(self, by: Level = "region_class") -> pd.DataFrame:
        """Give the table that the window's Results shows.

        Parameters
        ----------
        by : {"region_class", "region", "slide"}
            The areas that get rows. A slide without regions has rows for the whole of it.

        Returns
        -------
        DataFrame
            A row for each slide, ``analysis``, area and ``class``, with ``patient`` and ``group``.
            Use only rows whose ``status`` is "ok"; ``warnings`` says what is amiss with the others.
        """
        return results_table(*self._current(), by)

    def methods(self) -> str:
        """Give a paragraph with the version, the models, their settings and the corrections."""
        return methods_paragraph(*self._current())

    def export(self, path: PathLike, by: Level = "region_class") -> list[Path]:
        """Write the results and the methods as .xlsx or .csv, and return the files."""
        current = self._current()
        table = results_table(*current, by)
        return export_results(table, methods_paragraph(*current), _as_path(path))

    def _state(self, slide: StudySlide) -> SlideState | None:
        file = self.folder.work_file_named(slide.id)
        if not file.exists():
            return None
        self._complete(slide)
        return self.work.state(file)

    def nuclei(self, slide: SlideLike) -> pd.DataFrame:
        """Give a slide's corrected nuclei, as ``summarise`` and ``export_nuclei`` take them."""
        listed = self.find(slide)
        if not ((state := self._state(listed)) and state.has_nuclei):
            raise HistonucleiError(f"{listed.name} has no nuclei yet.")
        table, remarks = (
            reports.nucleus_table(state),
            next(self.statuses([listed])).remarks("nuclei"),
        )
        table.attrs["warnings"] = remarks
        issue_warnings(listed.name, [ResultWarning("saved work", text) for text in remarks])
        return table

    def regions(self, slide: SlideLike) -> list[Region]:
        """Give a slide's regions, the excluded ones among them."""
        state = self._state(self.find(slide))
        return list(state.regions) if state else []

    # Handing over

    def hand_over(
        self,
        path: PathLike,
        slides: Sequence[SlideLike] | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Write the work on some slides, or on all, as one file with its models but no slides."""
        self.slide_list.refresh()
        listed = self.slides if slides is None else [self.find(one) for one in slides]
        for slide in listed:
            self._complete(slide)
        write_hand_over(
            *(_as_path(path), self.folder, self.work, listed, self.analyses),
            every_model=slides is None,
            progress=progress,
        )

    def take_over(self, path: PathLike, progress: Progress | None = None) -> Taken:
        """Add a colleague's hand-over. If it would replace any work, it becomes a new study."""
        self.slide_list.refresh()
        taken = take_over(_as_path(path), self.folder, progress)
        self.slide_list.refresh()
        return taken


def _as_path(path: PathLike) -> Path:
    return Path(path).expanduser().absolute()
