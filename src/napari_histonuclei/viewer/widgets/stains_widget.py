"""The Stains widget."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image
from numpy.typing import NDArray
from qtpy.QtWidgets import QDoubleSpinBox

from ...analyses.stains.fit import sample_tissue
from ...analyses.stains.separation import channel_map
from ...core.errors import HistonucleiError
from ...stains.deconvolution import normalise
from ...stains.macenko import fit_macenko, fit_strengths
from ...stains.vectors import PRESETS, Stains
from ..reader import pyramid_data
from ..session import Session
from .controls import Choice, Folded, Text, ask_open, ask_save, button, main_button, row
from .plots import DensityPlot, stain_colour
from .slide_widget import SlideWidget

FROM_SLIDE, FROM_SHAPES = "Estimate from the slide", "Estimate from drawn shapes"
_ROLES = ("first stain", "second stain", "residual", "normalised")


class StainsWidget(SlideWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.method = Choice(FROM_SLIDE, FROM_SHAPES, *(f"Standard {name}" for name in PRESETS))
        draw = button(
            "Draw", self.action(self._draw, mpp=False), "Outline an area with both stains in it"
        )
        self.separate_button = main_button(
            "Separate stains", self.action(self._separate, mpp=False)
        )
        self.origin_text = Text()
        self.shown = Choice()
        self.shown.activated.connect(self._show_only)
        self._shown_row = row("Show", self.shown)
        self.plot = DensityPlot()
        self._drawn: Stains | None = None
        self._names = [Text(), Text()]
        self.boxes = [
            [QDoubleSpinBox(decimals=3, maximum=1, singleStep=0.01) for _ in "rgb"]
            for _ in self._names
        ]
        self.apply_button = button("Apply", self.action(self._apply_edits, mpp=False))
        self.load_button = button("Load…", self.action(self._browse, mpp=False))
        self.save_button = button("Save…", self.action(self._save, mpp=False))
        files = row(self.apply_button, self.load_button, self.save_button)
        self.lay_out(
            row("Colours", self.method, draw),
            self.separate_button,
            self.jobs,
            self._shown_row,
            self.origin_text,
            self.plot,
            Folded(
                "Stain vectors",
                Text("How much red, green and blue each stain absorbs."),
                self._names[0],
                row(*self.boxes[0]),
                self._names[1],
                row(*self.boxes[1]),
                files,
            ),
        )

    def refresh(self) -> None:
        self.separate_button.setEnabled(not self.jobs.busy)
        session = self.session
        stains = session.stains if session else None
        self._shown_row.setVisible(stains is not None)
        self.origin_text.say(f"Colours: {stains.origin}." if stains else "")
        if stains is self._drawn and self.shown.count():
            return
        self._drawn = stains
        if session and stains:
            self.plot.plot(stains, session.stain_sample)
        else:
            self.plot.hide()
        listed = stains or PRESETS["H&E"]
        for label, boxes, name, vector in zip(
            self._names, self.boxes, listed.names, listed.vectors, strict=True
        ):
            label.say(name)
            for box, value in zip(boxes, vector, strict=True):
                box.setValue(value)
        index = self.shown.currentIndex()
        self.shown.clear()
        self.shown.addItems(["the slide", *listed.channel_names, "normalised colours"])
        self.shown.setCurrentIndex(1 if index < 0 else index)

    def _draw(self, session: Session) -> None:
        self.method.setCurrentText(FROM_SHAPES)
        session.start_drawing()

    def _separate(self, session: Session) -> None:
        method = self.method.currentText()
        preset = PRESETS.get(method.removeprefix("Standard "))
        region = session.drawn_area() if method == FROM_SHAPES else None
        self._fit(session, partial(fit_strengths, preset) if preset else fit_macenko, region)

    def _apply_edits(self, session: Session) -> None:
        vectors = [[box.value() for box in boxes] for boxes in self.boxes]
        edited = (session.stains or PRESETS["H&E"]).replace(vectors=vectors, origin="set by you")
        self._fit(session, partial(fit_strengths, edited))

    def _browse(self, session: Session) -> None:
        if path := ask_open(self, "Load stain vectors", "Stain vectors (*.json)"):
            loaded = Stains.load(path).replace(origin=f"from {path.name}")
            self._fit(session, partial(fit_strengths, loaded))

    def _save(self, session: Session) -> None:
        if session.stains is None:
            raise HistonucleiError("Separate the stains first.")
        stem = f"{Path(session.slide.name).stem}.stains"
        if path := ask_save(self, "Save stain vectors", stem, {".json": "Stain vectors"}):
            session.stains.save(path)
            self.jobs.say(f"Saved {path.name}.")

    def _fit(self, session: Session, fit: Callable[..., Stains], region: Any = None) -> None:
        slide, tissue = session.slide, session.painted_tissue()

        def work(_: object) -> tuple[Stains, NDArray[np.uint8]]:
            pixels = sample_tissue(slide, region, tissue)
            return fit(pixels, slide.overview.white), pixels

        self.run(session, "Measuring the colours…", work, lambda found: self._show(session, *found))

    def _show(self, session: Session, stains: Stains, pixels: NDArray[np.uint8]) -> None:
        session.stains, session.stain_sample = stains, pixels
        self.refresh()
        looks: list[dict[str, Any]] = [
            {
                "name": name,
                "colormap": {"name": f"{name} {colour}", "colors": ["white", colour]},
                "contrast_limits": (0, 1.1 * strength),
            }
            for index, (name, strength) in enumerate(
                zip(stains.names, stains.strengths, strict=True)
            )
            for colour in [stain_colour(stains, index, 1.2).name()]
        ]
        looks.append({"name": "residual", "colormap": "gray_r", "contrast_limits": (-0.25, 0.25)})
        looks.append({"name": "normalised", "rgb": True})
        maps = [
            *(channel_map(stains, channel) for channel in range(3)),
            partial(normalise, stains=stains),
        ]
        for role, pixel_map, look in reversed(list(zip(_ROLES, maps, looks, strict=True))):
            session.remove(role)
            data = pyramid_data(session.slide, pixel_map)
            session.add(
                role, Image, data, cache=False, visible=False, interpolation2d="linear", **look
            )
        self._show_only(self.shown.currentIndex())

    def _show_only(self, index: int) -> None:
        for position, role in enumerate(_ROLES, 1):
            if self.session and (layer := self.session.layer(role)) is not None:
                layer.visible = position == index
