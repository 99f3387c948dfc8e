"""Write each slide's saved work as the viewer shows it, as a cohort's task."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from ..analyses.detection.job import Detection
from ..analyses.result import area_columns
from ..analyses.scope import with_unreadable
from ..analyses.summaries.areas import region_tables
from ..core.errors import HistonucleiError
from ..core.warnings import ResultWarning
from ..exchange.nuclei_export import export_nuclei
from ..exchange.region_export import export_regions
from ..slides.slide import Slide, open_slide
from ..study import reports
from ..study.folder import StudyFolder
from ..study.loading import read_state
from ..study.state import SlideState
from .outputs import folder_tables
from .pictures import Picture
from .records import Context, Outcome, Target, digest


@dataclass(frozen=True)
class SavedWorkExport:
    kind: ClassVar = Detection.name
    columns: ClassVar = Detection.columns

    folder: StudyFolder
    format: str = "csv"

    @property
    def settings(self) -> dict[str, Any]:
        return {"format": self.format, "study": str(self.folder.path)}

    def settings_for(self, path: Path, scene: int) -> dict[str, Any]:
        with open_slide(path, scene=scene) as slide:
            file = self.folder.work_file(slide)
        # By content, since some disks keep dates only to the second.
        return {"saved_work": digest(file) if file.exists() else None}

    def _state(self, slide: Slide) -> tuple[SlideState, Slide]:
        state = read_state(self.folder.work_file(slide), slide)
        if not state.has_nuclei:
            raise HistonucleiError(f"{slide.name} has no saved nuclei in {self.folder.path}.")
        slide = slide.with_mpp(state.typed_mpp) if state.typed_mpp else slide
        if state.tissue.latest is None:
            latest = with_unreadable(state.tissue.find(slide), slide)
            state.tissue = replace(state.tissue, latest=latest)
        return state, slide

    def __call__(self, slide: Slide, target: Target, context: Context) -> Outcome:
        state, slide = self._state(slide)
        table, counts = reports.nucleus_table(state), reports.nucleus_counts(state)
        names = [*state.corrections.classes, *(region.region_class for region in state.regions)]
        placing: dict[str, Any] = {"origin": slide.bounds_origin}
        placing["class_colours"] = self.folder.class_colours(names)
        files = [target.file(self.format)]
        export_nuclei(table, files[0], **placing)
        if state.regions:
            files.append(target.file("regions.geojson"))
            export_regions(state.regions, files[1], **placing)

        assert state.tissue.latest is not None
        picture = Picture(slide, state.tissue.latest)
        picture.paint_density(table[["x", "y"]].to_numpy())
        picture.outline_regions(state.regions)
        return Outcome(
            rows=[_summary_row(state, counts)],
            message=state.table.summary().describe(),
            files=files,
            picture=picture.finish(),
            legend=picture.legend,
            warnings=tuple(
                ResultWarning("saved work", text) for text in reports.doubts(state, counts)
            ),
            tables=folder_tables(region_tables(counts)),
            slide=slide,
        )


def _summary_row(state: SlideState, counts: pd.DataFrame) -> dict[str, Any]:
    count, by_class = state.table.summary(), counts[counts["level"] == "slide"]
    row = area_columns(count.tissue_mm2, count.unread_mm2)
    if not count.tissue_mm2 and count.nuclei:  # they were imported, or placed by hand
        row["status"] = "ok"
    for name in ("nuclei", "nuclei_per_mm2", "threshold", "model", "share_searched"):
        row[name] = by_class[name].iloc[0]
    classes = by_class.iloc[1:]
    return row | {
        f"nuclei_{name}": n for name, n in zip(classes["class"], classes["nuclei"], strict=True)
    }
