"""Normalise stains to the user's own reference, and save the normalised slide."""

from __future__ import annotations

from pathlib import Path

from ...analyses.stains.api import stain_images
from ...analyses.stains.pyramid_file import write_pyramid
from ...analyses.stains.reference import reference_stains
from ...core.errors import HistonucleiError
from ...core.warnings import ResultWarning, join_warnings
from ...slides.formats.listing import SUFFIXES
from ...stains.deconvolution import require_same_stains
from ...stains.vectors import Stains
from ...study.document import Change
from ..controls.basic import Text, button, column, heading, row
from ..controls.dialogs import ask_open, ask_save, file_kinds
from ..session import Session
from ..shown_slide import ShownSlide
from .panel import Panel

#: The reference's stains are kept with the slide under this name, so its file may move.
_SETTINGS = "normalisation"


class NormalisingPanel(Panel):
    watches = Change.RESULTS | Change.SETTINGS

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.text = Text()
        tip = "A slide whose staining you like, or stain vectors saved from it"
        self.choose_button = button(
            "Choose a reference…", self.action(self._browse, mpp=False), tip
        )
        self.standard_button = button("Use standard colours", self.guarded(self._forget))
        self.save_button = button("Save the normalised slide…", self.action(self._save, mpp=False))
        buttons = row(self.choose_button, self.standard_button)
        self.setLayout(
            column(heading("Normalised colours"), self.text, buttons, self.save_button, self.jobs)
        )
        self.refresh()

    def _reference(self) -> Stains | None:
        fields = self.session.settings(_SETTINGS).get("reference")
        return Stains.model_validate(fields) if fields else None

    def refresh(self) -> None:
        shown, reference = self.shown, self._reference()
        stains = shown.state.stains if shown else None
        self.setVisible(stains is not None)
        if shown is None or stains is None:
            return
        self.standard_button.setVisible(reference is not None)
        self.choose_button.setEnabled(not self.jobs.busy)
        self.save_button.setEnabled(not self.jobs.busy)
        try:
            require_same_stains(stains, reference or stains)
        except HistonucleiError as error:  # the reference came from an earlier slide
            self.text.say(f"{error} Standard colours are shown.", problem=True)
            self.save_button.setEnabled(False)
            reference = None
        else:
            look = f"to look like {reference.origin}" if reference else "with standard colours"
            self.text.say(f"The slide is repainted {look}.")
        shown.stains.use_reference(reference)

    def _browse(self, shown: ShownSlide) -> None:
        kinds = file_kinds("Slides and stain vectors", [*sorted(SUFFIXES), ".json"])
        if (path := ask_open(self, "Choose a reference", kinds)) is None:
            return

        def take(found: tuple[Stains, tuple[ResultWarning, ...]]) -> None:
            reference = found[0].replace(origin=path.name)
            require_same_stains(shown.state.stains or reference, reference)
            self.session.choose(_SETTINGS, reference=reference.model_dump(mode="json"))
            shown.stains.choose("normalised")
            self.session.choices_changed.emit()
            self.jobs.complain(join_warnings(found[1]))

        self.run(f"Measuring the colours of {path.name}…", lambda _: reference_stains(path), take)

    def _forget(self) -> None:
        self.session.choose(_SETTINGS, reference=None)

    def _save(self, shown: ShownSlide) -> None:
        slide, stains = shown.slide, shown.state.stains
        stem = f"{Path(slide.name).stem.removesuffix('.ome')}.normalised"
        path = ask_save(self, "Save the normalised slide", stem, {".ome.tif": "OME-TIFF"})
        if stains is None or path is None:
            return
        repaint = stain_images(stains, self._reference())[-1]

        def report(unread: list[ResultWarning]) -> None:
            text = f"Saved {path.name}. {join_warnings(unread)}".strip()
            self.jobs.message.say(text, problem=bool(unread))

        # Not tied to the slide that shows, so that the user can go on to the next meanwhile.
        self.jobs.start(
            "Saving…", lambda worker: write_pyramid(path, slide, repaint, worker.progress), report
        )
