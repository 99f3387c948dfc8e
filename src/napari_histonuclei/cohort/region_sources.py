"""Where each slide of a cohort gets its regions: from files, or from the study's saved work."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ..core.regions import Region, regions_digest
from ..core.warnings import ResultWarning
from ..slides.slide import Slide, open_slide
from .records import digest

if TYPE_CHECKING:
    from ..study.folder import StudyFolder


class SlideRegions(NamedTuple):
    #: With the pixel size that the user gave it in the viewer, if its regions were drawn there.
    slide: Slide
    regions: list[Region]
    warnings: tuple[ResultWarning, ...]


class RegionSource(Protocol):
    def digest(self, path: Path, scene: int) -> str:
        """Give a text that changes whenever a slide's regions do."""

    def read(self, slide: Slide) -> SlideRegions: ...


@dataclass(frozen=True)
class RegionFiles:
    """One file, or a folder of files named after the slides."""

    path: Path

    def _file_for(self, slide_path: Path) -> Path:
        from ..exchange.importing.slide_names import regions_file_for

        return regions_file_for(self.path, slide_path) if self.path.is_dir() else self.path

    def digest(self, path: Path, scene: int) -> str:
        return digest(self._file_for(path))

    def read(self, slide: Slide) -> SlideRegions:
        from ..exchange.importing.reading import read_regions

        assert slide.path is not None
        file, notes = self._file_for(slide.path), list[str]()
        regions = read_regions(file, slide, say=notes.append)
        if slide.scene:
            notes.append(f"{file.name} does not say which scene it is for, and was used on each.")
        return SlideRegions(slide, regions, tuple(ResultWarning("regions", note) for note in notes))


@dataclass(frozen=True)
class SavedRegions:
    folder: StudyFolder

    def digest(self, path: Path, scene: int) -> str:
        with open_slide(path, scene=scene) as slide:
            saved = self.read(slide)
        return f"{regions_digest(saved.regions)} {saved.slide.mpp}"

    def read(self, slide: Slide) -> SlideRegions:
        from ..study.loading import read_state

        state = read_state(self.folder.work_file(slide), slide, with_results=False)
        # A size given for this run comes before one that was given in the viewer.
        if state.typed_mpp and slide.pixel_size == slide.source.pixel_size:
            slide = slide.with_mpp(state.typed_mpp)
        if state.regions:
            return SlideRegions(slide, list(state.regions), ())
        text = f"It has no regions in {self.folder.path}, so all of it was analysed."
        return SlideRegions(slide, [], (ResultWarning("regions", text),))
