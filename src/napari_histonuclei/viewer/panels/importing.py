"""Import points and regions that another program saved."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import pandas as pd
from qtpy.QtWidgets import QCheckBox

from ...core.wording import describe_count
from ...exchange.importing.reading import Annotations, read_annotations, read_regions
from ...exchange.importing.slide_names import IMPORT_SUFFIXES, OtherSlideError
from ...study.document import Change
from ...study.edits.imports import plan_import
from ..controls import dialogs
from ..controls.basic import button, column
from ..session import Session
from ..shown_slide import ShownSlide
from .panel import Panel


class ImportPanel(Panel):
    watches = Change(0)

    def __init__(self, session: Session, *, regions_only: bool = False) -> None:
        super().__init__(session)
        self._regions_only = regions_only
        self._title = "Import regions" if regions_only else "Import points and regions"
        tip = "From QuPath, ImageScope, ASAP, HALO, Fiji, napari and others"
        self.import_button = button(
            f"{self._title}…", self.action(self._browse, mpp=not regions_only), tip
        )
        self.complete = QCheckBox("The file marks every nucleus")
        self.complete.setToolTip(
            "Its regions, or the whole image if it has none, become checked fields."
        )
        self.in_microns = QCheckBox("Its positions are in µm, not pixels")
        self.in_microns.setToolTip(
            "For Fiji's results from a calibrated image. QuPath's files state their unit."
        )
        options = () if regions_only else (self.complete, self.in_microns)
        self.setLayout(column(self.import_button, *options, self.jobs))

    def _browse(self, shown: ShownSlide) -> None:
        kinds = dialogs.file_kinds("Annotations", [*IMPORT_SUFFIXES, ".gz", ".xls"])
        if path := dialogs.ask_open(self, self._title, kinds):
            self._read(shown, path)

    def _read(self, shown: ShownSlide, path: Path, image: str | None = None) -> None:
        slide, in_microns = shown.slide, self.in_microns.isChecked()

        def read(_: object) -> Annotations | OtherSlideError:
            if self._regions_only:
                notes: list[str] = []
                return Annotations(
                    pd.DataFrame(), read_regions(path, slide, say=notes.append), notes, {}
                )
            try:
                return read_annotations(path, slide, in_microns=in_microns, image=image)
            except OtherSlideError as error:
                return error

        self.run(f"Reading {path.name}…", read, partial(self._take, shown, path))

    def _take(self, shown: ShownSlide, path: Path, found: Annotations | OtherSlideError) -> None:
        if isinstance(found, OtherSlideError):
            question = "The file names other slides only. If one of them is this slide, choose it:"
            image = (
                dialogs.ask_choice(self, self._title, question, found.images)
                if found.images
                else None
            )
            if image is None:
                raise found
            self._read(shown, path, image)
            return
        edit, run = plan_import(shown.state, found, path.name, complete=self.complete.isChecked())
        shown.document.apply(edit, run)
        if found.class_colours:
            self.session.folder.recolour(found.class_colours, only_new=True)
        points = describe_count(len(found.points), "point")
        counts = f"Imported {points} and {describe_count(len(found.regions), 'region')}."
        self.jobs.message.say(" ".join([counts, *found.notes]), problem=bool(found.notes))
