"""Train a subtype model on a folder of cases, and show how it did on unseen patients."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtWidgets import QCheckBox, QDoubleSpinBox, QLineEdit, QWidget

from ...models.subtype.method import MethodOptions
from ...models.subtype.transfer import DEFAULT_BACKBONE
from .controls import Choice, Figure, Folded, Text, ask_folder, column, main_button, row
from .jobs import Job, JobPanel

if TYPE_CHECKING:
    from .subtype_widget import SubtypeWidget

_NOTES_SHOWN = 8


class SubtypeTrainingPanel(QWidget):
    def __init__(self, owner: SubtypeWidget) -> None:
        super().__init__()
        self._owner = owner
        self.name = QLineEdit("my subtypes", maxLength=60)
        self.mpp = QDoubleSpinBox(decimals=3, maximum=20, singleStep=0.25, suffix=" µm")
        self.mpp.setSpecialValueText("As the files or index.csv say")
        self.mpp.setToolTip("20x is about 0.5 µm, and 40x 0.25. Needed for use on whole slides.")
        self.method = Choice("transfer", "cdbn", "manifold-hash")
        self.backbone = QLineEdit(placeholderText=DEFAULT_BACKBONE)
        self.kernel = Choice("intersection", "rbf")
        self.pyramid = QCheckBox("A pyramid bag of features")
        self._options = {
            "transfer": [row("Backbone", self.backbone)],
            "cdbn": [row("Kernel", self.kernel), self.pyramid],
        }
        self.train_button = main_button("Choose a folder and train…", self._train)
        # A panel of its own, since it needs no slide and may take minutes.
        self.jobs = JobPanel()
        self.jobs.busy_changed.connect(self.train_button.setDisabled)
        self.result_text = Text()
        self.confusion = Figure()
        self.confusion.hide()
        extras = [one for options in self._options.values() for one in options]
        self.setLayout(
            column(
                Text(
                    "The folder holds an index.csv with the columns file, class and patient. A "
                    "folder for each class works too, but cannot say how it does on new patients."
                ),
                row("New name", self.name),
                row("Pixel size", self.mpp),
                Folded("Method", self.method, *extras),
                self.train_button,
                self.jobs,
                self.result_text,
                self.confusion,
            )
        )
        self.method.currentTextChanged.connect(self._show_options)
        self._show_options()

    def _show_options(self) -> None:
        for method, options in self._options.items():
            for one in options:
                one.setVisible(method == self.method.currentText())

    def _train(self) -> None:
        with self.jobs.reporting():
            if folder := ask_folder(self, "Choose the folder of labelled images"):
                self._start(folder)

    def _start(self, folder: Path) -> None:
        path = self._owner.models.new_file(self.name.text())
        mpp = self.mpp.value() or None
        method: Any = self.method.currentText()
        chosen = {"kernel": self.kernel.currentText(), "pyramid": self.pyramid.isChecked()}
        if method == "transfer":
            chosen = {"backbone": self.backbone.text().strip()}
        options, device = (
            MethodOptions.model_validate(chosen),
            self._owner.machine.device.currentText(),
        )
        picture, figures = (path.with_suffix(end) for end in (".confusion.png", ".report.json"))

        def work(job: Job) -> tuple[str, Any]:
            from ...training.subtype.cases import read_cases
            from ...training.subtype.train import train_subtype

            model, report, notes = train_subtype(
                read_cases(folder, mpp=mpp),
                name=path.stem,
                method=method,
                options=options,
                device=device,
                progress=job.stage,
            )
            model.save(path)
            report.save(picture, figures, notes)
            if len(notes) > _NOTES_SHOWN:
                notes[_NOTES_SHOWN:] = [f"{len(notes) - _NOTES_SHOWN:,} more are in {figures}"]
            return "\n".join([*notes, report.describe()]), np.asarray(report.plot())

        def show(result: tuple[str, Any]) -> None:
            self.result_text.say(f"'{path.stem}' is now in the list of models.\n{result[0]}")
            self.confusion.show_image(result[1])
            self._owner.models.choose(str(path))

        self.result_text.say("")
        self.confusion.hide()
        self.jobs.start("Reading the folder…", work, show, None, "Cancelled. No model was made.")
