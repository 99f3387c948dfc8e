"""Retrain the chosen detector on the corrections, and choose whether to use the result."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from magicgui.widgets import ComboBox, LineEdit

from ...analyses.detection.job import Detection
from ...core.errors import HistonucleiError
from ...models.kinds import Task
from ...study.document import Change
from ...training.datasets import LabelledImage, write_dataset
from ...training.detection.fields import labelled_fields, study_fields
from ..controls.basic import Folded, Text, button, button_text, column, main_button
from ..controls.dialogs import ask_folder
from ..controls.forms import Form
from ..controls.plots import LossPlot, load_plotting
from ..controls.workers import Worker
from ..session import Session
from ..shown_slide import ShownSlide
from .analysis_run import AnalysisRun, Place
from .models import choose_detector, chosen_model, load_chosen, model_title
from .panel import Panel

THIS_SLIDE, ALL_SLIDES = "This slide", "Every slide in the study"
Fields = tuple[list[LabelledImage], list[str]]


class RetrainPanel(Panel):
    """It has a progress bar of its own, so that correcting goes on while it trains."""

    watches = Change.SETTINGS

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._offer: str | None = None
        self._parent: str | None = None
        self.losses: list[float] = []
        self.source = ComboBox(label="Learn from", choices=[THIS_SLIDE, ALL_SLIDES])
        self.name = LineEdit(value="my detector", label="New name")
        self.retrain_button = main_button("Retrain", self.action(self._retrain))
        self.parent_text = Text()
        self.result_text = Text()
        self.use_button = button("Use it, and detect again", self.action(self._use))
        self.back_button = button("Go back", self.guarded(self._go_back))
        self.details_text = Text()
        self.plot = LossPlot()
        self._details = Folded("Technical details", self.details_text, self.plot)
        self.folder_button = button("Export corrections for training…", self.action(self._export))
        self.setLayout(
            column(
                Form(self.source, self.name),
                *(self.parent_text, self.retrain_button, self.jobs, self.result_text),
                *(self.use_button, self.back_button, self._details),
            )
        )
        self.refresh()

    def forget_slide(self) -> None:
        if not self.jobs.busy:
            self._offer = self._parent = None
            self.result_text.say("")

    def refresh(self) -> None:
        model, is_idle = chosen_model(self.session, Detection), not self.jobs.busy
        self.parent_text.say(f"It starts from '{model_title(model)}'.")
        self.retrain_button.setEnabled(is_idle)
        self.use_button.setVisible(is_idle and self._offer not in (None, model))
        self.back_button.setVisible(is_idle and self._parent not in (None, model))
        self.back_button.setText(button_text(f"Go back to {model_title(self._parent or '')}", 44))
        self._details.setVisible(bool(self.result_text.text()))

    def _gatherer(self, shown: ShownSlide) -> Callable[[], Fields]:
        """Make a function, for a worker, that gives the fields to learn from and any notes."""
        slide, folder, state = shown.slide, self.session.folder, shown.document.snapshot()
        is_whole_study = self.source.value == ALL_SLIDES

        def gather() -> Fields:
            others, notes = (
                study_fields(folder, folder.work_file(slide)) if is_whole_study else ([], [])
            )
            images = [*labelled_fields(slide, state.corrections, state.excluded), *others]
            if not images:
                nothing = "There are no corrections yet. Correct points or check a field."
                raise HistonucleiError(" ".join([nothing, *notes]))
            return images, notes

        return gather

    def _retrain(self, shown: ShownSlide) -> None:
        parent_name, parent = (
            chosen_model(self.session, Detection),
            load_chosen(self.session, Detection),
        )
        gather, run = self._gatherer(shown), shown.state.run
        threshold = run.threshold if run and run.card.name == parent_name else None
        path = self.session.folder.new_model_file(self.name.value, Task.DETECT)
        losses: list[float] = []

        def work(worker: Worker) -> tuple[Any, list[str]]:
            images, notes = gather()
            from ...training.detection.retraining import retrain  # PyTorch takes seconds to load

            def progress(step: int, steps: int, loss: float) -> None:
                losses.append(loss)
                worker.progress(step, steps)

            outcome = retrain(
                parent, images, name=path.stem, threshold=threshold, progress=progress
            )
            if outcome.is_changed:
                outcome.detector.save(path)
            load_plotting()
            return outcome, notes

        def show(result: tuple[Any, list[str]]) -> None:
            outcome, notes = result
            if outcome.is_changed:
                self._offer, self._parent = path.stem if outcome.no_worse else None, parent_name
                notes.insert(0, f"'{path.stem}' is now in the list of detectors.")
            self.result_text.say("\n".join([outcome.describe(), *notes]))
            self.details_text.say(outcome.details())
            self.losses = losses
            self.plot.plot(losses)
            self.session.study_changed.emit()

        self._offer = None
        self.result_text.say("")
        self.jobs.start("Retraining…", work, show, cancelled_text="Cancelled. No model was made.")

    def _use(self, shown: ShownSlide) -> None:
        """Search with the new detector wherever the last one did."""
        if self._offer:
            place = Place(within=shown.state.run.asked if shown.state.run else None)
            choose_detector(self.session, self._offer)
            detection = Detection(model=load_chosen(self.session, Detection))
            AnalysisRun(shown, detection, place).start(self, "Finding nuclei…")

    def _go_back(self) -> None:
        if self._parent:
            choose_detector(self.session, self._parent)

    def _export(self, shown: ShownSlide) -> None:
        if parent := ask_folder(self, "Where should the training folder go?"):
            folder = parent / time.strftime("corrections %Y-%m-%d %H.%M.%S")
            gather = self._gatherer(shown)

            def work(_: object) -> str:
                images, notes = gather()
                write_dataset(images, folder)
                return " ".join([f"Saved {len(images):,} fields in {folder}.", *notes])

            self.jobs.start("Exporting…", work, self.jobs.say)
