"""Train a subtype model on a folder of cases, and show how it did on unseen patients."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, LineEdit

from ...analyses.subtype.job import SubtypePrediction
from ...core.errors import HistonucleiError
from ...models.kinds import Task, kinds_for
from ...models.subtype.method import MethodOptions
from ...models.subtype.transfer import DEFAULT_BACKBONE
from ...study.document import Change
from ..controls import dialogs
from ..controls.basic import Folded, Text, column, main_button
from ..controls.forms import Form, Machine, microns
from ..controls.plots import Picture
from ..controls.workers import Worker
from ..session import Session
from .panel import Panel

_NOTES_SHOWN = 8
#: The answers to "At what magnification?", in µm per pixel.
_MAGNIFICATIONS = {
    "40x (0.25 µm)": 0.25,
    "20x (0.5 µm)": 0.5,
    "10x (1 µm)": 1.0,
    "I do not know. The model will judge only snapshots like these, and no slides": None,
}


class SubtypeTrainingPanel(Panel):
    """It has a progress bar of its own, since it needs no slide and may take minutes."""

    watches = Change(0)

    def __init__(self, session: Session, machine: Machine) -> None:
        super().__init__(session)
        self._machine = machine
        self.name = LineEdit(value="my subtypes", label="New name")
        tip = "20x is about 0.5 µm, and 40x 0.25. Needed for use on whole slides."
        self.mpp = microns("Pixel size", 0, 0, 20, step=0.005, unset="As the files say", tip=tip)
        self.method = ComboBox(label="Method", choices=list(kinds_for(Task.SUBTYPE)))
        self.backbone = LineEdit(label="Backbone")
        self.backbone.native.setPlaceholderText(DEFAULT_BACKBONE)
        self._options = {
            "backbone": self.backbone,
            "kernel": ComboBox(label="Kernel", choices=["intersection", "rbf"]),
            "pyramid": CheckBox(text="A pyramid bag of features"),
        }
        self.method.changed.connect(self._show_options)
        self.train_button = main_button("Choose a folder and train…", self.guarded(self._browse))
        self.result_text = Text()
        self.details_text = Text()
        self.confusion = Picture()
        self._details = Folded("Technical details", self.details_text)
        about = Text(
            "The folder holds an index.csv with the columns file, class and patient. A folder for "
            "each class works too, but cannot say how it does on other patients."
        )
        self.setLayout(
            column(
                about,
                Form(self.name, self.mpp),
                Folded("Method", Form(self.method, *self._options.values())),
                *(self.train_button, self.jobs, self.result_text, self.confusion, self._details),
            )
        )
        self._show_options()
        self.refresh()

    def refresh(self) -> None:
        self.train_button.setEnabled(not self.jobs.busy)
        self._details.setVisible(bool(self.result_text.text()))

    def _own_options(self) -> tuple[str, ...]:
        return kinds_for(Task.SUBTYPE)[self.method.value].options

    def _show_options(self) -> None:
        for name, field in self._options.items():
            field.visible = name in self._own_options()

    def _browse(self) -> None:
        if folder := dialogs.ask_folder(self, "Choose the folder of labelled images"):
            mpp = self.mpp.value or None
            self.jobs.start(
                "Reading the folder…",
                lambda worker: _lacks_sizes(folder, mpp, worker),
                lambda lacks: self._ask(folder, mpp, lacks),
            )

    def _ask(self, folder: Path, mpp: float | None, lacks_sizes: bool) -> None:
        if lacks_sizes:
            question = "These images do not state their pixel size. At what magnification are they?"
            answer = dialogs.ask_choice(self, "Pixel size", question, list(_MAGNIFICATIONS))
            if answer is None:
                raise HistonucleiError(
                    "No model was made. Type the pixel size above, and try again."
                )
            mpp = _MAGNIFICATIONS[answer]
        self._train(folder, mpp)

    def _train(self, folder: Path, mpp: float | None) -> None:
        path = self.session.folder.new_model_file(self.name.value, Task.SUBTYPE)
        chosen = {name: self._options[name].value for name in self._own_options()}
        chosen = {
            name: value.strip() if isinstance(value, str) else value
            for name, value in chosen.items()
        }
        settings = {"method": self.method.value, "device": self._machine.device.value}
        options = MethodOptions.model_validate(chosen)

        def work(worker: Worker) -> tuple[str, str, Any]:
            from ...training.subtype.cases import read_cases
            from ...training.subtype.train import train_subtype

            cases = read_cases(folder, mpp=mpp)
            model, report, notes = train_subtype(
                cases, name=path.stem, options=options, progress=worker.stage, **settings
            )
            model.save(path)
            figures = path.with_suffix(".report.json")
            report.save(path.with_suffix(".confusion.png"), figures, notes)
            if len(notes) > _NOTES_SHOWN:
                notes[_NOTES_SHOWN:] = [f"{len(notes) - _NOTES_SHOWN:,} more are in {figures}"]
            summary = "\n".join([*notes, *(one.describe() for one in model.card.accuracy)])
            return summary, report.describe(), np.asarray(report.plot().convert("RGB"))

        def show(result: tuple[str, str, Any]) -> None:
            summary, details, confusion = result
            self.result_text.say(f"'{path.stem}' is now in the list of models.\n{summary}")
            self.details_text.say(details)
            self.confusion.show_image(confusion)
            self.session.study_changed.emit()
            self.session.choose(SubtypePrediction.name, model=path.stem)

        self.result_text.say("")
        self.confusion.hide()
        self.jobs.start(
            "Reading the images…", work, show, cancelled_text="Cancelled. No model was made."
        )


def _lacks_sizes(folder: Path, mpp: float | None, worker: Worker) -> bool:
    """Tell whether none of a folder's images has a pixel size, from the index or its own."""
    from ...training.subtype.cases import read_cases

    cases = read_cases(folder, mpp=mpp)
    for done, case in enumerate(cases):
        worker.progress(done, len(cases))
        # Training names any file that cannot be read.
        with suppress(HistonucleiError, OSError), case.open() as image:
            if image.mpp:
                return False
    return True
