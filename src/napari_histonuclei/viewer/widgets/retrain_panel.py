"""Retrain the current detector on the corrections, and choose whether to use the result."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtWidgets import QLineEdit, QWidget

from ...core.errors import HistonucleiError
from ...models.kinds import Task
from ...models.registry import load_detector
from ...training.datasets import LabelledImage
from ...training.detection.fields import labelled_fields, workspace_fields
from ..session import Session
from .controls import Choice, Text, button, column, main_button, row
from .jobs import Job, JobPanel
from .plots import LossPlot

if TYPE_CHECKING:
    from .slide_widget import SlideWidget

THIS_SLIDE, ALL_SLIDES = "This slide", "Every slide in the workspace"


class RetrainPanel(QWidget):
    def __init__(self, owner: SlideWidget) -> None:
        super().__init__()
        self._owner = owner
        self._offer: str | None = None
        self._previous: str | None = None
        self.source = Choice(THIS_SLIDE, ALL_SLIDES)
        self.name = QLineEdit("my detector", maxLength=60)
        self.retrain_button = main_button("Retrain", owner.action(self._retrain))
        # A panel of its own, so that correcting goes on while it trains.
        self.jobs = JobPanel()
        self.jobs.busy_changed.connect(self.refresh)
        self.plot = LossPlot()
        self.result_text = Text()
        self.use_button = button("Use it, and detect again", owner.action(self._use))
        self.back_button = button("Go back", owner.action(self._go_back))
        self.setLayout(
            column(
                row("Learn from", self.source),
                row("New name", self.name),
                self.retrain_button,
                self.jobs,
                self.plot,
                self.result_text,
                self.use_button,
                self.back_button,
            )
        )

    def refresh(self) -> None:
        model = self._owner.session.model if self._owner.session else None
        self.retrain_button.setEnabled(not self.jobs.busy)
        self.retrain_button.setText(f"Retrain {_title(model)}" if model else "Retrain")
        self.use_button.setVisible(self._offer is not None and model not in (None, self._offer))
        self.back_button.setVisible(
            self._previous is not None and model not in (None, self._previous)
        )
        self.back_button.setText(f"Go back to {_title(self._previous or '')}")

    def gatherer(self, session: Session) -> Callable[[], tuple[list[LabelledImage], list[str]]]:
        """A function, for a worker thread, that gives the fields to learn from and any notes."""
        slide, workspace = session.slide, session.work.workspace
        corrections, everything = (
            session.work.corrections.copy(),
            self.source.currentText() == ALL_SLIDES,
        )

        def gather() -> tuple[list[LabelledImage], list[str]]:
            others, notes = (
                workspace_fields(workspace, workspace.work_file(slide)) if everything else ([], [])
            )
            images = [*labelled_fields(slide, corrections), *others]
            if not images:
                raise HistonucleiError(
                    " ".join(
                        ["There are no corrections yet. Correct points or check a field.", *notes]
                    )
                )
            return images, notes

        return gather

    def _retrain(self, session: Session) -> None:
        parent_name, gather = session.model, self.gatherer(session)
        parent = load_detector(parent_name)
        path = session.work.workspace.new_model_file(self.name.text(), Task.DETECT)

        def work(job: Job) -> Any:
            images, notes = gather()
            from ...training.detection.retraining import retrain  # PyTorch takes seconds to load

            def progress(step: int, steps: int, loss: float) -> None:
                job.items.append((loss, steps))
                job.progress(step, steps)

            outcome = retrain(parent, images, name=path.stem, progress=progress)
            outcome.detector.save(path)
            return outcome, notes

        def show(result: Any) -> None:
            outcome, notes = result
            self._offer, self._previous = str(path) if outcome.no_worse else None, parent_name
            self.result_text.say(
                "\n".join(
                    [outcome.describe(), f"'{path.stem}' is now in the list of detectors.", *notes]
                )
            )
            if self._owner.session:
                self._owner.session.model_changed.emit()
            self.refresh()

        self._offer = None
        self.plot.losses.clear()
        self.result_text.say("")
        self.jobs.start(
            "Retraining…",
            work,
            show,
            lambda items: self.plot.extend([loss for loss, _ in items], items[0][1]),
            "Cancelled. No model was made.",
        )

    def _use(self, session: Session) -> None:
        if self._offer:
            session.choose_model(self._offer)
            session.redetect.emit()

    def _go_back(self, session: Session) -> None:
        if self._previous:
            session.choose_model(self._previous)


def _title(model: str) -> str:
    """For a button, on which a single ampersand would mark a shortcut."""
    return Path(model).stem[:30].replace("&", "&&")
