"""The Stains widget."""

from __future__ import annotations

import numpy as np
from magicgui.widgets import FloatSpinBox
from napari.components import ViewerModel
from numpy.typing import NDArray

from ...analyses.stains.job import StainSeparation
from ...core.errors import HistonucleiError
from ...stains.density import transmitted_light
from ...stains.macenko import stained_densities
from ...stains.vectors import H_AND_E, PRESETS, Stains
from ...study.document import Change
from ..controls.basic import Choice, Folded, Text, button, main_button, row
from ..controls.dialogs import ask_open, ask_save
from ..controls.plots import FONT_POINTS, Picture, load_plotting
from ..layers.stains import ROLES, stain_colour
from ..panels.analysis_run import AnalysisRun
from ..panels.doubts import Doubts
from ..panels.normalising import NormalisingPanel
from ..panels.where import Where
from ..shown_slide import ShownSlide
from .base import SlideWidget

ESTIMATE = "Estimate from the slide"
_NAME = StainSeparation.name


class StainsWidget(SlideWidget):
    watches = Change.RESULTS

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.method = Choice(ESTIMATE, *(f"Standard {name}" for name in PRESETS))
        self.where = Where(self.session, self.jobs)
        self.where.setToolTip("Where the colours are measured. The stains are shown everywhere.")
        self.separate_button = main_button(
            "Separate stains", self.action(self._separate, mpp=False)
        )
        self.image_choice = Choice()
        self.image_choice.activated.connect(self.action(self._show_image, mpp=False))
        self._image_row = row("Show", self.image_choice)
        self.origin_text = Text()
        self.doubts = Doubts(self.session, self.jobs, self._separate)
        self.normalising = NormalisingPanel(self.session)
        self.plot = Picture()
        self._plot_section = Folded("How well the colours fit", self.plot)
        self._plot_section.toggled.connect(lambda: self.refresh())
        self._plotted: Stains | None = None
        self._listed: Stains | None = None

        self._names = [Text(), Text()]
        self.boxes = [[FloatSpinBox(min=0, max=1, step=0.001) for _ in "rgb"] for _ in self._names]
        vectors = [row(*(box.native for box in boxes)) for boxes in self.boxes]
        self.apply_button = button("Apply", self.action(self._apply_edits, mpp=False))
        self.load_button = button("Load…", self.action(self._browse, mpp=False))
        self.save_button = button("Save…", self.action(self._save, mpp=False))
        self.session.choices_changed.connect(self.refresh)
        self.lay_out(
            *(row("Colours", self.method), self.where, self.separate_button, self.jobs),
            *(
                self._image_row,
                self.origin_text,
                self.doubts,
                self.normalising,
                self._plot_section,
                self.where.section,
            ),
            Folded(
                "Stain vectors",
                Text("How much red, green and blue each stain absorbs."),
                *(self._names[0], vectors[0], self._names[1], vectors[1]),
                row(self.apply_button, self.load_button, self.save_button),
            ),
        )

    def forget_slide(self) -> None:
        self._plot_section.collapse()  # so that a slide reopens without waiting for a plot

    def refresh(self) -> None:
        self.separate_button.setEnabled(not self.jobs.busy)
        result = self.shown.state.result(_NAME) if self.shown else None
        stains = result.stains if result else None
        for part in (self._image_row, self._plot_section):
            part.setVisible(stains is not None)
        self.origin_text.say(f"Colours: {stains.origin}." if stains else "")
        self.doubts.say(result.provenance.warnings if result else ())
        self._list_vectors(stains or H_AND_E)
        if self.shown and result and stains:
            titles = dict(zip(ROLES, [*stains.channel_names, "normalised colours"], strict=True))
            self.image_choice.offer({None: "the slide", **titles}, self.shown.stains.chosen)
            if self._plot_section.isExpanded() and stains is not self._plotted:
                self._plotted = stains
                _plot_densities(self.plot, stains, result.tables["sample"].to_numpy(np.uint8))

    def _list_vectors(self, stains: Stains) -> None:
        if stains is not self._listed:
            self._listed = stains
            for label, boxes, name, vector in zip(
                self._names, self.boxes, stains.names, stains.vectors, strict=True
            ):
                label.say(name)
                for box, value in zip(boxes, vector, strict=True):
                    box.value = value

    def _show_image(self, shown: ShownSlide) -> None:
        shown.stains.choose(self.image_choice.currentData())

    def _separate(self, shown: ShownSlide) -> None:
        self._fit(shown, PRESETS.get(self.method.currentText().removeprefix("Standard ")))

    def _apply_edits(self, shown: ShownSlide) -> None:
        vectors = [[box.value for box in boxes] for boxes in self.boxes]
        self._fit(
            shown, (shown.state.stains or H_AND_E).replace(vectors=vectors, origin="set by you")
        )

    def _browse(self, shown: ShownSlide) -> None:
        if path := ask_open(self, "Load stain vectors", "Stain vectors (*.json)"):
            self._fit(shown, Stains.load(path).replace(origin=f"from {path.name}"))

    def _save(self, shown: ShownSlide) -> None:
        if (stains := shown.state.stains) is None:
            raise HistonucleiError("Separate the stains first.")
        stem = f"{shown.stem}.stains"
        if path := ask_save(self, "Save stain vectors", stem, {".json": "Stain vectors"}):
            self.save_file(path, lambda: stains.save(path))

    def _fit(self, shown: ShownSlide, vectors: Stains | None) -> None:
        def show() -> None:
            shown.stains.choose(shown.stains.chosen or ROLES[0])
            self._plot_section.expand()

        run = AnalysisRun(shown, StainSeparation(stains=vectors), self.where.place(shown))
        run.start(self, "Measuring the colours…", first=load_plotting, then=show)


def _plot_densities(picture: Picture, stains: Stains, pixels: NDArray[np.uint8]) -> None:
    """Plot tissue pixels in the plane of the two stains. Good vectors run along their edges."""
    density, (first, second) = stained_densities(pixels, stains.white), np.array(stains.vectors)
    plane = np.array([axis / np.linalg.norm(axis) for axis in (first + second, first - second)]).T
    dots = density @ plane
    reach = float(np.percentile(dots[:, 0], 99.5)) if len(density) else 1.0
    tips = reach * np.array(stains.vectors) @ plane
    with picture.plotting(240, (8, 8, 8, 22)) as axes:
        axes.scatter(
            dots[:, 0], dots[:, 1], 5, transmitted_light(density) / 255, alpha=0.7, linewidths=0
        )
        for index, (x, y) in enumerate(tips.tolist()):
            colour, side = stain_colour(stains, index), "top" if index else "bottom"
            axes.plot([0, x], [0, y], color=colour, linewidth=2)
            axes.text(
                x, y, stains.names[index], color=colour, ha="right", va=side, parse_math=False
            )
        # The fan is narrow, so it is stretched to fill the plot.
        axes.set(xlim=(0, reach), ylim=(-1.3 * tips[0, 1], 1.3 * tips[0, 1]))
        axes.set_xlabel(f"Optical density, 0 to {reach:.1f}", size=FONT_POINTS)
