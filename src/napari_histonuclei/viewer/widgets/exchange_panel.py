"""Import annotations, export a training folder, and choose the workspace."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from qtpy.QtWidgets import QCheckBox, QWidget

from ...exchange.importing.reading import Annotations, read_annotations
from ...study.adopting import adopt
from ...study.folder import Workspace
from ...training.datasets import write_dataset
from ..session import SESSION_KEY, Session
from .controls import Text, ask_folder, ask_open, button, column
from .jobs import JobPanel

if TYPE_CHECKING:
    from .correct_widget import CorrectWidget

_KINDS = "Annotations (*.geojson *.json *.xml *.csv *.tsv *.txt *.xls *.parquet)"


class ExchangePanel(QWidget):
    def __init__(self, owner: CorrectWidget) -> None:
        super().__init__()
        self._owner = owner
        self.import_button = button(
            "Import points and regions…",
            owner.action(self._browse),
            "From QuPath, ImageScope, ASAP, Fiji or napari",
        )
        self.complete = QCheckBox("The file marks every nucleus")
        self.complete.setToolTip(
            "Its regions, or the whole image if it has none, become checked fields."
        )
        self.in_microns = QCheckBox("Its positions are in µm, not pixels")
        self.in_microns.setToolTip(
            "For Fiji's results from a calibrated image. QuPath's files state their unit."
        )
        self.folder_button = button("Export corrections for training…", owner.action(self._export))
        self.workspace_text = Text()
        self.workspace_button = button("Choose another workspace…", self._choose_workspace)
        self.jobs = JobPanel()
        self.setLayout(
            column(
                self.import_button,
                self.complete,
                self.in_microns,
                self.folder_button,
                self.jobs,
                self.workspace_text,
                self.workspace_button,
            )
        )

    def refresh(self) -> None:
        self.workspace_text.say(
            f"Every edit is saved as you make it, in {Workspace.current().path}"
        )

    def _browse(self, session: Session) -> None:
        if path := ask_open(self, "Import points and regions", _KINDS):
            slide, in_microns = session.slide, self.in_microns.isChecked()
            self.jobs.start(
                f"Reading {path.name}…",
                lambda _: read_annotations(path, slide, in_microns=in_microns),
                lambda found: self._adopt(session, path, found),
            )

    def _adopt(self, session: Session, path: Path, found: Annotations) -> None:
        try:
            # A file that misses the slide must not declare it free of nuclei.
            adopt(
                session.work,
                found,
                path.name,
                complete=self.complete.isChecked() and len(found.points) > 0,
            )
        finally:
            session.nuclei.show()
            session.changed.emit()
        if found.regions:
            shapes = session.shapes()
            parts = [
                (region.name or region.region_class, part)
                for region in found.regions
                for part in shapely.get_parts(region.shape)
                if part.area
            ]
            names = [*shapes.features["name"], *(name for name, _ in parts)]
            shapes.add_polygons([_ring(part) for _, part in parts])
            shapes.features = {"name": np.array(names, object)}
            shapes.feature_defaults = {"name": ""}
        counts = f"Points imported: {len(found.points):,}. Regions: {len(found.regions):,}."
        self.jobs.message.say(" ".join([counts, *found.notes]), problem=bool(found.notes))

    def _export(self, session: Session) -> None:
        if parent := ask_folder(self, "Where should the training folder go?"):
            folder = parent / time.strftime("corrections %Y-%m-%d %H.%M.%S")
            gather = self._owner.retraining.gatherer(session)

            def work(_: object) -> str:
                images, notes = gather()
                write_dataset(images, folder)
                return " ".join([f"Saved {len(images):,} fields in {folder}.", *notes])

            self.jobs.start("Exporting…", work, self.jobs.say)

    def _choose_workspace(self) -> None:
        if folder := ask_folder(self, "Choose a workspace"):
            with self.jobs.reporting():
                old, workspace = Workspace.current(), Workspace(folder)
                workspace.make_current()
                for session in {
                    layer.metadata.get(SESSION_KEY) for layer in self._owner.viewer.layers
                } - {None}:
                    session.move_to(workspace)
                self.jobs.say(f"Earlier work stays in {old.path}")
            self.refresh()


def _ring(polygon: shapely.Polygon) -> np.ndarray:
    """One closed path, row first. napari has no holes, so each is joined by a cut of no width."""
    start = polygon.exterior.coords[0]
    path = [
        *polygon.exterior.coords,
        *(point for hole in polygon.interiors for point in (*hole.coords, start)),
    ]
    return np.array(path)[:-1, ::-1]
