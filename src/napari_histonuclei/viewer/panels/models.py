"""A list of models: bundled, retrained, and files from colleagues."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...analyses.contract import Analysis
from ...core.errors import HistonucleiError
from ...models.kinds import Task
from ...models.model_file import SUFFIX
from ...models.registry import load_model
from ...models.stored import StoredModel
from ...study.document import Change
from ..controls.basic import Choice, Text, button, column, group, row
from ..controls.dialogs import ask_open, ask_save
from ..controls.jobs import JobPanel
from ..session import Session
from .panel import Panel

#: What the window calls the bundled models. Commands and tables know them by their names.
_TITLES = {
    "cnn": "All nuclei (H&E)",
    "cnn-breast": "Breast: tumour, lymphocyte, stroma",
    "log": "Dark round spots, of a size you set",
    "log-cnn": "As published by Khoshdeli (slow)",
    "sdae": "Nuclei or other tissue",
    "colorectal": "Colorectal: eight kinds of tissue",
    "breast": "Breast: probabilities, never an answer",
}


def model_title(name: str) -> str:
    return _TITLES.get(name, name)


def model_titles(session: Session, task: Task, chosen: str) -> dict[str, str]:
    """Give the titles of the study's models by name, with the chosen one even if it is missing."""
    titles = {name: model_title(name) for name in session.folder.model_names(task)}
    if chosen and chosen not in titles:
        titles[chosen] = f"{chosen} (missing)"
    return titles


def chosen_model(session: Session, analysis: type[Analysis]) -> str:
    """Give the name of the model that is chosen for an analysis, or nothing."""
    return str(session.settings(analysis.name).get("model") or getattr(analysis, "model", ""))


def load_chosen(session: Session, analysis: type[Analysis]) -> Any:
    assert analysis.task is not None
    if not (name := chosen_model(session, analysis)):
        raise HistonucleiError("Choose a model first. Each is for one organ.")
    if name not in session.folder.model_names(analysis.task):
        raise HistonucleiError(f"The model {name} is not in this study. Choose another.")
    return load_model(session.folder.find_model(name, analysis.task), analysis.task)


class ModelChooser(Panel):
    """``about`` is for a fold of its own: the card, and adding or sharing a model file."""

    watches = Change.SETTINGS

    def __init__(
        self, session: Session, jobs: JobPanel, analysis: type[Analysis], title: str
    ) -> None:
        super().__init__(session, jobs)
        assert analysis.task is not None
        self._analysis = analysis
        self._task: Task = analysis.task
        self.choice = Choice()
        self.choice.setPlaceholderText("Choose one for this organ")
        self.choice.currentIndexChanged.connect(
            self.guarded(lambda: self.choose(self.choice.currentData()))
        )
        self.card_text = Text()
        add = button("Add a model file…", self.guarded(self._add))
        share = button("Share this model…", self.guarded(self._share))
        self.about = group(self.card_text, row(add, share))
        self._loaded: tuple[object, Any] = (None, None)
        self.setLayout(column(row(title, self.choice)))
        self.refresh()

    @property
    def name(self) -> str:
        return chosen_model(self.session, self._analysis)

    def load(self) -> Any:
        if self._loaded[0] != (key := (self.name, self.session.folder)):
            self._loaded = (key, load_chosen(self.session, self._analysis))
        return self._loaded[1]

    def loaded(self) -> Any:
        """Give the model, or None if none is chosen or it cannot be used."""
        try:
            return self.load()
        except (HistonucleiError, OSError):
            return None

    def refresh(self) -> None:
        self.choice.offer(model_titles(self.session, self._task, self.name), self.name)
        self.setEnabled(not self.jobs.busy)
        model = self.loaded()
        self.card_text.say(
            f"{model.card.describe()}\nIn commands it is '{self.name}'." if model else ""
        )

    def new_file(self, name: str) -> Path:
        return self.session.folder.new_model_file(name, self._task)

    def choose(self, name: str) -> None:
        self.session.choose(self._analysis.name, model=name)
        self.load()  # so that a file that cannot be used is reported at once

    def _add(self) -> None:
        if path := ask_open(self, "Add a model", f"Model (*{SUFFIX})"):
            model, copy = load_model(path, self._task), self.new_file(path.stem)
            model.with_card(name=copy.stem).save(copy)
            self.session.study_changed.emit()
            self.choose(copy.stem)

    def _share(self) -> None:
        model = self.load()
        if not isinstance(model, StoredModel):
            raise HistonucleiError("This detector is a filter, and has no file to share.")
        if path := ask_save(self, "Share this model", model.card.name, {SUFFIX: "Model"}):
            model.save(path)
            self.jobs.say(f"Saved {path.name}. It holds the model and its card, and no images.")


class DetectorChooser(ModelChooser):
    def choose(self, name: str) -> None:
        choose_detector(self.session, name)
        self.load()


def choose_detector(session: Session, name: str) -> None:
    """Choose a detector, and show what it last found on this slide."""
    session.choose("nuclei", model=name)
    if session.shown:
        session.shown.document.show_latest_run_of(name)
