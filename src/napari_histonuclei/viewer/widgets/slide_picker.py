"""The top of every widget: which slide, and how large its pixels are."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QDoubleSpinBox, QWidget

from ...cohort.reopen import RESULT_ENDINGS, is_result, read_result
from ...core.errors import HistonucleiError
from ...slides.formats.opening import SUFFIXES
from ...slides.slide import open_slide
from ..reader import show_scale_bar, slide_layer
from ..session import SESSION_KEY, Session, is_slide_layer, session_for
from .controls import Choice, Text, ask_open, button, column, row
from .jobs import JobPanel


class SlidePicker(QWidget):
    #: Another slide, or none, is now current.
    switched = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._layers: list[Any] = []
        self.session: Session | None = None
        self.choice = Choice()
        self.choice.setPlaceholderText("No slide is open")
        self.choice.activated.connect(self._on_chosen)
        self.jobs = JobPanel()
        self.size_text = Text()
        self.change_button = button("Change", lambda: self._ask.setVisible(self._ask.isHidden()))
        self.mpp_box = QDoubleSpinBox(
            decimals=4, minimum=0.02, maximum=100, singleStep=0.05, suffix=" µm"
        )
        self.button_20x = button("20x", lambda: self._set_mpp(0.5), "0.5 µm per pixel")
        self.button_40x = button("40x", lambda: self._set_mpp(0.25), "0.25 µm per pixel")
        self.set_button = button("Set", lambda: self._set_mpp(self.mpp_box.value()))
        self._ask = row(self.button_20x, self.button_40x, "or", self.mpp_box, self.set_button)
        self._size_row = row(self.size_text, self.change_button)
        self.saved_text = Text()
        self.open_button = button("Open slide…", self._browse)
        self.setLayout(
            column(
                row(self.choice, self.open_button),
                self._size_row,
                self._ask,
                self.saved_text,
                self.jobs,
            )
        )

        # Deferred, since a session may add layers and napari is still adding this one.
        self._timer = QTimer(self, singleShot=True, interval=0)
        self._timer.timeout.connect(self.sync)
        layers = viewer.layers
        for event in (
            layers.events.inserted,
            layers.events.removed,
            layers.events.renamed,
            layers.selection.events.active,
        ):
            event.connect(self._sync_soon)
        self._describe()
        self._sync_soon()

    def _sync_soon(self, event: Any = None) -> None:
        self._timer.start()

    def sync(self) -> None:
        """Follow the layer list: the selected slide, or the slide that a selected layer is from."""
        layers = self._viewer.layers
        self._layers = [layer for layer in layers if is_slide_layer(layer)]
        active = layers.selection.active
        owner = active.metadata.get(SESSION_KEY) if active is not None else None
        wanted = (
            owner and owner.image,
            active,
            self.session and self.session.image,
            *reversed(self._layers),
        )
        layer = next((one for one in wanted if any(one is other for other in self._layers)), None)
        self.choice.clear()
        self.choice.addItems([one.name for one in self._layers])
        self.choice.setCurrentIndex(-1 if layer is None else self._layers.index(layer))
        session = None
        if layer is not None:
            with self.jobs.reporting():
                session = session_for(self._viewer, layer)
        if session is not self.session:
            if session:
                self.jobs.say("")
                session.changed.connect(self._describe)
                session.closed.connect(self._sync_soon)
            self.session = session
            self._ask.hide()
            self._describe()
            self.switched.emit()

    def _on_chosen(self, index: int) -> None:
        self._viewer.layers.selection.active = self._layers[index]

    def _describe(self) -> None:
        session = self.session
        self._size_row.setVisible(session is not None)
        self.saved_text.say((session and session.work.problem) or "", problem=True)
        if session is None:
            self._ask.hide()
        elif size := session.slide.pixel_size:
            if (text := f"Pixel size {size.describe()}") != self.size_text.text():
                self.size_text.say(text)
                self.mpp_box.setValue(size.mpp)
                self._ask.hide()
        else:
            self.size_text.say(
                "The pixel size is unknown. At what magnification was it scanned?", problem=True
            )
            self.mpp_box.setValue(0.5)
            self._ask.show()
        self.change_button.setVisible(bool(session and session.slide.mpp))

    def _set_mpp(self, mpp: float) -> None:
        if self.session:
            # The box rounds the present value, and setting that again is no change.
            if round(self.session.slide.mpp or 0, self.mpp_box.decimals()) != mpp:
                with self.jobs.reporting():
                    self.session.set_mpp(mpp)
            self._ask.hide()

    def require(self, *, mpp: bool = True) -> Session:
        self.sync()
        if self.session is None:
            raise HistonucleiError("Open a slide first.")
        if self.session.slide.source.unsuitable:
            self.session.slide.require_brightfield()
        if mpp and self.session.slide.mpp is None:
            raise HistonucleiError(
                "Choose 20x or 40x above, or type the pixel size, and try again."
            )
        return self.session

    def _browse(self) -> None:
        patterns = " ".join(f"*{ending} *{ending.upper()}" for ending in sorted(SUFFIXES))
        results = " ".join(f"*{ending}" for ending in RESULT_ENDINGS)
        kinds = f"Slides and batch results ({patterns} zarr.json .zattrs {results})"
        if path := ask_open(self, "Open a slide", kinds):
            self.open(path.parent if path.name in ("zarr.json", ".zattrs") else path)

    def open(self, path: Path) -> None:
        def prepare(_: object) -> Any:
            batch = read_result(path) if is_result(path) else None
            slide = batch.slide if batch else open_slide(path)
            slide.overview  # noqa: B018 - slow for a flat image, so read it here
            return slide_layer(slide), batch

        def show(prepared: Any) -> None:
            (data, options, _), batch = prepared
            sessions = [one.metadata.get(SESSION_KEY) for one in self._layers] if batch else []
            same = [s for s in sessions if s and s.slide.fingerprint == batch.slide.fingerprint]
            layer = same[0].image if same else self._viewer.add_image(data, **options)
            if batch:
                session_for(self._viewer, layer).adopt(batch)
            show_scale_bar(self._viewer)
            self._viewer.reset_view()

        self.jobs.start(f"Opening {path.name}…", prepare, show)
