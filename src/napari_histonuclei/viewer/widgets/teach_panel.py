"""Paint strokes in classes of one's own, and train a patch classifier on them."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDoubleSpinBox, QLineEdit, QListWidget, QListWidgetItem, QWidget

from ...core.classes import map_colours
from ...training.patches.train import (
    LARGEST_PATCH_UM,
    SMALLEST_PATCH_UM,
    TISSUE_PATCH_UM,
    parse_layers,
    train_on_strokes,
)
from ..session import Session
from .controls import Choice, Text, button, column, main_button, row, swatch
from .jobs import Job

if TYPE_CHECKING:
    from .patches_widget import PatchesWidget


class TeachPanel(QWidget):
    def __init__(self, owner: PatchesWidget) -> None:
        super().__init__()
        self._owner = owner
        self.classes = QListWidget()
        self.classes.setFixedHeight(100)
        paint = owner.action(self._paint, mpp=False)
        self.classes.itemClicked.connect(lambda: paint())
        self.classes.itemChanged.connect(self._on_renamed)
        self.paint_button = button("Paint", paint)
        self.erase_button = button(
            "Erase", owner.action(lambda session: session.strokes.start_painting(0), mpp=False)
        )
        self.add_button = button("Add a class", owner.action(self._add, mpp=False))
        self.patch_size = QDoubleSpinBox(
            decimals=1, minimum=SMALLEST_PATCH_UM, maximum=LARGEST_PATCH_UM, suffix=" µm"
        )
        self.patch_size.setValue(TISSUE_PATCH_UM)
        self.patch_size.setToolTip("About 30 µm for kinds of tissue, and 8 µm for parts of cells.")
        self.name = QLineEdit("my classes", maxLength=60)
        self.train_button = main_button("Train", owner.action(self._train))
        self.layers = QLineEdit("400, 200")
        self.optimiser = Choice("Adam", "L-BFGS")
        self.advanced = QWidget()
        self.advanced.setLayout(
            column(row("Layers to train", self.layers), row("Optimiser", self.optimiser))
        )
        self.setLayout(
            column(
                Text(
                    "Click a class and paint a few strokes over it, then do the same for the "
                    "others. Double-click a class to rename it."
                ),
                self.classes,
                row(self.paint_button, self.erase_button, self.add_button),
                row("Patch size", self.patch_size),
                row("New name", self.name),
                self.train_button,
            )
        )

    def refresh(self) -> None:
        self.train_button.setEnabled(not self._owner.jobs.busy)
        names = self._owner.session.strokes.classes if self._owner.session else []
        self.classes.blockSignals(True)
        while self.classes.count() > len(names):
            self.classes.takeItem(len(names))
        for line, (name, colour) in enumerate(zip(names, map_colours(names), strict=True)):
            if line == self.classes.count():
                self.classes.addItem(item := QListWidgetItem())
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            if self.classes.item(line).text() != name or self.classes.item(line).icon().isNull():
                self.classes.item(line).setText(name)
                self.classes.item(line).setIcon(swatch(colour))
        self.classes.setCurrentRow(max(0, self.classes.currentRow()))
        self.classes.blockSignals(False)

    def _paint(self, session: Session) -> None:
        session.strokes.start_painting(max(0, self.classes.currentRow()) + 1)

    def _on_renamed(self, item: QListWidgetItem) -> None:
        label, name = self.classes.row(item) + 1, item.text()
        self._owner.action(lambda session: session.strokes.name(label, name), mpp=False)()
        self.refresh()

    def _add(self, session: Session) -> None:
        taken, label = session.strokes.classes, len(session.strokes.classes) + 1
        names = (f"class {number}" for number in range(label, 2 * label + 1))
        session.strokes.name(label, next(name for name in names if name not in taken))
        self.classes.setCurrentRow(label - 1)
        self._paint(session)
        self.classes.editItem(self.classes.currentItem())

    def _train(self, session: Session) -> None:
        owner = self._owner
        session.strokes.save()
        path = owner.models.new_file(self.name.text())
        train = partial(
            train_on_strokes,
            [(session.slide, session.work.strokes.copy())],
            name=path.stem,
            patch_um=self.patch_size.value(),
            sizes=parse_layers(self.layers.text()),
            optimiser="lbfgs" if self.optimiser.currentIndex() else "adam",
            device=owner.machine.device.currentText(),
        )

        def work(job: Job) -> Path:
            train(progress=lambda step, steps, _: job.progress(step, steps)).save(path)
            return path

        def use(saved: Path) -> None:
            owner.models.choose(str(saved))
            owner.classify(session)

        owner.run(session, "Learning…", work, use, None, "Cancelled. No model was made.")
