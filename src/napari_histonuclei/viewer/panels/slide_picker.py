"""The top of every widget: which slide shows, and how large its pixels are."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from magicgui.widgets import FloatSpinBox

from ...cohort.reopen import RESULT_ENDINGS, is_result, read_result
from ...slides.formats.listing import SUFFIXES
from ...slides.slide import Slide, open_slide
from ...study.document import Change
from ...study.runs import Run
from ..controls.basic import Choice, Text, button, column, row
from ..controls.dialogs import ask_open, file_kinds
from ..session import Session
from ..shown_slide import ShownSlide
from .panel import Panel

_ZARR_FILES = ("zarr.json", ".zattrs")
#: The reader's warning that other scenes exist is answered here by the list of them.
_SCENES = "scenes"


def load_slide(path: Path, scene: int | None = None) -> tuple[Slide, Run | None]:
    """Open a slide, or a batch's nuclei with their slide. It takes time, so use a worker."""
    slide, run = read_result(path) if is_result(path) else (open_slide(path, scene=scene), None)
    slide.overview  # noqa: B018 (slow for a flat image)
    return slide, run


def show_loaded(session: Session, loaded: tuple[Slide, Run | None]) -> None:
    slide, run = loaded
    if (shown := session.show_slide(slide)) and run:
        if shown.slide.mpp != run.mpp:
            shown.document.set_mpp(run.mpp)
        shown.document.add_run(run)


class SlidePicker(Panel):
    watches = Change.PIXEL_SIZE

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.choice = Choice()
        self.choice.setPlaceholderText("No slide is open")
        self.choice.activated.connect(
            lambda index: session.show_layer(session.slide_layers()[index])
        )
        self.open_button = button("Open slide…", self.guarded(self._browse))
        self.scene = Choice()
        self.scene.activated.connect(self.guarded(self._open_scene))
        self._scene_row = row("Scene", self.scene)

        self.size_text = Text()
        self.change_button = button("Change", lambda: self._ask.setVisible(self._ask.isHidden()))
        self._size_row = row(self.size_text, self.change_button)
        self.mpp_box = FloatSpinBox(min=0.02, max=100, step=0.05, value=0.5)
        self.mpp_box.native.setDecimals(4)
        self.mpp_box.native.setSuffix(" µm")
        self.button_20x = button("20x", partial(self._set_mpp, 0.5), "0.5 µm per pixel")
        self.button_40x = button("40x", partial(self._set_mpp, 0.25), "0.25 µm per pixel")
        self.set_button = button("Set", lambda: self._set_mpp(self.mpp_box.value))
        self._ask = row(
            self.button_20x, self.button_40x, "or", self.mpp_box.native, self.set_button
        )

        self.file_warnings = Text()
        self.saved_text = Text()
        self.retry_button = button("Try again", session.reopen)
        self.restore_button = button(
            "Show the nuclei and regions again",
            self.action(ShownSlide.show_saved_work, mpp=False),
            "Deleting a layer only hides them",
        )
        self.setLayout(
            column(
                row(self.choice, self.open_button),
                *(self._scene_row, self._size_row, self._ask),
                *(self.file_warnings, self.saved_text, self.retry_button),
                *(self.restore_button, self.jobs),
            )
        )
        session.layers_changed.connect(self._list_slides)
        self.refresh()

    def _list_slides(self) -> None:
        layers = self.session.slide_layers()
        chosen = (
            layers.index(self.shown.image) if self.shown and self.shown.image in layers else None
        )
        self.choice.offer({index: layer.name for index, layer in enumerate(layers)}, chosen)
        self.restore_button.setVisible(bool(self.shown and self.shown.lacks_layers))

    def refresh(self) -> None:
        self._list_slides()
        shown = self.shown
        slide = shown.slide if shown else None
        problem = shown.document.problem if shown else None
        self.saved_text.say(problem or "", problem=True)
        self.retry_button.setVisible(bool(problem))
        self._scene_row.setVisible(bool(slide and slide.scene))
        self._size_row.setVisible(slide is not None)
        self._ask.setVisible(bool(slide and slide.mpp is None))
        self.change_button.setVisible(bool(slide and slide.mpp))
        doubts = [one.text for one in slide.warnings if one.topic != _SCENES] if slide else []
        self.file_warnings.say(" ".join(doubts), problem=True)
        if slide is None:
            return
        names = enumerate(slide.scene_names, 1)
        total = len(slide.scene_names)
        self.scene.offer({n: f"{n} of {total}: {name}" for n, name in names}, slide.scene)
        self.mpp_box.value = slide.mpp or 0.5
        if slide.pixel_size:
            self.size_text.say(f"Pixel size {slide.pixel_size.describe()}")
        else:
            question = "The pixel size is unknown. At what magnification was it scanned?"
            self.size_text.say(question, problem=True)

    def _set_mpp(self, mpp: float) -> None:
        # The box rounds the present value, and setting that again is no change.
        if self.shown and round(self.shown.slide.mpp or 0, 4) != round(mpp, 4):
            with self.jobs.reporting():
                self.shown.document.set_mpp(mpp)
        self._ask.hide()

    def _browse(self) -> None:
        kinds = file_kinds("Slides and batch results", [*sorted(SUFFIXES), *RESULT_ENDINGS])
        if path := ask_open(self, "Open a slide", f"{kinds[:-1]} {' '.join(_ZARR_FILES)})"):
            self.open(path.parent if path.name in _ZARR_FILES else path)

    def _open_scene(self) -> None:
        if self.shown and (path := self.shown.slide.path):
            self.open(path, self.scene.currentData())

    def open(self, path: Path, scene: int | None = None) -> None:
        show = partial(show_loaded, self.session)
        self.jobs.start(f"Opening {path.name}…", lambda _: load_slide(path, scene), show)
