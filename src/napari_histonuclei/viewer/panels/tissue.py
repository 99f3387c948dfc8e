"""See and adjust the tissue mask."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from qtpy.QtWidgets import QCheckBox
from superqt.utils import signals_blocked

from ...slides.tissue import TissueMask
from ...study.document import Change
from ...study.tissue_choice import TissueChoice
from ..controls.basic import Text, button, column, row, slider
from ..session import Session
from ..shown_slide import ShownSlide
from .panel import Panel


class TissuePanel(Panel):
    watches = Change.TISSUE

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        show = self.action(partial(self._find, None), mpp=False)
        self.show_button = button("Show tissue", show)
        self.add_button = button(
            "Add", self.action(partial(self._find, 1), mpp=False), "Paint more tissue"
        )
        self.erase_button = button("Erase", self.action(partial(self._find, 0), mpp=False))
        self.sensitivity = slider(0, 100, 50)
        self.sensitivity.setTracking(False)
        self.sensitivity.valueChanged.connect(show)
        self.exclude_ink = QCheckBox("Leave out pen marks")
        self.exclude_ink.toggled.connect(show)
        self.warning_text = Text()
        self.setLayout(
            column(
                Text("Only the blue area is searched. Your changes to it are saved."),
                row(self.show_button, self.add_button, self.erase_button),
                row("Dark only", self.sensitivity, "Pale too"),
                *(self.exclude_ink, self.warning_text, self.jobs),
            )
        )
        self.refresh()

    def refresh(self) -> None:
        for control in (self.sensitivity, self.exclude_ink):
            control.setEnabled(not self.jobs.busy)
        if self.jobs.busy:
            return
        choice = self.shown.state.tissue if self.shown else TissueChoice()
        with signals_blocked(self.sensitivity), signals_blocked(self.exclude_ink):
            self.sensitivity.setValue(round(100 * choice.sensitivity))
            self.exclude_ink.setChecked(choice.exclude_ink)
        warnings = choice.latest.warnings if choice.latest else ()
        self.warning_text.say(" ".join(one.text for one in warnings), problem=True)

    def _find(self, label: int | None, shown: ShownSlide) -> None:
        """Show the mask as the controls ask for it, and perhaps take up the brush."""
        before, slide = shown.state.tissue, shown.slide
        sensitivity, exclude_ink = self.sensitivity.value() / 100, self.exclude_ink.isChecked()
        choice = replace(before, sensitivity=sensitivity, exclude_ink=exclude_ink)

        def show(found: TissueMask) -> None:
            shown.commit()
            if shown.state.tissue.painted is before.painted:  # or it was painted on meanwhile
                shown.document.set_tissue(choice, found)
            if (layer := shown.tissue.show()) is not None:
                layer.visible = True
            if label is not None:
                shown.tissue.start_painting(label)

        self.run("Finding tissue…", lambda _: choice.find(slide), show)
