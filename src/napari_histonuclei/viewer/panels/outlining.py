"""Turn the outlines on, and colour them by a measurement, with a histogram that picks a range."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QCheckBox
from superqt import QRangeSlider
from superqt.utils import signals_blocked

from ...analyses.measurement.columns import ON_EDGE
from ...analyses.measurement.titles import measurement_titles
from ...core.nuclei import Nuclei
from ...core.wording import describe_count
from ..controls.basic import Choice, Text, column, group, row
from ..controls.plots import FONT_POINTS, Picture
from ..layers.measured import Colouring
from ..session import Session
from .panel import Panel

_BY_CLASS = ""
#: The histogram's bars, which are also the slider's steps.
_BINS = 40
#: The scale leaves out this percentage at each end, which the end bars take in.
_TAIL = 0.5
_LEFT_OUT = "#dddddd"
_PLOT_WIDTH = 305


class OutlinePanel(Panel):
    """The histogram is of the whole slide once that is measured, and until then of the view."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.tick = QCheckBox("Outline the nuclei in view")
        self.tick.setToolTip("Hold the pointer over an outline to read its measurements")
        self.tick.clicked.connect(self._turn)
        self.note = Text()
        self.colour_by = Choice()
        self.colour_by.activated.connect(self._choose_column)
        self.histogram = Picture()
        self.range = QRangeSlider(Qt.Orientation.Horizontal)  # type: ignore[no-untyped-call]
        self._plotted: object = None
        self.range.setRange(0, _BINS)
        self.range.setFixedWidth(_PLOT_WIDTH)
        self.range.setToolTip("Drag the ends to outline only the nuclei between them")
        self.range_text = Text()
        self._scale_parts = group(self.histogram, self.range, self.range_text)
        self._when_on = group(row("Colour by", self.colour_by), self._scale_parts)
        self._pause = QTimer(self, singleShot=True, interval=60)
        self._pause.timeout.connect(self._show_scale)
        self.range.valueChanged.connect(lambda _: self._pause.start())
        self.setLayout(column(self.tick, self.note, self._when_on))
        self.forget_slide()
        self.refresh()

    def forget_slide(self) -> None:
        self._whole_slide: pd.DataFrame | None = None
        self._set_column(_BY_CLASS)
        if self.shown:
            self.shown.measured.updated.connect(self.refresh)

    def use_whole_slide(self, nuclei: pd.DataFrame | None) -> None:
        """Take the slide's measured nuclei for the histogram, or None once they are outdated."""
        if nuclei is not self._whole_slide:
            self._whole_slide, self._plotted = nuclei, None
            self.refresh()

    def refresh(self) -> None:
        view = self.shown.measured if self.shown else None
        self.tick.setEnabled(view is not None)
        self.tick.setChecked(bool(view and view.is_on))
        self._when_on.setVisible(self.tick.isChecked())
        self.note.say(view.note if view else "")
        if view is None or not view.is_on:
            return
        columns = self._source().columns
        if ON_EDGE in columns or self._column == _BY_CLASS:  # until then the stains are unknown
            titles = {_BY_CLASS: "Class", **measurement_titles(columns)}
            if self._column not in titles:
                self._set_column(_BY_CLASS)
            self.colour_by.offer(titles, self._column)
        self._show_scale()

    def _turn(self) -> None:
        if self.shown:
            self.shown.measured.turn(self.tick.isChecked())

    def _choose_column(self) -> None:
        self._set_column(self.colour_by.currentData())
        self._show_scale()

    def _set_column(self, name: str) -> None:
        self._column = name
        self._colouring: Colouring | None = None
        self._plotted = None
        with signals_blocked(self.range):
            self.range.setValue((0, _BINS))

    def _chosen_bins(self) -> tuple[int, ...]:
        return tuple(self.range.value())

    def _source(self) -> pd.DataFrame | Nuclei:
        assert self.shown is not None
        return self.shown.measured.nuclei if self._whole_slide is None else self._whole_slide

    def _show_scale(self) -> None:
        if self.shown is None:
            return
        source, name = self._source(), self._column
        wanted = (self._chosen_bins(), source if isinstance(source, Nuclei) else None)
        if wanted == self._plotted:
            return
        self._plotted, values = wanted, np.empty(0)
        if name in source.columns:
            values = np.asarray(source[name])[~np.asarray(source[ON_EDGE])]
            values = values[np.isfinite(values)]
        self._scale_parts.setVisible(bool(len(values)))
        if len(values):
            self._colouring = self._colouring_for(values)
            self._plot(values, self._colouring)
        self.shown.measured.colour(self._colouring)

    def _colouring_for(self, values: NDArray[np.floating]) -> Colouring:
        first, last = self._chosen_bins()
        if self._colouring and (first, last) != (0, _BINS):
            low, high = self._colouring.scale  # so that a chosen range keeps its values
        else:
            low, high = np.percentile(values, [_TAIL, 100 - _TAIL]).tolist()
            high = high if high > low else low + 1
        # Rounded, so that the range that is counted is exactly the one that is named.
        decimals = max(0, math.ceil(-math.log10((high - low) / _BINS)))
        edges = np.linspace(low, high, _BINS + 1).round(decimals).tolist()
        chosen = (edges[first] if first else -math.inf, edges[last] if last < _BINS else math.inf)
        return Colouring(self._column, (low, high), chosen)

    def _plot(self, values: NDArray[np.floating], colouring: Colouring) -> None:
        counts, edges = np.histogram(values.clip(*colouring.scale), _BINS, colouring.scale)
        middles, (first, last) = (edges[:-1] + edges[1:]) / 2, self._chosen_bins()
        colours = [
            colour if first <= place < last else _LEFT_OUT
            for place, colour in enumerate(colouring.colours(middles))
        ]
        with self.histogram.plotting(90, (8, 4, 8, 20)) as axes:
            from matplotlib.ticker import MaxNLocator

            axes.vlines(middles, 0, counts, colours, linewidth=4.5)
            axes.set(xlim=colouring.scale, ylim=(0, counts.max()))
            axes.xaxis.set_major_locator(MaxNLocator(6))
            axes.tick_params(labelsize=FONT_POINTS, length=2)

        place = "in view" if self._whole_slide is None else "on the slide"
        text = f"{describe_count(len(values), 'whole nucleus', 'whole nuclei')} {place}"
        if colouring.is_narrowed:
            count, (low, high) = int(colouring.includes(values).sum()), colouring.chosen
            limits = [f"at least {low:g}"] * (first > 0) + [f"at most {high:g}"] * (last < _BINS)
            text = f"{' and '.join(limits).capitalize()}: {count:,} of {text}"
            text += f" ({count / len(values):.1%})"
        self.range_text.say(f"{text}.")
