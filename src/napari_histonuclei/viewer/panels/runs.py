"""Every set of nuclei that was detected on a slide or imported, to go back to or to remove."""

from __future__ import annotations

from ...models.kinds import Task
from ...study.document import Change
from ...study.runs import Run
from ..controls import dialogs
from ..controls.basic import Choice, Text, button, column, row
from ..session import Session
from ..shown_slide import ShownSlide
from .models import model_title
from .panel import Panel


def run_title(run: Run) -> str:
    name = run.card.name
    return f"Imported from {name}" if run.card.capabilities.imported else model_title(name)


class RunsPanel(Panel):
    watches = Change.NUCLEI

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.choice = Choice()
        self.choice.setPlaceholderText("None is shown")
        self.choice.activated.connect(self.action(self._show))
        self.remove_button = button("Remove", self.action(self._remove))
        about = Text(
            "Each detector and each imported file keeps its own nuclei. "
            "Your corrections lie over any of them."
        )
        self.setLayout(column(about, row(self.choice, self.remove_button), self.jobs))
        self.refresh()

    def refresh(self) -> None:
        state = self.shown.state if self.shown else None
        runs = [run for run in state.runs.values() if run.mpp == state.facts.mpp] if state else []
        titles = {run.method: f"{number}. {run_title(run)}" for number, run in enumerate(runs, 1)}
        self.choice.offer(titles, state.shown_method if state else None)
        self.remove_button.setEnabled(bool(state and state.run))

    def _show(self, shown: ShownSlide) -> None:
        run = shown.state.runs[self.choice.currentData()]
        shown.document.show_run(run.method)
        if run.card.name in self.session.folder.model_names(Task.DETECT):
            self.session.choose("nuclei", model=run.card.name)

    def _remove(self, shown: ShownSlide) -> None:
        run = shown.state.run
        if run and dialogs.ask_yes(
            self, "Remove", f"Remove the nuclei of '{run_title(run)}'? Your corrections stay."
        ):
            self.session.interrupted.emit()  # a search may be adding to them
            shown.document.remove_run(run.method)
