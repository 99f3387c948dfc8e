"""The Detect nuclei widget."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QCheckBox, QDoubleSpinBox, QLabel
from shapely.geometry.base import BaseGeometry

from ...analyses.detection.job import DetectionJob, is_slow
from ...core.errors import HistonucleiError
from ...core.progress import LONG_SECONDS, describe_time
from ...exchange.nuclei_export import export_nuclei
from ...models.detection.detector import LOWEST_SCORE
from ...models.detection.log import LARGEST_UM, SMALLEST_UM, LogDetector
from ...models.devices import choose_device
from ...models.registry import load_model
from ...stains.vectors import H_AND_E
from ..layers.nuclei_view import MOST_POINTS
from ..session import Session
from .controls import Folded, Machine, Text, ask_save, button, main_button, row, slider
from .counts_panel import CountsPanel
from .detection_run import DetectionRun
from .model_chooser import DetectorChooser
from .scope import Scope
from .slide_widget import SlideWidget
from .tissue_panel import TissuePanel

_EXPORTS = {".csv": "Table", ".geojson": "GeoJSON for QuPath", ".parquet": "Parquet"}


class DetectWidget(SlideWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.models = DetectorChooser(self)
        self.scope = Scope(self)
        self.detect_button = main_button("Detect", self.action(self._detect))
        self.result_text = Text()
        self.threshold = slider(round(100 * LOWEST_SCORE), 95, 25)
        self.threshold.valueChanged.connect(self._on_threshold)
        self._threshold_label = QLabel()
        self._save_timer = QTimer(self, singleShot=True, interval=300)
        self._save_timer.timeout.connect(self._save_threshold)
        self.export_button = button("Export nuclei…", self.action(self._export))
        self.counts = CountsPanel(self)
        self.tissue = TissuePanel(self)
        self.sizes = [
            QDoubleSpinBox(decimals=1, minimum=2, maximum=40, value=size, suffix=" µm")
            for size in (SMALLEST_UM, LARGEST_UM)
        ]
        self.own_stains = QCheckBox("Use the colours from the Stains widget")
        self._log_options = [
            row("Nuclei from", self.sizes[0], "to", self.sizes[1]),
            self.own_stains,
        ]
        self.machine = Machine()
        self._confirm: Callable[[], None] | None = None
        self.confirm_button = button("Start anyway", self.guarded(self._start_anyway))
        self.lay_out(
            self.models,
            self.scope,
            self.detect_button,
            self.jobs,
            self.confirm_button,
            self.result_text,
            self._threshold_label,
            row("More", self.threshold, "Fewer"),
            self.export_button,
            self.counts,
            Folded("Tissue", self.tissue),
            Folded("About this detector", self.models.card_text, self.models.files),
            Folded(
                "Advanced",
                *self._log_options,
                self.machine,
            ),
        )
        self.picker.switched.connect(self.models.list_models)
        self.models.choice.currentIndexChanged.connect(self.refresh)
        for change in (
            self.picker.switched,
            self.models.choice.activated,
            self.scope.choice.activated,
        ):
            change.connect(self._withdraw)
        self._withdraw()

    def watch(self, session: Session) -> None:
        session.model_changed.connect(self._on_model)
        session.interrupted.connect(self._withdraw)
        session.redetect.connect(self.action(self._redetect))
        tissue, model = self.tissue.mask_source(session), session.model

        def prepare() -> None:
            """Load what the first click needs while the user is still looking at the slide."""
            with suppress(Exception):  # the click will report it
                tissue()
                load_model(model).detect(np.full((96, 96, 3), 255, np.uint8), H_AND_E)

        threading.Thread(target=prepare).start()

    def refresh(self) -> None:
        session = self.session
        work = session.work if session and session.slide.mpp else None
        run = work.table.detections if work else None
        for control in (self.detect_button, self.models, self.tissue):
            control.setEnabled(not self.jobs.busy)
        for option in self._log_options:
            option.setVisible(self.models.model == "log")
        self.export_button.setEnabled(bool(work and not work.is_empty) and not self.jobs.busy)
        self.threshold.setEnabled(run is not None)
        self.counts.invalidate()
        if work is None or run is None:
            self.result_text.say("")
            self._threshold_label.setText("Threshold")
            return
        self.threshold.blockSignals(True)
        self.threshold.setValue(round(100 * work.table.threshold))
        self.threshold.blockSignals(False)
        self._threshold_label.setText(
            f"Threshold {work.table.threshold:.2f} (usually {run.card.threshold:.2f})"
        )
        summary = work.table.summary()
        hint = " Zoom in to see each one." if summary.nuclei > MOST_POINTS else ""
        waiting = self.jobs.busy and not run.cells
        self.result_text.say("" if waiting else f"{run.card.name}: {summary.describe()}{hint}")

    def _on_model(self) -> None:
        """Going back to a model brings back what it found."""
        self.models.list_models()
        session = self.session
        if session and session.slide.mpp and not self.jobs.busy:
            with self.jobs.reporting():
                if session.work.show_model(load_model(session.model).fingerprint):
                    session.nuclei.show()
                    session.changed.emit()
        self.refresh()

    def _detect(self, session: Session) -> None:
        self._search(session, self.scope.region(session))

    def _redetect(self, session: Session) -> None:
        self._search(session, session.work.searched.get(session.work.method or ""))

    def _search(self, session: Session, region: BaseGeometry | None) -> None:
        is_log = self.models.model == "log"
        detector = (
            LogDetector(*(box.value() for box in self.sizes))
            if is_log
            else load_model(self.models.model)
        )
        stains = None
        if is_log and self.own_stains.isChecked() and (stains := session.stains) is None:
            raise HistonucleiError("Separate the stains first, or untick the use of their colours.")
        tissue, slide = self.tissue.mask_source(session), session.slide
        workers, device = self.machine.workers.value(), self.machine.device.currentText()

        def plan() -> DetectionJob:
            options: dict[str, Any] = {"tissue": tissue(), "device": choose_device(device)}
            return DetectionJob(slide, detector, region=region, stains=stains, **options)

        def start(plan: Callable[[], DetectionJob]) -> None:
            run = DetectionRun(session, plan, workers)
            session.nuclei.show()
            cancelled = "Cancelled. The count is for the tissue searched so far."
            self.run(session, "Finding nuclei…", run.work, run.finish, run.take, cancelled)

        def estimate(_: object) -> tuple[DetectionJob, float]:
            return (job := plan()), job.expected_seconds(workers)

        def offer(estimated: tuple[DetectionJob, float]) -> None:
            job, seconds = estimated
            if seconds < LONG_SECONDS:
                start(lambda: job)
                return
            self.jobs.say(
                f"{detector.card.name} will take about {describe_time(seconds)} here. A smaller "
                "area, or cnn, is much quicker."
            )
            self._confirm = partial(start, lambda: job)
            self.confirm_button.show()

        self._withdraw()
        if is_slow(detector):
            self.run(session, "Working out how long it will take…", estimate, offer)
        else:
            start(plan)

    def _withdraw(self) -> None:
        """An offer to start holds only for the slide, model and area that it was made for."""
        self._confirm = None
        self.confirm_button.hide()

    def _start_anyway(self) -> None:
        start = self._confirm
        self._withdraw()
        if start:
            start()

    def _on_threshold(self, value: int) -> None:
        if session := self.session:
            session.work.set_threshold(value / 100)
            session.nuclei.update(soon=True)
            session.changed.emit()
            self._save_timer.start()

    def _save_threshold(self) -> None:
        if self.session:
            with self.jobs.reporting():
                self.session.work.save_settings()

    def _export(self, session: Session) -> None:
        table, origin = session.work.table, session.slide.bounds_origin
        if path := ask_save(
            self, "Export nuclei", f"{Path(session.slide.name).stem}.nuclei", _EXPORTS
        ):
            self.run(
                session,
                "Saving…",
                lambda _: export_nuclei(table.to_frame(), path, origin=origin),
                lambda _: self.jobs.say(f"Saved {path.name}."),
            )
