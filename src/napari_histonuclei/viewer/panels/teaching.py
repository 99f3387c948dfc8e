"""Paint strokes in classes of one's own, and train a patch classifier on them."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial

from magicgui.widgets import ComboBox, LineEdit
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem
from superqt.utils import signals_blocked

from ...models.kinds import Task
from ...study.document import Change
from ...training.patches.train import (
    LARGEST_PATCH_UM,
    SMALLEST_PATCH_UM,
    TISSUE_PATCH_UM,
    parse_layers,
    train_on_strokes,
)
from ..controls.basic import Text, button, column, main_button, row, swatch
from ..controls.forms import Form, Machine, microns
from ..controls.jobs import JobPanel
from ..controls.workers import Worker
from ..session import Session
from ..shown_slide import ShownSlide
from .panel import Panel


class TeachPanel(Panel):
    """``advanced`` is for the widget to place. ``use`` takes the name of each new model."""

    watches = Change.STROKES

    def __init__(
        self,
        session: Session,
        jobs: JobPanel,
        machine: Machine,
        use: Callable[[str, ShownSlide], None],
    ) -> None:
        super().__init__(session, jobs)
        self._machine, self._use = machine, use
        paint = self.action(self._paint, mpp=False)
        self.classes = QListWidget()
        self.classes.setFixedHeight(100)
        self.classes.itemClicked.connect(paint)
        self.classes.itemChanged.connect(self._on_renamed)
        self.paint_button = button("Paint", paint)
        self.erase_button = button(
            "Erase", self.action(lambda shown: shown.strokes.start_painting(0), mpp=False)
        )
        self.add_button = button("Add a class", self.action(self._add, mpp=False))
        tip = "About 30 µm for kinds of tissue, and 8 µm for parts of cells."
        self.patch_size = microns(
            "Patch size", TISSUE_PATCH_UM, SMALLEST_PATCH_UM, LARGEST_PATCH_UM, tip=tip
        )
        self.name = LineEdit(value="my classes", label="New name")
        self.train_button = main_button("Train", self.action(self._train))
        self.layers = LineEdit(value="400, 200", label="Layers to train")
        self.optimiser = ComboBox(
            label="Optimiser", choices=[("Adam", "adam"), ("L-BFGS", "lbfgs")]
        )
        self.advanced = Form(self.layers, self.optimiser)
        about = Text(
            "Click a class and paint a few strokes over it, then do the same for the others. "
            "Double-click a class to rename it."
        )
        tools = row(self.paint_button, self.erase_button, self.add_button)
        self.setLayout(
            column(about, self.classes, tools, Form(self.patch_size, self.name), self.train_button)
        )
        self.refresh()

    def refresh(self) -> None:
        self.train_button.setEnabled(not self.jobs.busy)
        names = self.shown.strokes.classes if self.shown else []
        # Items are reused, since one may be in the middle of being renamed.
        with signals_blocked(self.classes):
            while self.classes.count() > len(names):
                self.classes.takeItem(len(names))
            while self.classes.count() < len(names):
                item = QListWidgetItem(self.classes)
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            for line, colour in enumerate(self.session.folder.colours(names)):
                self.classes.item(line).setText(names[line])
                self.classes.item(line).setIcon(swatch(colour))
            self.classes.setCurrentRow(max(0, self.classes.currentRow()))

    def _paint(self, shown: ShownSlide) -> None:
        shown.strokes.start_painting(max(0, self.classes.currentRow()) + 1)

    def _on_renamed(self) -> None:
        names = [self.classes.item(line).text() for line in range(self.classes.count())]
        self.action(lambda shown: shown.document.name_stroke_classes(names), mpp=False)()
        self.refresh()

    def _add(self, shown: ShownSlide) -> None:
        taken = shown.strokes.classes
        names = (f"class {number}" for number in itertools.count(len(taken) + 1))
        shown.document.name_stroke_classes([*taken, next(n for n in names if n not in taken)])
        self.classes.setCurrentRow(len(taken))
        self._paint(shown)
        self.classes.editItem(self.classes.currentItem())

    def _train(self, shown: ShownSlide) -> None:
        path = self.session.folder.new_model_file(self.name.value, Task.PATCHES)
        train = partial(
            train_on_strokes,
            [(shown.slide, shown.state.strokes_to_learn())],
            name=path.stem,
            patch_um=self.patch_size.value,
            sizes=parse_layers(self.layers.value),
            optimiser=self.optimiser.value,
            device=self._machine.device.value,
        )

        def work(worker: Worker) -> None:
            train(progress=lambda step, steps, _: worker.progress(step, steps)).save(path)

        def use(_: None) -> None:
            self.session.study_changed.emit()
            self._use(path.stem, shown)

        self.run("Learning…", work, use, cancelled_text="Cancelled. No model was made.")
