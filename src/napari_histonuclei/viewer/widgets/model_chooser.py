"""A list of models: bundled, retrained, and files from colleagues."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtWidgets import QWidget

from ...core.errors import HistonucleiError
from ...models.kinds import Task
from ...models.model_file import SUFFIX
from ...models.registry import bundled_names, load_model
from ...models.stored import StoredModel
from ...study.folder import Workspace
from .controls import Choice, Text, ask_open, ask_save, button, column, row

if TYPE_CHECKING:
    from .slide_widget import SlideWidget

_KINDS = {SUFFIX: "Model"}


class ModelChooser(QWidget):
    """With a ``prompt``, no model is chosen until the user picks one."""

    def __init__(self, owner: SlideWidget, task: Task, title: str, prompt: str = "") -> None:
        super().__init__()
        self._owner, self._task = owner, task
        self.choice = Choice()
        self.choice.setPlaceholderText(prompt)
        self.choice.currentIndexChanged.connect(self._on_chosen)
        self.card_text = Text()
        self.files = row(
            button("Add a model file…", owner.guarded(self._add)),
            button("Share this model…", owner.guarded(self._share)),
        )
        self.setLayout(column(row(title, self.choice)))
        self.list_models()

    @property
    def model(self) -> str:
        return str(self.choice.currentData() or "")

    def load(self) -> Any:
        if not self.model:
            raise HistonucleiError("Choose a model first. Each is for one organ.")
        return load_model(self.model, self._task)

    def list_models(self, wanted: str | None = None) -> None:
        wanted = wanted or self.model
        self.choice.blockSignals(True)
        self.choice.clear()
        for name in bundled_names(self._task):
            self.choice.addItem(name, name)
        for path in Workspace.current().model_files(self._task):
            self.choice.addItem(path.stem, str(path))
        first = -1 if self.choice.placeholderText() else 0
        self.choice.setCurrentIndex(max(first, self.choice.findData(wanted)))
        self.choice.blockSignals(False)
        self.card_text.say("")
        with self._owner.jobs.reporting():
            if self.model:
                self.card_text.say(self.load().card.describe())

    def new_file(self, name: str) -> Path:
        return Workspace.current().new_model_file(name, self._task)

    def choose(self, model: str) -> None:
        self.list_models(model)
        self._owner.refresh()

    def _on_chosen(self) -> None:
        self.choose(self.model)

    def _add(self) -> None:
        if path := ask_open(self, "Add a model", f"Model (*{SUFFIX})"):
            model, copy = load_model(path, self._task), self.new_file(path.stem)
            model.with_card(name=copy.stem).save(copy)
            self.choose(str(copy))

    def _share(self) -> None:
        model = self.load()
        if not isinstance(model, StoredModel):
            raise HistonucleiError(f"{model.card.name} is a filter, and has no file to share.")
        if path := ask_save(self, "Share this model", model.card.name, _KINDS):
            model.save(path)
            self._owner.jobs.say(f"Saved {path.name}. It holds weights and a card, and no images.")


class DetectorChooser(ModelChooser):
    """Each slide remembers its own detector."""

    def __init__(self, owner: SlideWidget) -> None:
        super().__init__(owner, Task.DETECT, "Detector")

    def list_models(self, wanted: str | None = None) -> None:
        session = self._owner.session
        super().list_models(session.model if session else wanted)
        if session and session.model != self.model:
            self._owner.jobs.say(
                f"The model {Path(session.model).stem} is gone, so {self.model} is chosen."
            )
            session.model = self.model

    def choose(self, model: str) -> None:
        if session := self._owner.session:
            session.choose_model(model)
        else:
            super().choose(model)
