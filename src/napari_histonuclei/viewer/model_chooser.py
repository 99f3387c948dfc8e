"""The list of detectors: bundled, retrained, and files from colleagues."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QWidget

from ..annotations.workspace import Workspace
from ..errors import HistonucleiError
from ..models.catalogue import bundled_names, load_model
from ..models.heat_map import HeatMapDetector
from ..models.model_file import SUFFIX
from .controls import Choice, Text, ask_open, ask_save, button, column, row
from .session import Session

if TYPE_CHECKING:
    from .slide_widget import SlideWidget

_KINDS = {SUFFIX: "Model"}


class ModelChooser(QWidget):
    def __init__(self, owner: SlideWidget) -> None:
        super().__init__()
        self._owner = owner
        self.choice = Choice()
        self.choice.currentIndexChanged.connect(self._on_chosen)
        self.card_text = Text()
        self.files = row(
            button("Add a model file…", owner.action(self._add, mpp=False)),
            button("Share this model…", owner.action(self._share, mpp=False)),
        )
        self.setLayout(column(row("Detector", self.choice)))
        self.list_models()

    @property
    def model(self) -> str:
        return str(self.choice.currentData())

    def list_models(self) -> None:
        session = self._owner.session
        wanted = session.model if session else self.model
        self.choice.blockSignals(True)
        self.choice.clear()
        for name in bundled_names():
            self.choice.addItem(name, name)
        for path in Workspace.current().model_files():
            self.choice.addItem(path.stem, str(path))
        self.choice.setCurrentIndex(max(0, self.choice.findData(wanted)))
        self.choice.blockSignals(False)
        if session and session.model != self.model:
            self._owner.jobs.say(
                f"The model {Path(session.model).stem} is gone, so {self.model} is chosen."
            )
            session.model = self.model
        with self._owner.jobs.reporting():
            self.card_text.say("")
            self.card_text.say(load_model(self.model).card.describe())

    def _on_chosen(self) -> None:
        if session := self._owner.session:
            session.choose_model(self.model)
        else:
            self.list_models()

    def _add(self, session: Session) -> None:
        if path := ask_open(self, "Add a model", f"Model (*{SUFFIX})"):
            model = load_model(path)
            assert isinstance(model, HeatMapDetector)
            copy = session.work.workspace.new_model_file(path.stem, bundled_names())
            model.with_card(name=copy.stem).save(copy)
            session.choose_model(str(copy))

    def _share(self, session: Session) -> None:
        model = load_model(self.model)
        if not isinstance(model, HeatMapDetector):
            raise HistonucleiError(f"{model.card.name} is a filter, and has no file to share.")
        if path := ask_save(self, "Share this model", model.card.name, _KINDS):
            model.save(path)
            self._owner.jobs.say(f"Saved {path.name}. It holds weights and a card, and no images.")
